"""What the relay counted of a stage's programs, over all their copies and up to their exit."""

from typing import NamedTuple

import numpy as np

from .....recording.entries import Traffic
from ....evidence.relay import not_observed
from ...timeline import Timeline


class WireCounts(NamedTuple):
    taken: int  # acknowledgements
    requeued: int
    rejected: int  # 0 on a queue with retry queues, from which rejected messages come back
    complete: bool  # whether the relay saw the answers of all the stage's consumers


class PassedRecords(NamedTuple):
    """The records that a group's commits passed, although its programs did not process them or may not have."""

    skipped: int = 0  # by a seek
    maybe_skipped: int = 0  # fetched, and then maybe thrown away by a seek
    retried: int = 0  # fetched again and again, with an unknown result
    retried_at: tuple[tuple[int, int], ...] = ()  # some of their partitions and offsets


def wire_counts(stage: Timeline) -> WireCounts:
    totals = _totals(stage)
    return WireCounts(
        taken=sum(total.acknowledged + total.auto_acked for total in totals),
        requeued=sum(total.requeued for total in totals),
        rejected=0 if stage.setup.retry_queues else sum(total.rejected for total in totals),
        complete=any(total.delivered for total in totals) and not not_observed(stage),
    )


def passed_records(stage: Timeline) -> PassedRecords:
    """The relay counts offsets, and compaction may have emptied some of those that a seek passed."""
    totals = _totals(stage)
    offsets = sum(total.skipped for total in totals)
    skipped = offsets and max(0, offsets - int(np.nan_to_num(stage.superseded_unread).max(initial=0)))
    return PassedRecords(
        skipped=skipped,
        maybe_skipped=sum(total.maybe_skipped for total in totals) + offsets - skipped,
        retried=sum(total.retried for total in totals),
        retried_at=tuple(sorted({place for total in totals for place in total.retried_at})),
    )


def published_to(stage: Timeline, queue: str) -> int:
    return sum(total.published_to.get(queue, 0) for total in _totals(stage))


def also_reads(stage: Timeline, queue: str) -> bool:
    return any(queue in total.other_queues for total in _totals(stage))


def _totals(stage: Timeline) -> list[Traffic]:
    return list({traffic.consumer: traffic for traffic in stage.history.all(Traffic)}.values())
