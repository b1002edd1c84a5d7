"""Findings about the partitions of a topic, and a group's offsets on them."""

import numpy as np

from ...recording.causes import ConsumerEventKind, FaultKind, Remedy
from .. import wording as say
from ..evidence.relay import not_observed
from ..measures.curves import Curves
from ..measures.messages.backlog import trend_of
from ..measures.messages.disagreement import never_committed
from ..measures.messages.rates import finish_rate
from ..measures.partitions.commits import REREADS, USUAL_COMMIT_INTERVAL
from ..measures.partitions.dropouts import dropouts
from ..measures.partitions.pending import default_commit_interval, fetched, keeps_fetching
from ..measures.time.standstill import (
    longest_standstill,
    partition_stuck_before,
    standstill_allowed,
    waiting_on,
)
from ..windows import Window, under_load, whole_run
from .faults import outside_faults, windows_of
from .finding import Finding
from .remedies import remedy_for
from .rewinds import rereads

HOT_SHARE = 0.7
LAGGING = 1.0  # seconds of its own arrivals that a partition must be behind, besides those between commits
MARKERS = 2  # offsets of transaction markers, by which a commit may stay short of the last stable offset


def open_transaction(curves: Curves) -> Finding | None:
    """The group has reached a last stable offset that does not move, and may not read past it."""
    since: dict[tuple[int, int], float] = {}  # when each partition's last stable offset was first seen
    seconds, partition, offset, behind = 0.0, 0, 0, 0
    for sample in curves.samples:
        for number, (stable, end, position) in enumerate(
            zip(sample.stable, sample.ends, sample.positions, strict=False)
        ):
            lasted = sample.at - since.setdefault((number, stable), sample.at)
            if stable - MARKERS <= position <= stable < end and lasted > seconds:
                seconds, partition, offset, behind = lasted, number, stable, end - stable
    if seconds <= standstill_allowed(curves):
        return None
    return Finding(
        "open_transaction",
        f"An open transaction held the last stable offset of partition {partition} at {offset:,} for at least "
        f"{say.span(seconds)}. The consumer read up to there, and the {behind:,} later records were hidden from it.",
        remedy_for(curves.setup, Remedy.OPEN_TRANSACTION),
        {"partition": partition, "offset": offset, "seconds": seconds},
    )


def no_commits(curves: Curves) -> Finding | None:
    """The consumers fetch, and commit nothing for the run's group, or never its last records."""
    times, ends, positions = curves.partition_offsets
    traffic = [program.last for program in curves.programs if program.last.fetched]
    if not len(times) or (ends[-1] == positions[-1]).all():
        return None
    if (positions[-1] != positions[0]).any():
        return _one_short(curves, observed=bool(traffic))
    group = curves.setup.group
    if other := next((each.other_group for each in traffic if each.other_group and not each.commits), None):
        cause = f"The consumer reads and commits under the group {other!r}, and this run watches {group!r}."
        remedy = f"Give the program QUEUELAG_GROUP as its group.id, or give the queue group={other!r}."
        return Finding("no_commits", cause, remedy, {"group": other})
    rewinds, again = max(rereads(curves, curves.history.end).values(), default=0), curves.ledger.duplicated
    if rewinds >= REREADS and again >= max(1, curves.ledger.processed) and not dropouts(curves):
        cause = f"The consumer never moves past its records: it went back to the same offset {rewinds:,} times, "
        cause += f"processed {again:,} again, and committed nothing."
        return Finding("no_commits", cause, remedy_for(curves.setup, Remedy.NEVER_ADVANCES), {"group": group})
    if curves.by_witness or curves.by_spans or dropouts(curves):  # a witness or spans show whether the work is done
        return None
    if failed := [event for program in curves.programs for event in program.events(ConsumerEventKind.COMMIT_FAILED)]:
        cause = f"Every commit of the consumer failed ({failed[-1].detail})."
        remedy = "See the consumer's log. While a group has members, the broker refuses commits from anyone else."
        return Finding("no_commits", cause, remedy, {"group": group})
    end, due = curves.history.end, max(USUAL_COMMIT_INTERVAL, default_commit_interval(curves))
    if not keeps_fetching(curves) or any(each.commits for each in traffic) or end < 1.5 * due:
        return None
    count = fetched(curves, end)
    return Finding(
        "no_commits",
        f"The consumer fetched {say.counted(count, 'record')}, and committed none in {say.span(end)}.",
        "Commit after the work, or turn on automatic commits and the storing of offsets. If it keeps its own offsets, "
        "commits less often, or may hang on its first record, a witness= will tell.",
        {"fetched": count, "group": group},
    )


def _one_short(curves: Curves, *, observed: bool) -> Finding | None:
    """On a single partition that is not observed, a hang on the last record would look the same."""
    _, ends, positions = curves.partition_offsets
    read = np.flatnonzero(ends[-1] > positions[0])
    if (ends[-1] - positions[-1])[read].tolist() != [1] * len(read) or not (observed or len(read) > 1):
        return None
    if min(waiting_on(curves, int(number)).duration for number in read) <= standstill_allowed(curves):
        return None
    return Finding(
        "no_commits",
        "The group's commits rest one short of the end on every partition, so its lag never reaches 0 and a restart "
        "reads those records again.",
        "Commit the offset of the next record to read: that of the last one, plus one.",
        {"partitions": len(read), "group": curves.setup.group},
    )


def partition_unassigned(curves: Curves) -> Finding | None:
    """Records wait on a partition that no member holds, or from which no consumer has fetched while it reads others."""
    times, ends, positions = curves.partition_offsets
    if not len(times):
        return None
    unread = set(next(sample.unassigned for sample in reversed(curves.samples) if sample.ends))
    read = {number for program in curves.programs for number in program.last.fetched}
    if read and not not_observed(curves):
        unread |= {n for n in range(ends.shape[1]) if n not in read and positions[-1, n] == positions[0, n]}
    if not (waiting := sorted(n for n in unread if waiting_on(curves, n).duration > standstill_allowed(curves))):
        return None
    first, offset = waiting[0], round(positions[-1, waiting[0]])
    remedy = "Subscribe to the topic in place of a fixed list of partitions."
    if any(
        first in event.partitions for program in curves.programs for event in program.events(ConsumerEventKind.JOINED)
    ):
        remedy = "A consumer was assigned it. Resume what the program pauses."
    elif np.nan_to_num(curves.sampled("consumers")).any():
        remedy = "The group has members, so check its assignment strategy."
        if first >= (curves.setup.partitions or 0):
            remedy = remedy_for(curves.setup, Remedy.PARTITION_ADDED)
    return Finding(
        "partition_unassigned",
        f"No consumer reads partition {first}{f' or {len(waiting) - 1} more' if waiting[1:] else ''}. It stands at "
        f"offset {offset:,}, with {say.counted(ends[-1, first] - offset, 'record')} waiting.",
        remedy,
        {"partition": first, "offset": offset, "partitions": len(waiting)},
    )


def partition_stuck(curves: Curves) -> Finding | None:
    """The group's offset on one partition stands still for good, while it goes on with others."""
    stall = partition_stuck_before(curves, longest_standstill(curves, whole_run(curves.history)))
    if not stall or not outside_faults(curves, stall.window):
        return None
    offset = offset_in(curves, stall.partition, stall.window)
    return Finding(
        "partition_stuck",
        f"The commits of partition {stall.partition} stood at offset {offset:,} for "
        f"{say.span(stall.window.duration)}, from {say.span(stall.window.start)} on, while others moved.",
        "Look in the consumer's log for what happened at that record or the one before. Resume the partition if it was "
        "paused, give the handler a timeout, and catch and dead-letter what fails.",
        {"partition": stall.partition, "offset": offset, "seconds": stall.window.duration},
    )


def offset_in(curves: Curves, partition: int, window: Window) -> int:
    times, _, positions = curves.partition_offsets
    return int(positions[np.searchsorted(times, window.end, side="right") - 1, partition])


def hot_partition(curves: Curves) -> Finding | None:
    """One partition gets the load and holds the lag, or there is lag while consumers have no partition."""
    times, ends, positions = curves.partition_offsets
    if len(times) < 2 or never_committed(curves):
        return None
    top, count = int(np.argmax(ends.sum(axis=1) - positions.sum(axis=1))), ends.shape[1]
    lags, arrived = ends[top] - positions[top], ends[-1] - positions[0]
    hot, total = int(np.argmax(lags)), lags.sum()
    load_time = max(curves.setup.phases[-1].end, 1)
    if lags[hot] < max(20, (LAGGING + curves.commit_interval) * arrived[hot] / load_time):
        return None
    share = arrived[hot] / arrived.sum()
    members = np.nan_to_num(curves.sampled("consumers"))
    for deploy in windows_of(curves, [FaultKind.DEPLOY]):  # a surge adds members for a while
        members[curves.within(deploy)] = 0
    consumers = members.max()
    if count > 1 and lags[hot] >= HOT_SHARE * total and share >= min(HOT_SHARE, 1.5 / count):
        finished = finish_rate(curves, under_load(curves.history)) or 0
        if 0 < consumers < count and arrived[hot] / load_time < finished / consumers:
            return None  # a consumer that had only this partition would keep up
        return Finding(
            "hot_partition",
            f"Partition {hot} got {say.percent(share)} of the messages and holds {round(lags[hot]):,} of the "
            f"{round(total):,} that wait.",
            "More consumers will not help: only one can read it. Choose a key that spreads better.",
            {"partition": hot, "share": share, "backlog": lags[hot]},
        )
    # Where the group reads other topics too, as Kafka Streams does, members beyond this one's partitions are usual.
    shared = any(curves.setup.group in p.last.other_queues.values() for stage in curves.run for p in stage.programs)
    if consumers > count and (not shared or trend_of(curves, under_load(curves.history)).kind == "growing"):
        return Finding(
            "hot_partition",
            f"{round(total):,} messages wait, while {round(consumers - count)} of {round(consumers)} consumers "
            f"{'cannot help' if shared else 'are idle'}: the topic has only {say.counted(count, 'partition')}.",
            "Add partitions, so that each consumer has one.",
            {"consumers": consumers, "partitions": count},
        )
    return None
