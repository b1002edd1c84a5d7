"""The result of judging a backlog series."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Trend:
    """What a backlog is doing by the end of a series."""

    kind: Literal["growing", "bounded", "draining", "inconclusive"]
    growth: float | None  # messages per second in the later part; None when inconclusive
    reason: str  # a lower-case clause with the numbers behind the verdict
