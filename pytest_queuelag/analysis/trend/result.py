"""The result of judging a backlog series."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Trend:
    """What a backlog is doing by the end of a series."""

    kind: Literal["growing", "bounded", "draining", "inconclusive"]
    growth: float | None  # messages per second in the later part; None when inconclusive
    reason: str  # a lower-case clause with the numbers behind the verdict


def growing(growth: float) -> Trend:
    return Trend("growing", growth, f"the backlog keeps rising, by {growth:.3g} msg/s")


def draining(growth: float) -> Trend:
    return Trend("draining", growth, f"the backlog keeps falling, by {-growth:.3g} msg/s")


def bounded(growth: float) -> Trend:
    return Trend("bounded", growth, "the low points do not keep rising")


def inconclusive(reason: str) -> Trend:
    return Trend("inconclusive", None, reason)
