"""The size and the trend of the backlog."""

from dataclasses import dataclass

import numpy as np

from ..evidence import flaws as evidence
from ..evidence import old_counts
from ..trend import Trend, assess
from ..windows import Window, under_load, whole_run
from .curves import Curves
from .inferred_lag import oldest_age


@dataclass(frozen=True)
class BacklogSummary:
    peak: int | None
    final: int | None
    trend: str  # while the load ran: growing, bounded, draining or inconclusive
    growth: float | None  # messages a second
    peak_by_partition: tuple[int, ...]
    oldest: float | None  # the highest age of the oldest message in it


def trend_of(curves: Curves, window: Window) -> Trend:
    if flaw := old_counts.too_short(curves, window):
        return Trend("inconclusive", None, flaw)
    chosen = curves.within(window)
    return assess(
        curves.times[chosen],
        curves.unserved[chosen],
        arrival_rate=curves.arrival_rate(window),
        commit_interval=max(curves.commit_interval, curves.count_age),
    )


def backlog_of(curves: Curves) -> BacklogSummary:
    _, readings = curves.known(curves.backlog, whole_run(curves.history))
    _, ends, positions = curves.partition_offsets
    window = under_load(curves.history)
    trend = trend_of(curves, window)
    sound = not evidence.broken_load(curves, window)
    return BacklogSummary(
        peak=int(np.max(readings)) if len(readings) else None,
        final=None if (final := curves.ledger.final_backlog) is None else final - curves.ledger.put_off,
        trend=trend.kind if sound else "inconclusive",
        growth=trend.growth if sound else None,
        peak_by_partition=tuple(int(peak) for peak in (ends - positions).max(axis=0, initial=0)),
        oldest=oldest_age(curves),
    )
