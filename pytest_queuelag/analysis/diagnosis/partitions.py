"""Findings about the partitions of a topic, and a group's offsets on them."""

import numpy as np

from ...recording.causes import ConsumerEventKind as Kind
from .. import wording as say
from ..measures.commits import USUAL_COMMIT_INTERVAL
from ..measures.curves import Curves
from ..measures.disagreement import never_committed
from ..measures.standstill import longest_standstill, partition_stuck_before, standstill_allowed
from ..windows import Window, whole_run
from .faults import outside_faults
from .finding import Finding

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
        f"An open transaction held the last stable offset of partition {partition} at {offset:,} for "
        f"{say.span(seconds)}. The consumer has read up to there, and may not read the {behind:,} records behind it.",
        "The consumer is not at fault. Have the producer commit or abort sooner, or lower its transaction.timeout.ms.",
        {"partition": partition, "offset": offset, "seconds": seconds},
    )


def no_commits(curves: Curves) -> Finding | None:
    """The consumers fetch, and commit nothing for the run's group."""
    times, ends, positions = curves.partition_offsets
    traffic = [program.last for program in curves.programs if program.last.fetched]
    if not traffic or not len(times) or (positions[-1] != positions[0]).any() or (ends[-1] == positions[-1]).all():
        return None
    group = curves.setup.group
    if other := next((each.other_group for each in traffic if each.other_group and not each.commits), None):
        cause = f"The consumer commits under the group {other!r}, and this run watches {group!r}."
        remedy = f"Give the program QUEUELAG_GROUP as its group.id, or give the queue group={other!r}."
        return Finding("no_commits", cause, remedy, {"group": other})
    if curves.by_witness:  # that shows whether the work is done
        return None
    if failed := [event for program in curves.programs for event in program.events(Kind.COMMIT_FAILED)]:
        cause = f"Every commit of the consumer failed ({failed[-1].detail})."
        return Finding("no_commits", cause, "Commit as a member of the group, and see its log.", {"group": group})
    reached = {p: max(each.fetched.get(p, 0) for each in traffic) for p in range(positions.shape[1])}
    fetched = round(sum(max(0, offset - positions[0, p]) for p, offset in reached.items()))
    if not fetched or any(each.commits for each in traffic) or curves.history.end < 1.5 * USUAL_COMMIT_INTERVAL:
        return None
    return Finding(
        "no_commits",
        f"The consumer fetched {say.counted(fetched, 'record')}, and committed none in {say.span(curves.history.end)}.",
        "Commit after the work, or turn automatic commits on. If it keeps its own offsets, or may hang on its first "
        "record, a witness= will tell.",
        {"fetched": fetched, "group": group},
    )


def partition_unassigned(curves: Curves) -> Finding | None:
    """Records wait on a partition from which no consumer has ever fetched, while they read others."""
    times, ends, positions = curves.partition_offsets
    read = {partition for program in curves.programs for partition in program.last.fetched}
    if not read or not len(times) or not all(program.last.connects for program in curves.programs):
        return None
    waited = times[-1] - times[np.argmax(ends > positions, axis=0)]
    unread = [
        number
        for number in range(ends.shape[1])
        if number not in read
        and ends[-1, number] > positions[-1, number] == positions[0, number]
        and waited[number] > standstill_allowed(curves)
    ]
    if not unread:
        return None
    first, offset = unread[0], round(positions[-1, unread[0]])
    added = first >= (curves.setup.partitions or 0)
    return Finding(
        "partition_unassigned",
        f"No consumer fetched from partition {first}{f' or {len(unread) - 1} more' if unread[1:] else ''}. It stands "
        f"at offset {offset:,}, with {round(ends[-1, first]) - offset:,} records behind that.",
        "It was added during the run: subscribe to the topic, and lower metadata.max.age.ms."
        if added
        else "Subscribe to the topic in place of a fixed list of partitions, and resume what the program pauses.",
        {"partition": first, "offset": offset, "partitions": len(unread)},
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
        "Look at the record there: its handler hangs or keeps failing, or the partition was paused and never resumed. "
        "Give the handler a timeout, and dead-letter what fails.",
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
    lags, arrived = ends - positions, ends[-1] - positions[0]
    top, count = int(np.argmax(lags.sum(axis=1))), ends.shape[1]
    hot, total = int(np.argmax(lags[top])), lags[top].sum()
    load_time = max(curves.setup.phases[-1].end, 1)
    if lags[top, hot] < max(20, (LAGGING + curves.commit_interval) * arrived[hot] / load_time):
        return None
    share = arrived[hot] / arrived.sum()
    if count > 1 and lags[top, hot] >= HOT_SHARE * total and share >= min(HOT_SHARE, 1.5 / count):
        return Finding(
            "hot_partition",
            f"Partition {hot} got {say.percent(share)} of the messages and holds {round(lags[top, hot]):,} of the "
            f"{round(total):,} that wait.",
            "More consumers will not help: only one can read it. Choose a key that spreads better.",
            {"partition": hot, "share": share, "backlog": lags[top, hot]},
        )
    consumers = np.nan_to_num(curves.sampled("consumers")).max()
    if consumers > count:
        return Finding(
            "hot_partition",
            f"{round(total):,} messages wait, while {round(consumers - count)} of {round(consumers)} consumers are "
            f"idle: the topic has only {say.counted(count, 'partition')}.",
            "Add partitions.",
            {"consumers": consumers, "partitions": count},
        )
    return None
