"""The size and the trend of the backlog."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ....recording.entries import Sent, Worked
from ... import wording as say
from ...evidence import old_counts
from ...evidence.consumption import commit_not_due, start_unknown
from ...evidence.needs import LAG, Requirement, first_flaw
from ...trend import Trend, assess
from ...trend.readings import fewest_seconds
from ...windows import Window, under_load, whole_run
from ..curves import Curves
from ..latency.inferred_lag import oldest_age
from ..time.consumer_count import since_last_change
from ..timeline import Series, gaps
from . import overload
from .rates import arrival_rate

HIDDEN_GROWTH = (
    overload.stopped_for_good,
    overload.partition_behind,
    overload.more_work_than_workers,
    overload.kept_level_otherwise,
    overload.slower_than_the_load,
)


@dataclass(frozen=True)
class BacklogSummary:
    peak: int | None
    final: int | None
    trend: str  # while the load ran: growing, bounded, draining or inconclusive
    growth: float | None  # messages a second
    peak_by_partition: tuple[int, ...]
    oldest: float | None  # the highest age of the oldest message in it


def trend_of(curves: Curves, window: Window) -> Trend:
    """Whether the backlog keeps growing. A check, `run.backlog` and `queuelag watch` all go by this.

    After a deploy or a scale-down, the consumers that ran at the end must also keep up on their own.
    """
    trend = _trend_in(curves, window)
    of_a_fault = window.name is not None and window.phase is None
    if trend.kind == "growing" or of_a_fault or (last := since_last_change(curves, window)) is None:
        return trend
    if (own := _trend_in(curves, Window(last.start, last.end))).kind != "inconclusive":
        return own if own.kind == "growing" else trend
    needed = fewest_seconds(max(curves.commit_interval, curves.count_age), curves.setup.sample_interval)
    if last.duration >= needed:
        return replace(own, reason=f"after the {last.name}, {own.reason}")
    what = f"the load ran for only {say.span(last.duration)} after the {last.name}, too briefly to judge the consumers"
    return Trend("inconclusive", None, f"{what}; {say.span(math.ceil(needed))} of load after it would tell")


def _trend_in(curves: Curves, window: Window) -> Trend:
    if flaw := old_counts.too_short(curves, window) or commit_not_due(curves):
        return Trend("inconclusive", None, str(flaw))
    chosen, arrival = curves.within(window), arrival_rate(curves, window)
    interval = max(curves.commit_interval, curves.count_age)
    trend = assess(curves.times[chosen], curves.unserved[chosen], arrival_rate=arrival, commit_interval=interval)
    if trend.kind == "growing" and curves.uneven_commits:  # what a batch has finished so far is not growth
        unfinished = curves.unserved - curves.at_each_sample(curves.batches.done.sum(axis=1))
        even = assess(curves.times[chosen], unfinished[chosen], arrival_rate=arrival, commit_interval=interval)
        return even if even.kind == "growing" else trend
    if trend.kind == "growing":
        return trend
    objections = [found for rule in HIDDEN_GROWTH if (found := rule(curves, window))]
    if growing := next((found for found in objections if found.kind == "growing"), None):
        return growing
    if unknown := start_unknown(curves, window):
        return Trend("inconclusive", None, unknown.text)
    if trend.kind == "inconclusive" and curves.setup.phases:
        trend = replace(trend, reason=f"{trend.reason}; a longer load would tell")
    return objections[0] if objections and trend.kind != "inconclusive" else trend


def highest_unseen(curves: Curves, waiting: Series, window: Window) -> float:
    """The most that can have waited in the window's long gaps between readings: all that was due, less the finished."""
    times, values = curves.known(waiting, Window(0, np.inf))
    most = 0.0
    for gap in gaps(times, whole_run(curves.history), curves.history.end):
        if gap.duration <= curves.allowed_gap or gap.end <= window.start or gap.start >= window.end:
            continue
        if not curves.evidence.arrivals_known:
            return np.inf
        at = np.linspace(gap.start, min(gap.end, window.end), 100)
        owed = curves.total(Sent, "due", at) - curves.total(Worked, "processed", at)
        most = max(
            most, float(np.interp(gap.start, times, values) if len(times) else 0) + float((owed - owed[0]).max())
        )
    return most


def backlog_of(curves: Curves) -> BacklogSummary:
    in_retry_queues = curves.sampled("retries") if curves.setup.retry_queues else 0
    _, readings = curves.known(curves.backlog + in_retry_queues, whole_run(curves.history))
    apart = 0 if curves.setup.retry_queues else curves.ledger.deferred
    _, ends, positions = curves.partition_offsets
    window = under_load(curves.history)
    trend = trend_of(curves, window)
    sound = not first_flaw(curves, window, Requirement.LOAD if trend.kind == "growing" else LAG)
    final = curves.balance.queued
    if final and curves.by_spans and curves.setup.commits_offsets and len(readings):
        final = min(final, int(readings[-1]))
    return BacklogSummary(
        peak=int(np.max(readings)) if len(readings) else None,
        final=None if final is None else final - apart,
        trend=trend.kind if sound else "inconclusive",
        growth=trend.growth if sound else None,
        peak_by_partition=tuple(int(peak) for peak in (ends - positions).max(axis=0, initial=0)),
        oldest=oldest_age(curves),
    )
