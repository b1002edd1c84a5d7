"""Growth that the trend of the whole backlog cannot show: it began too late, is too slow, or is in one partition.

Each function gives a growing or an inconclusive trend, or None if it has nothing against the backlog being bounded.
"""

import math

import numpy as np

from ....recording.buckets import upper_edge
from ....recording.entries import Sent, Worked
from ... import wording as say
from ...trend import Trend, assess
from ...trend.growth import PILE_UP
from ...trend.readings import FEWEST_SECONDS
from ...windows import Window, whole_run
from ..curves import Curves
from ..latency.durations import durations, histogram_of
from ..time.busy_pace import ERROR_PER_SCATTER, busy_pace
from ..time.consumer_count import deploys
from ..time.pace import WARM_UP
from ..time.standstill import (
    awaits_commit,
    lagging_partitions,
    one_consumer_each,
    partition_stuck_before,
    stalled_partition,
    standstill_allowed,
    standstills,
    usual_step,
)
from .disagreement import never_committed
from .drain import IN_FLIGHT
from .flow import episodes
from .rates import arrival_rate, finish_rate

FULL = 1.005  # a load of more than this share of the capacity is an overload
SHORTEST_HANG = 0.75  # seconds; a shorter standstill at the end of a run is taken for a hiccup
CLEAR_GROWTH = 20  # messages


class HiddenGrowth(Trend):
    """Growth whose `reason` is its cause, since the backlog's own figures do not show it."""


def stopped_for_good(curves: Curves, window: Window) -> Trend | None:
    """Consumers stopped before the window ended, and never went on."""
    times, backlog = curves.known(curves.backlog, whole_run(curves.history))
    still = next(reversed(standstills(curves, whole_run(curves.history))), None)
    if (
        still is None
        or not len(times)
        or still.end < times[-1]
        or still.start > window.end + curves.reporting_delay + IN_FLIGHT
    ):
        return None
    if any(fault.start >= window.end and fault.overlaps(still) for fault in episodes(curves)):
        return None
    if partition_stuck_before(curves, still):
        return None
    _, earlier = curves.known(curves.backlog, window.later_half)
    arrival = arrival_rate(curves, window.later_half)
    usual = (float(np.quantile(earlier, 0.25)) if len(earlier) else 0) + max(1, IN_FLIGHT * arrival)
    at_first, at_last = np.interp([still.start, max(still.start, window.end)], times, backlog)
    # A consumer that commits after so many messages leaves its last few uncommitted.
    if not arrival or (at_first <= usual and at_last <= usual + 1.5 * curves.commit_interval * arrival):
        return None
    what = f"nothing was finished from {say.span(still.start)} on, with {say.counted(backlog[-1], 'message')} left"
    allowed = standstill_allowed(curves)
    if still.duration > allowed and awaits_commit(curves, still):
        return Trend("inconclusive", None, f"{what}; that may be one long batch, and a longer drain= would tell")
    if still.duration > allowed:
        return HiddenGrowth("growing", arrival, what)
    if still.duration > max(SHORTEST_HANG + curves.reporting_delay, 1.5 * usual_step(curves)):
        advice = f"; a drain= of {say.span(allowed + 1)} would tell" if curves.setup.phases else ""
        return Trend("inconclusive", None, what + advice)
    return None


def partition_behind(curves: Curves, window: Window) -> Trend | None:
    """One partition is stuck or grows, while the others make up for it in the total."""
    times, ends, positions = curves.partition_offsets
    inside = (times >= window.start) & (times <= window.end)
    if inside.sum() < 2 or ends.shape[1] < 2 or never_committed(curves) or curves.by_spans:
        return None
    first, last = np.flatnonzero(inside)[[0, -1]]
    arrivals = (ends[last] - ends[first]) / np.ptp(times[inside])
    doubt = "its consumer may be busy with other partitions, and a load that outlasts their backlog would tell"
    stall = stalled_partition(curves, window, standstill_allowed(curves))
    if stall and stall.lasts and stall.window.start < window.end - 1.5 * curves.broker_commit_interval:
        what = f"partition {stall.partition} has not moved since {say.span(stall.window.start)}"
        if stall.proven and arrivals[stall.partition]:
            return HiddenGrowth("growing", float(arrivals[stall.partition]), what)
        return Trend("inconclusive", None, what if stall.proven else f"{what}; {doubt}")
    lagging = lagging_partitions(curves)[inside]
    last_part = times[inside] >= window.later_half.later_half.start
    lately = positions[np.flatnonzero(inside)[last_part]]
    served = (lately[1:] > lately[:-1]).any(axis=0)
    for number in np.flatnonzero(lagging[-1] & served):
        lags = (ends[:, number] - positions[:, number])[inside]
        if lags[-1] - lags.min() < CLEAR_GROWTH:
            continue
        trend = assess(
            times[inside], lags, arrival_rate=arrivals[number], commit_interval=curves.broker_commit_interval
        )
        if trend.kind == "growing":
            what = f"partition {number} keeps growing, to {say.counted(lags[-1], 'message')}"
            if one_consumer_each(curves, window) or lagging[last_part].any(axis=0).sum() == 1:
                return HiddenGrowth("growing", trend.growth, what)
            return Trend("inconclusive", None, f"{what}; {doubt}")
    return None


def more_work_than_workers(curves: Curves, window: Window) -> Trend | None:
    """Our own workers get more work than they have time for, whatever the backlog shows so far."""
    workers = float(curves.total(Worked, "workers", window.end - IN_FLIGHT))
    count = min(workers, curves.partitions_at(window.end) or np.inf)
    arrival, arrival_error = _lasting_arrival_rate(curves, window)
    if not count or not arrival or (work := _time_for_a_message(curves, window)) is None:
        return None
    seconds, error = work[0], math.hypot(work[1], arrival_error)
    load = arrival * seconds / count
    what = (
        f"{say.rate(arrival)} at {say.span(seconds)} each are {say.percent(load)} of what "
        f"{say.counted(count, 'worker')} can do"
    )
    if load * (1 - 2 * error) > FULL:
        return HiddenGrowth("growing", arrival - count / seconds, f"{what}; {math.floor(arrival * seconds) + 1} could")
    if load * (1 + 1.5 * error) > FULL:
        needed = window.duration * (2 * error * load / max(abs(FULL - load), 0.01)) ** 2
        return _too_short(curves, f"{what}, give or take {say.percent(2 * error)}", max(needed, 2 * window.duration))
    return None


def slower_than_the_load(curves: Curves, window: Window) -> Trend | None:
    """While the consumers had work, they finished less than the load's planned rate."""
    start = window.start + window.duration * WARM_UP
    # A fault that lasts throughout, such as a network delay, is a steady condition like any other.
    edges = [edge for fault in episodes(curves) for edge in (fault.start, fault.end) if edge < window.end]
    settled = Window(max([start, *edges]), window.end)
    pace = busy_pace(curves, settled) if settled.duration >= FEWEST_SECONDS * (1 - WARM_UP) else None
    if pace is None or not pace.limited or pace.planned <= FULL * max(0, pace.finished):
        return None
    share = say.percent(max(0, pace.finished) / pace.planned)
    what = f"while they had work, the consumers finished {share} of the load's {say.rate(pace.planned)}"
    needed = max(CLEAR_GROWTH, PILE_UP * pace.planned) / (pace.planned - pace.finished)
    return _too_short(curves, f"{what}, but the backlog has not clearly grown yet", max(2 * window.duration, needed))


def kept_level_otherwise(curves: Curves, window: Window) -> Trend | None:
    """Where arrivals are not known, a backlog that does not grow may be no credit to the consumers."""
    part, limits = window.later_half, curves.setup.limits
    _, backlog = curves.known(curves.backlog, part)
    if curves.evidence.arrivals_known or not len(backlog) or not backlog.min():
        return None
    finish = finish_rate(curves, part) if part.duration > 3 * curves.reporting_delay else None
    if finish == 0 or (finish is None and (np.diff(backlog) >= 0).all()):
        waiting = say.counted(backlog[-1], "message")
        return Trend("inconclusive", None, f"nothing was seen to be finished, with {waiting} waiting")
    ways = curves.overflow_rules
    if limits.max_bytes or (limits.max_length and backlog.max() >= limits.max_length):
        ways = ways or ["its length limit"]
    if ways and curves.known(curves.sampled("ready"), part)[1].all():
        reason = f"messages keep waiting, and the queue may be kept from growing by {' and '.join(ways)}"
        return Trend("inconclusive", None, reason)
    return None


def _lasting_arrival_rate(curves: Curves, window: Window) -> tuple[float, float]:
    """The rate in the later half, or at the end if that is lower, and its relative standard error."""
    part, ending = window.later_half, window.later_half.later_half.later_half
    for phase in curves.setup.phases if curves.evidence.arrivals_known else ():
        if phase.end_to_mean is not None and phase.start <= part.start < part.end == phase.end:
            return phase.end_to_mean * phase.messages / (phase.end - phase.start), 0.0
    at, counts = curves.column(Sent, "at"), curves.column(Sent, "due")
    if not curves.evidence.arrivals_known:
        at, counts = curves.known(curves.accepted, window)
    inside = (at >= part.start) & (at <= part.end)
    if inside.sum() < 3 or not np.ptp(counts[inside]) or not ending.duration:
        return 0.0, 0.0
    line = np.polyfit(at[inside], counts[inside], 1)
    # Whole messages at an even pace scatter by 0.3 around a line.
    scatter = max(0.0, float(np.std(counts[inside] - np.polyval(line, at[inside]))) - 0.3)
    rate = min(float(line[0]), arrival_rate(curves, ending) + 1 / ending.duration)
    return rate, ERROR_PER_SCATTER * scatter / float(np.ptp(counts[inside]))


def _time_for_a_message(curves: Curves, window: Window) -> tuple[float, float] | None:
    """The mean time, and its relative standard error. Simulated work is known exactly, unless options add to it."""
    nominal, measured = curves.setup.consumers.work, _measured_time(curves, window.later_half)
    replaced = any(deploy.start < window.end for deploy in deploys(curves))  # the set-up has the first version's work
    if nominal is None or replaced or (measured and measured[0] * (1 - 3 * measured[1]) > 1.02 * nominal):
        return measured
    return (nominal, 0.0) if nominal else None


def _measured_time(curves: Curves, part: Window) -> tuple[float, float] | None:
    """The same from the workers' reports. None for batches, which grow with the load."""
    processed, busy = curves.gain(Worked, "processed", part), curves.gain(Worked, "busy", part)
    parts = durations(curves.history, "handling", part).parts
    if not parts:
        return (busy / processed, 1 / processed) if processed >= 1 and busy else None
    buckets, weights = histogram_of(parts)
    seconds = upper_edge(buckets)
    mean = float(np.average(seconds, weights=weights))
    if not processed or mean > 1.5 * busy / processed:
        return None
    spread = float(np.sqrt(np.average((seconds - mean) ** 2, weights=weights) / weights.sum()))
    return min(mean / FULL, busy / processed), spread / mean


def _too_short(curves: Curves, what: str, needed: float) -> Trend:
    longer = "a load" if curves.setup.phases else "a window"
    return Trend("inconclusive", None, f"{what}; {longer} of about {say.span(float(f'{needed:.2g}'))} would tell")
