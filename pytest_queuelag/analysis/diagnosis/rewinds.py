"""Findings about records that a Kafka consumer fetches again and again.

A client that retries one record also rewinds its other partitions, so a rewind alone does not show which record fails.
"""

from collections import Counter

import numpy as np

from ...recording.entries import SlotTraffic
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.disagreement import never_committed
from ..measures.partitions.commits import COMMIT_SLACK, REREADS, SMALLEST_BATCH
from ..measures.time.account import State
from ..measures.time.standstill import LONGEST_STANDSTILL, lagging_partitions, waiting_on
from .faults import outside_faults
from .finding import Finding
from .losses import loss_for
from .states import MUCH, lags

Place = tuple[int, int]  # a partition and an offset

_RETRY_ELSEWHERE = (
    "Its log should show why those records fail. Each retry holds up all of that consumer's partitions, so shorten "
    "the backoff, or move what fails to a retry topic."
)


def poison_loop(curves: Curves, by: float = np.inf) -> Finding | None:
    """The consumers fetch the same record again and again, and never commit past it.

    Only a partition that was stuck at the moment `by` counts.
    """
    if not (stuck := _stuck_places(curves, by)):
        return None
    since = {place: waiting_on(curves, place[0]).start for place in stuck}
    partition, offset = first = min(stuck, key=since.__getitem__)
    siblings, count = _siblings(curves, partition), stuck[first]
    how_long = say.span(waiting_on(curves, partition).duration)
    if moving := sorted(number for number in siblings if _held_up(curves, number, since[first])):
        cause = f"The consumer went back {count:,} times, to one record of partition {moving[0]} after another. "
        cause += f"Partition {partition} was rewound too, and stood still for {how_long}. Either may have what fails."
        return Finding("poison_loop", cause, _RETRY_ELSEWHERE, {"failures": count})
    # A member that kept up was at work on the first to get stuck. One with a backlog may have been at work on any.
    times, ends, positions = curves.partition_offsets
    kept_up = (ends - positions)[np.searchsorted(times, since[first]), partition] < SMALLEST_BATCH
    latest = since[first] + COMMIT_SLACK if kept_up else np.inf
    suspects = [place for place in stuck if place[0] in siblings and since[place] <= latest]
    places = " and ".join(f"offset {at:,} of partition {number}" for number, at in sorted([first, *suspects])[:4])
    cause = f"The consumer fetched {places} again {count:,} times, and did not get past "
    remedy = "Its log should show why that record fails. Limit the attempts, then dead-letter it and commit."
    if suspects:
        cause += f"them in {how_long}. One record that fails is enough to rewind all of a consumer's partitions."
        return Finding("poison_loop", cause, remedy.replace("why that", "which"), {"failures": count})
    numbers = {"partition": partition, "offset": offset, "failures": count}
    return Finding("poison_loop", f"{cause}it in {how_long}.", remedy, numbers)


def retries_hold_up(curves: Curves) -> Finding | None:
    """The consumers get past each record that fails, but fall behind while they retry it."""
    retried = sum(program.last.retried for program in curves.programs)
    if retried < REREADS or (share := loss_for(curves, State.REWORKING).share) < MUCH or not lags(curves):
        return None
    cause = f"The consumers fetched at least {retried:,} records again and again before they committed past them. "
    cause += f"That took {share:.0%} of the time in which messages waited."
    return Finding("poison_loop", cause, _RETRY_ELSEWHERE, {"messages": retried})


def rereads(curves: Curves, moment: float) -> Counter[Place]:
    """How often the consumers had gone back to each partition and offset."""
    found: Counter[Place] = Counter()
    for program in curves.programs:
        found.update({(number, offset): count for number, (offset, count) in program.at(moment).reread.items()})
    return found


def _stuck_places(curves: Curves, by: float) -> dict[Place, int]:
    """The places that the consumers keep going back to and have not got past, the most frequent first."""
    times, _, positions = curves.partition_offsets
    if not len(times) or never_committed(curves):
        return {}
    allowed, found = max(LONGEST_STANDSTILL, 2 * curves.broker_commit_interval), {}
    for (partition, offset), count in rereads(curves, curves.history.end).most_common():
        if count < REREADS or partition >= positions.shape[1] or offset < positions[-1, partition]:
            continue
        stuck = waiting_on(curves, partition)
        # Ahead of the commit, only a recent attempt shows that the consumer has not got past it.
        recent = count > rereads(curves, stuck.later_half.start)[partition, offset]
        if not recent and offset > positions[-1, partition]:
            continue
        if stuck.duration > allowed and stuck.start <= by + curves.allowed_gap / 2 and outside_faults(curves, stuck):
            found[partition, offset] = count
    return found


def _siblings(curves: Curves, partition: int) -> set[int]:
    """The other partitions of the member that last had this one."""
    entries = reversed(curves.history.all(SlotTraffic))
    return set(next((entry.partitions for entry in entries if partition in entry.partitions), ())) - {partition}


def _held_up(curves: Curves, partition: int, since: float) -> bool:
    """Whether a partition lags at the end, and from a moment on was rewound to one record after another."""
    places = (t.reread.get(partition) for program in curves.programs for t in program.traffic if t.at > since)
    return len({place[0] for place in places if place}) >= REREADS and bool(lagging_partitions(curves)[-1, partition])
