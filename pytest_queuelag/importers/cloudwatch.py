"""The answers of `aws cloudwatch get-metric-data` and `get-metric-statistics`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from ..errors import UsageError
from .model import Answered, shown

STATISTICS = ("Average", "Maximum", "Minimum", "Sum", "SampleCount")


class _Result(msgspec.Struct, rename="pascal"):
    timestamps: list[float | str]
    values: list[float | None]
    id: str = ""
    label: str = ""
    status_code: str = "Complete"


class _Datapoint(msgspec.Struct, rename="pascal"):
    timestamp: float | str
    unit: str = ""
    extended_statistics: dict[str, float] = {}


def metric_data(part: object) -> Iterator[Answered]:
    """One series for each query and label. A long answer has a result for each page of it."""
    pages: dict[tuple[str, str], list[_Result]] = {}
    for result in msgspec.convert(part, list[_Result], strict=False):
        if result.status_code not in ("Complete", "PartialData"):
            raise UsageError(f"CloudWatch answered {shown(result.id)} with {shown(result.status_code)}: query it again")
        pages.setdefault((result.id, result.label), []).append(result)
    uses = Counter(label for _, label in pages)
    for (id, label), results in pages.items():
        times = [_seconds(stamp) for result in results for stamp in result.timestamps]
        name = label if label and uses[label] == 1 else f"{label} {id}".strip()
        yield Answered(name, times, [value for result in results for value in result.values])


def statistics(label: str, part: object) -> Iterator[Answered]:
    """One series for each statistic."""
    rows, points = msgspec.convert(part, list[dict[str, object]]), msgspec.convert(part, list[_Datapoint])
    figures = [
        msgspec.convert({name: row[name] for name in STATISTICS if name in row}, dict[str, float | None], strict=False)
        | point.extended_statistics
        for row, point in zip(rows, points, strict=True)
    ]
    times, names = [_seconds(point.timestamp) for point in points], dict.fromkeys(n for row in figures for n in row)
    for statistic in names:
        name = label if label and len(names) == 1 else f"{label} {statistic}".strip()
        about = points[0].unit if "/" in points[0].unit else statistic  # "Count" is the unit of a backlog too
        yield Answered(name, times, [row.get(statistic) for row in figures], about)


def _seconds(stamp: float | str) -> float:
    """A time as the aws command writes it: ISO 8601, or seconds since 1970."""
    if not isinstance(stamp, str):
        return stamp
    moment = datetime.fromisoformat(stamp)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
