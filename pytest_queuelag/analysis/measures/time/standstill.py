"""When consumers finished nothing although messages waited, in the whole queue or in one partition."""

from dataclasses import dataclass

import numpy as np

from ...caching import cached
from ...windows import Window, whole_run
from ..curves import Curves
from ..latency.handling import handling_times
from ..messages.disagreement import never_committed
from ..messages.flow import episodes
from ..timeline import Marks, runs
from .programs import acknowledged_by

LONGEST_STANDSTILL = 3.0
CAUGHT_UP = 1.0  # seconds of its own arrivals that a partition may hold, besides those between commits


@dataclass(frozen=True)
class PartitionStall:
    partition: int
    window: Window
    proven: bool  # otherwise its consumer may have been busy with another partition, or with one long batch
    lasts: bool  # to the end of the recording


def standstills(curves: Curves, window: Window, *, ready_only: bool = False) -> list[Window]:
    """The stretches, in order, in which messages waited and consumers finished none."""
    waiting = curves.sampled("ready") if ready_only else curves.backlog
    if curves.progress.by_outcomes:  # our own count bridges the readings that failed
        gone = curves.dropped + np.maximum.accumulate(curves.sampled("superseded"))
        waiting = np.where(np.isnan(waiting), curves.accepted - curves.finished - gone, waiting)
    chosen = curves.within(window) & ~np.isnan(waiting) & ~np.isnan(curves.finished)
    times, finished = curves.times[chosen], curves.finished[chosen]
    counted = curves.progress.by_outcomes or curves.by_spans
    if curves.evidence.deliveries and not counted and not curves.evidence.auto_ack:
        finished = acknowledged_by(curves.programs, times)
    elif not counted:  # messages that were just delivered can be missing from a reading or two
        later = np.searchsorted(times, times + 2 * curves.setup.staleness, side="right") - 1
        finished = np.minimum(finished, finished[later])
    finished = np.maximum.accumulate(finished) + (curves.load_jobs.follow_ups[chosen] if curves.load_jobs else 0)
    return list(runs(times, (waiting[chosen][:-1] >= 1) & (np.diff(finished) < 1e-9)))


def longest_standstill(curves: Curves, window: Window, *, ready_only: bool = False) -> Window:
    found = standstills(curves, window, ready_only=ready_only)
    return max(found, key=lambda run: run.duration, default=Window(window.start, window.start))


def awaits_commit(curves: Curves, still: Window) -> bool:
    """Whether a standstill shows only in a group's commits, and the next of those was not due before it ended."""
    return curves.by_commits and (curves.first_commit_pending or bool(curves.batches.cover(still).any()))


def longest_unseen(curves: Curves, window: Window) -> Window:
    """The longest stretch in which the backlog was not read, and nothing else showed progress."""
    times, _ = curves.known(curves.backlog, window)
    if curves.progress.by_outcomes:
        times = np.union1d(times, curves.times[1:][np.diff(curves.finished) > 0])
    edges = np.clip([window.start, *times, window.end], window.start, min(window.end, curves.history.end))
    longest = int(np.argmax(np.diff(edges)))
    return Window(float(edges[longest]), float(edges[longest + 1]))


@cached
def usual_step(curves: Curves) -> float:
    """The time for which healthy consumers show no progress: for one message, or between two commits."""
    handling = handling_times(curves).percentile(50) or curves.setup.consumers.work or 0
    return max(handling, curves.commit_interval)


def standstill_allowed(curves: Curves) -> float:
    """The longest pause of healthy consumers in any series. Where spans show the progress, commits still pause."""
    return max(pause_in_progress_allowed(curves), 3 * curves.broker_commit_interval if curves.by_spans else 0)


def pause_in_progress_allowed(curves: Curves) -> float:
    return max(LONGEST_STANDSTILL, 3 * usual_step(curves), 2 * curves.setup.staleness)


def stalled_partition(curves: Curves, window: Window, allowed: float) -> PartitionStall | None:
    """The worst stall of one partition that overlaps the window.

    A consumer of several partitions may serve one of them for a long time. So a stall is proven only while the
    consumer had nothing else to do, and otherwise it counts only if it never ended.
    """
    times, ends, positions = curves.partition_offsets
    if len(times) < 2 or ends.shape[1] < 2 or never_committed(curves) or curves.by_spans:
        return None
    if curves.by_witness:
        allowed = max(allowed, 3 * curves.broker_commit_interval)
    stalled = (positions[1:] == positions[:-1]) & (ends > positions)[:-1]
    spells = [(n, spell) for n in range(ends.shape[1]) for spell in runs(times, stalled[:, n], longer_than=allowed)]
    if not spells:
        return None
    at_rest = ~lagging_partitions(curves)[:-1]
    for number, spell in spells:
        at_rest[(times[:-1] >= spell.start) & (times[:-1] < spell.end), number] = True
    idle = at_rest.all(axis=1) | one_consumer_each(curves, window)
    idle &= (times[:-1] >= window.start) & (times[1:] <= curves.history.end)
    found = []
    for number, spell in spells:
        if not spell.overlaps(window) or spell.start >= window.end:
            continue
        during = (times[:-1] >= spell.start) & (times[:-1] < spell.end)
        provoked = any(map(spell.overlaps, episodes(curves, alarms=False)))
        excused = provoked or curves.first_commit_pending or curves.batches.cover(spell)[number]
        proven = not excused and any(rest.duration > allowed for rest in runs(times, idle & during))
        if proven or spell.end == times[-1]:
            found.append(PartitionStall(number, spell, proven, lasts=spell.end == times[-1]))
    return max(found, key=lambda stall: (stall.proven, stall.lasts, stall.window.duration), default=None)


def partition_stuck_before(curves: Curves, still: Window) -> PartitionStall | None:
    """The partition whose stall explains a standstill of the whole queue, or is the only one if there was none."""
    allowed = standstill_allowed(curves)
    stall = stalled_partition(curves, whole_run(curves.history), allowed)
    if (
        stall
        and stall.proven
        and stall.lasts
        and (still.duration <= allowed or stall.window.start < still.start - allowed)
    ):
        return stall
    return None


def waiting_on(curves: Curves, partition: int) -> Window:
    """The stretch up to the last reading in which records waited on a partition, and its commit did not move."""
    times, ends, positions = curves.partition_offsets
    stuck = (positions[:, partition] == positions[-1, partition]) & (ends[:, partition] > positions[:, partition])
    return Window(float(times[np.argmax(stuck) if stuck[-1] else -1]), float(times[-1]))


def lagging_partitions(curves: Curves) -> Marks:
    """Whether each partition holds more than a healthy one does: a row a reading, a column a partition."""
    times, ends, positions = curves.partition_offsets
    arriving = np.diff(ends.sum(axis=1)) > 0
    arrivals = (ends[-1] - ends[0]) / max(1.0, float(np.diff(times)[arriving].sum()))
    lagging = np.empty_like(ends, dtype=bool)
    for number, usual in enumerate(2 + (CAUGHT_UP + 1.5 * curves.broker_commit_interval) * arrivals):
        lagging[:, number] = ends[:, number] - positions[:, number] > usual
    return lagging


def one_consumer_each(curves: Curves, window: Window) -> bool:
    _, attached = curves.known(curves.sampled("consumers"), window)
    return bool(len(attached) and attached.min() >= (curves.partitions_at(window.end) or 0))
