"""The `result` of a Prometheus range query, which Thanos, Mimir and VictoriaMetrics also give."""

from collections.abc import Iterator, Mapping

import msgspec

from ..errors import UsageError
from .model import Answered


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float | str, float | str | None]] | None = None


def results(part: object) -> Iterator[Answered]:
    for result in msgspec.convert(part, list[_Result]):
        if result.values is None:
            raise UsageError(
                "this JSON has no series of `values`, and an instant query has none: "
                "save the answer of /api/v1/query_range"
            )
        yield Answered.of_pairs(name_of(result.metric), result.values)


def name_of(metric: Mapping[str, str]) -> str:
    labels = ",".join(f'{key}="{value}"' for key, value in sorted(metric.items()) if key != "__name__")
    return metric.get("__name__", "") + (f"{{{labels}}}" if labels else "") or "value"
