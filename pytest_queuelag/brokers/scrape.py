"""What a broker's usual Prometheus exporters would see of a queue."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..recording.entries import Alarm, Jobs, NodeUsage, Sample, Setup

Metric = tuple[str, Mapping[str, str], float | None]  # a name, labels, and a value if it is known


class Scrape(NamedTuple):
    """One queue and its broker at one moment. None is unknown."""

    setup: Setup
    sample: Sample | None
    arrived: int | None
    finished: int | None
    oldest_age: float | None
    alarms: Sequence[Alarm] | None
    nodes: Sequence[NodeUsage]
    jobs: Jobs | None = None
