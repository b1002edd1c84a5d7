"""The rates at which messages arrived and were finished in a window."""

import numpy as np
from numpy.typing import ArrayLike

from ....recording.entries import Sent, Worked
from ...evidence.sources import ProgressSource
from ...windows import Window
from ..curves import Curves
from ..partitions.commits import rate_between_commits
from ..timeline import Series, lowest_from_then_on, rate_of


def arrival_rate(curves: Curves, window: Window) -> float:
    start, end = offered(curves, [window.start, window.end])
    return max(0.0, float(end - start)) / window.duration if window.duration else 0.0


def offered(curves: Curves, at: ArrayLike) -> Series:
    """The messages that were due by these times. On a later stage, those that had arrived."""
    moments, known = np.asarray(at, dtype=np.float64), ~np.isnan(curves.accepted)
    if not curves.evidence.arrivals_known and known.sum() >= 2:
        return np.asarray(np.interp(moments, curves.times[known], curves.accepted[known]))
    # The count at the end of each phase is known exactly, and the rate may change there, between reports.
    phases = curves.setup.phases
    points = {0.0: 0.0, **dict(zip(curves.column(Sent, "at"), curves.column(Sent, "due"), strict=True))}
    points.update(zip((p.end for p in phases), np.cumsum([p.messages for p in phases]), strict=True))
    times = sorted(points)
    return np.asarray(np.interp(moments, times, [points[time] for time in times]))


def planned(curves: Curves, at: Series) -> Series:
    """The same as `offered`, without the chance of random arrivals, where the recording has a phase's planned rate."""
    counts, before = offered(curves, at), 0
    for phase in curves.setup.phases if curves.evidence.arrivals_known else ():
        if phase.end_to_mean is not None and phase.end > phase.start:
            share = (at - phase.start) / (phase.end - phase.start)
            expected = before + phase.messages * share * (1 + (phase.end_to_mean - 1) * (share - 1))
            counts = np.where((share >= 0) & (share <= 1), expected, counts)
        before += phase.messages
    return counts


def finish_rate(curves: Curves, window: Window) -> float | None:
    if curves.progress is ProgressSource.WORKERS:
        return rate_of(curves.column(Worked, "at"), curves.column(Worked, "processed"), window)
    good = ~np.isnan(curves.finished)
    counts = [(curves.times[good], lowest_from_then_on(curves.finished[good])[:, None])]
    if curves.setup.commits_offsets and not (curves.by_witness or curves.by_spans):  # members commit at their own times
        times, _, positions = curves.partition_offsets
        counts.insert(0, (times, positions - curves.skipped_offsets if curves.has_skipped else positions))
        if curves.uneven_commits:
            return rate_of(times, (counts[0][1] + curves.batches.done).sum(axis=1), window)
    for times, positions in counts if curves.commit_interval else ():
        if rate := rate_between_commits(times, positions, window, curves.commit_interval):
            return rate
    return rate_of(curves.times, curves.finished, window)
