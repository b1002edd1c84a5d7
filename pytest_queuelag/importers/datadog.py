"""The answers of Datadog's /api/v1/query and /api/v2/query/timeseries."""

from collections.abc import Iterator

import msgspec

from .model import Answered


class _Series(msgspec.Struct):
    pointlist: list[tuple[float, float | None]]
    metric: str = "value"
    scope: str = "*"
    expression: str = ""


class _Group(msgspec.Struct):
    group_tags: list[str] = []
    query_index: int = 0


class _Attributes(msgspec.Struct):
    series: list[_Group]
    times: list[float]
    values: list[list[float | None]]


def version_1(part: object) -> Iterator[Answered]:
    found = msgspec.convert(part, list[_Series])
    names = [series.metric + ("" if series.scope == "*" else f"{{{series.scope}}}") for series in found]
    distinct = len(set(names)) == len(names)
    for name, series in zip(names, found, strict=True):
        yield Answered.of_pairs(name if distinct else series.expression or name, series.pointlist, series.expression)


def version_2(part: object) -> Iterator[Answered]:
    """The answer does not name its metrics, so a series is called after its query's number and its tags."""
    found = msgspec.convert(part, _Attributes)
    for group, values in zip(found.series, found.values, strict=True):
        tags = f"{{{','.join(group.group_tags)}}}" if group.group_tags else ""
        yield Answered(f"query{group.query_index + 1}{tags}", found.times, values)
