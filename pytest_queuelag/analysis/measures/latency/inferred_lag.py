"""Time lag for a consumer that the harness cannot see into, from when messages were due and the broker's progress.

A queue or partition is taken to be first in, first out. Its nth message then waits from when the nth arrived
until the nth was taken, and before that for as long as its publish was delayed.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import groupby, islice
from weakref import WeakKeyDictionary

import numpy as np

from ....arrays import Integers
from ....recording.buckets import bucket_of
from ....recording.entries import Sent, Timings
from ..curves import Curves
from ..timeline import Marks, Series, lowest_from_then_on
from .durations import Durations, durations

MOST_POINTS = 20_000  # for each partition; beyond that, evenly spaced messages stand for their neighbours
MOST_SLOTS = 200
MERGED_AT_ONCE = 5  # partitions, which bounds the memory
_BUCKETS = 2**13

Histogram = tuple[Integers, Integers]  # keys and their counts; a key holds a slot, a phase, `open` and a bucket


class Bound(Enum):
    """Which way to err where the readings do not show when a message was taken."""

    LEAST = auto()
    MOST = auto()


_inferred: WeakKeyDictionary[Curves, dict[Bound, list[Timings]]] = WeakKeyDictionary()  # checks and the report ask


def resolution(curves: Curves) -> float:
    """How far off inferred time lag may be. A stale in-flight count matters only if consumers buffer messages."""
    setup = curves.setup
    return max(setup.sample_interval, setup.staleness if setup.prefetches else 0) + curves.broker_commit_interval


def oldest_age(curves: Curves) -> float | None:
    """The highest age that the oldest message reached: the broker's own figure, or else from when messages arrived."""
    if not np.isnan(shown := curves.sampled("oldest")).all():
        return float(np.nanmax(shown))
    ages = []
    for times, arrived, gone in _lanes(curves, until_finished=True):
        if len(times) > 1:
            ages.append(
                float((times - _when(times, arrived, np.maximum(gone, 0) + 0.5))[arrived - gone >= 0.5].max(initial=0))
            )
    return max(*ages, _longest_timed_wait(curves)) if ages else None


def _longest_timed_wait(curves: Curves) -> float:
    """The longest that a message with a timing of its own waited after its confirm. Counts miss one that others pass.

    A timing counts from the due time, which says nothing of a later stage. One that is open may be a dropped message's.
    """
    if not curves.evidence.arrivals_known:
        return 0.0
    parts = durations(curves.history, "time_lag" if curves.evidence.workers else "began").parts
    still_queued = curves.balance.dropped == 0 and not curves.balance.set_aside and curves.balance.queued
    waits = Durations(part for part in parts if still_queued or not part.open)
    return (waits.max or 0) - (durations(curves.history, "publish_latency").max or 0)


def inferred_timings(curves: Curves, bound: Bound) -> list[Timings]:
    """The inferred time lags of the whole queue."""
    known = _inferred.setdefault(curves, {})
    if bound not in known:
        known[bound] = _timings(curves, (histogram for _, histogram in _histograms(curves, bound)))
    return known[bound]


def inferred_by_partition(curves: Curves) -> dict[int, list[Timings]]:
    """Each partition's inferred time lags. A queue without partitions is number 0."""
    by_number = groupby(_histograms(curves, Bound.MOST), key=lambda pair: pair[0])
    return {number: _timings(curves, (histogram for _, histogram in pairs)) for number, pairs in by_number}


def _histograms(curves: Curves, bound: Bound) -> Iterator[tuple[int, Histogram]]:
    """The time lags of each partition in turn. Messages that the broker still holds back count with the first."""
    first_lane = True
    for number, lane in enumerate(_lanes(curves)):
        times, arrived, taken = _bounded(curves, bound, *lane)
        if len(times) < 2 or (count := int(arrived[-1] - (first := _first_of_ours(curves, arrived)))) < 1:
            continue
        edges = np.linspace(0, count, min(count, MOST_POINTS) + 1).round()
        places = first + (edges[:-1] + edges[1:]) / 2
        arrival = _when(times, arrived, places)
        take = np.maximum(arrival, _when(*_smoothed(curves, times, arrived, taken), places))
        still_waiting = places > taken[-1]
        due = arrival - _publish_delay(curves, arrival)
        lag = np.where(still_waiting, curves.history.end, take) - due
        records = np.diff(edges - _skipped_below(curves, number, first + edges)).astype(np.int64)
        real = records > 0
        yield number, _histogram(curves, due[real], lag[real], records[real], still_waiting[real])
        if first_lane and (owed := round(curves.held_back[-1])):
            due = _due_time(curves, curves.column(Sent, "due")[-1] - np.linspace(0, owed, 100))
            weights = np.diff(np.linspace(0, owed, 101).round()).astype(np.int64)
            yield number, _histogram(curves, due, curves.history.end - due, weights, np.ones(100, dtype=bool))
        first_lane = False


def _lanes(curves: Curves, until_finished: bool = False) -> Iterator[tuple[Series, Series, Series]]:
    """For each partition or queue: the times, the messages arrived, and those taken (or else finished)."""
    if until_finished and curves.by_spans:
        good = ~np.isnan(curves.backlog)
        yield curves.times[good], curves.accepted[good], lowest_from_then_on((curves.accepted - curves.backlog)[good])
    elif curves.setup.commits_offsets:
        times, ends, positions = curves.partition_offsets
        for number in range(ends.shape[1]):
            yield times, ends[:, number], np.maximum.accumulate(positions[:, number])
    else:
        good = ~np.isnan(curves.depth + curves.accepted)
        in_hand = np.zeros(len(good)) if until_finished else curves.sampled("in_flight")
        if curves.setup.prefetches:  # the rest of them sit in a consumer's buffer, and are still waiting
            in_hand = np.minimum(in_hand, curves.sampled("consumers"))
        left = curves.accepted - curves.depth + curves.follow_ups - curves.sampled("delayed")
        taken = left + np.nan_to_num(in_hand)
        if curves.load_jobs and not until_finished:  # what is in hand may be a follow-up
            taken = np.maximum(left, np.minimum(curves.load_jobs.started, curves.accepted))
        yield curves.times[good], curves.accepted[good], lowest_from_then_on(taken[good])


def _skipped_below(curves: Curves, partition: int, offsets: Series) -> Series:
    """How many offsets below each of these compaction had emptied when the group passed them."""
    if not curves.has_skipped:
        return np.zeros_like(offsets)
    positions = np.maximum.accumulate(curves.partition_offsets[2][:, partition])
    return np.interp(offsets, positions, curves.skipped_offsets[:, partition]).round()


def _bounded(
    curves: Curves, bound: Bound, times: Series, arrived: Series, taken: Series
) -> tuple[Series, Series, Series]:
    """A lane with the best or the worst that can have happened in each gap between readings, and in any order."""
    if bound is Bound.MOST and not curves.evidence.first_in_first_out:
        # In any order, a message has been taken by the next reading that shows none waiting.
        none_ready = np.interp(times, curves.times, np.nan_to_num(curves.sampled("ready"), nan=1)) == 0
        taken = np.minimum(taken, np.maximum.accumulate(np.where(none_ready | (arrived - taken < 0.5), arrived, 0)))
    after = np.flatnonzero(np.diff(times) > curves.allowed_gap) + 1
    early, late = (after, after - 1) if bound is Bound.MOST else (after - 1, after)
    places, moment = np.repeat(after, 2), curves.setup.sample_interval
    return (
        np.insert(times, places, np.column_stack([times[after - 1] + moment, times[after] - moment]).ravel()),
        np.insert(arrived, places, np.repeat(arrived[early], 2)),
        np.insert(taken, places, np.repeat(taken[late], 2)),
    )


def _first_of_ours(curves: Curves, arrived: Series) -> float:
    phases = curves.setup.phases if curves.evidence.arrivals_known else ()
    preloaded = sum(phase.messages for phase in phases if not phase.end)
    if not curves.setup.commits_offsets:
        return float(curves.setup.initial_backlog or 0)
    _, ends, _ = curves.partition_offsets
    return float(arrived[0] - round(preloaded * arrived[0] / max(1, ends[0].sum())))


def _smoothed(curves: Curves, times: Series, arrived: Series, taken: Series) -> tuple[Series, Series]:
    """The count of taken messages, with the step of each commit spread over the interval before it."""
    interval = curves.broker_commit_interval
    if not interval:
        return times, taken
    after = np.flatnonzero(np.diff(taken) > 0) + 1
    commits = (times[after - 1] + times[after]) / 2, taken[after - 1], taken[after], arrived[after]
    points, pace = [(float(times[0]), float(taken[0]))], 0.0
    for end, before, count, available in np.column_stack(commits).tolist():
        start = max(points[-1][0], end - 1.1 * interval)
        if pace and count >= available:  # it had caught up, and may have done so well before it said so
            end = min(end, start + (count - before) / pace)
        else:
            pace = (count - before) / (end - start) if end != start else np.inf
        points += [(start, before), (end, count)]
    moments, counts = np.array([*points, (times[-1], taken[-1])]).T
    return moments, counts


def _when(times: Series, counts: Series, places: Series) -> Series:
    """When a count that never falls first reached each place."""
    after = np.clip(np.searchsorted(counts, places), 1, len(counts) - 1)
    step = counts[after] - counts[after - 1]
    share = np.clip((places - counts[after - 1]) / np.where(step > 0, step, np.inf), 0, 1)
    moments: Series = times[after - 1] + share * (times[after] - times[after - 1])
    return moments


def _due_time(curves: Curves, places: Series) -> Series:
    return _when(curves.column(Sent, "at"), curves.column(Sent, "due"), places)


def _publish_delay(curves: Curves, arrival: Series) -> Series:
    if not curves.evidence.arrivals_known or len(curves.column(Sent, "at")) < 2 or not curves.held_back.any():
        return np.zeros_like(arrival)
    delay = np.clip(arrival - _due_time(curves, curves.settled(arrival)), 0, arrival)
    return np.where(np.interp(arrival, curves.times, curves.held_back) > 0, delay, 0)


def _slot_width(curves: Curves) -> float:
    return max(0.1, curves.setup.phases[-1].end / MOST_SLOTS)


def _histogram(curves: Curves, due: Series, lag: Series, weights: Integers, open: Marks) -> Histogram:
    phases = curves.setup.phases
    phase = np.minimum(np.searchsorted([span.end for span in phases], due), len(phases) - 1)
    cells = ((due // _slot_width(curves)).astype(np.int64) * len(phases) + phase) * 2 + open
    return cells * _BUCKETS + bucket_of(lag), weights


def _merged(histograms: Sequence[Histogram]) -> Histogram:
    """One histogram with each key once, in ascending order."""
    keys, weights = (np.concatenate(column) for column in zip(*histograms, strict=True))
    distinct, owner = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(owner, weights).astype(np.int64)


def _timings(curves: Curves, histograms: Iterator[Histogram]) -> list[Timings]:
    merged: list[Histogram] = []
    while more := list(islice(histograms, MERGED_AT_ONCE)):
        merged = [_merged([*merged, *more])]
    found = []
    for keys, weights in merged:
        width = _slot_width(curves)
        cells, firsts = np.unique(keys // _BUCKETS, return_index=True)
        pieces = np.split(keys % _BUCKETS, firsts)[1:], np.split(weights, firsts)[1:]
        for cell, buckets, counts in zip(cells.tolist(), *pieces, strict=True):
            slot, phase = divmod(cell // 2, len(curves.setup.phases))
            found.append(
                Timings(
                    kind="time_lag",
                    phase=phase,
                    due=slot * width,
                    width=width,
                    buckets=tuple(buckets.tolist()),
                    counts=tuple(counts.tolist()),
                    open=bool(cell % 2),
                )
            )
    return found
