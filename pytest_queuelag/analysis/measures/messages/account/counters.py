"""One stage's balance in counts, by the broker and the relay: what arrived there, less what consumers took."""

from typing import NamedTuple

from .....recording.causes import OUTAGES, EventKind, FaultKind
from .....recording.entries import FaultSpan, Jobs, Worked
from ...timeline import Timeline
from ..load_jobs import last_load_jobs
from .dead_letters import StageDeadLetters
from .wire import PassedRecords, wire_counts


class Counters(NamedTuple):
    """None is unknown."""

    arrived: int | None  # of a later stage, the fewest
    all_arrivals_counted: bool  # otherwise more may have arrived, and left in a way that nobody saw
    dropped: int | None  # left unprocessed, dead letters included
    all_counted: bool  # otherwise `dropped` is only the fewest that there can have been
    unexplained: int  # left the queue, and nothing shows whether consumers took them


def counters_of(stage: Timeline, dead: StageDeadLetters, passed: PassedRecords, *, at_rest: bool) -> Counters:
    """`at_rest` is whether no stage could publish any more while the last readings were taken."""
    ledger, wire = stage.ledger, wire_counts(stage)
    tally, left, initial = ledger.tally, ledger.final_backlog, stage.setup.initial_backlog
    handed_back = wire.requeued if wire.complete else 0  # RabbitMQ counts those among its acknowledgements
    taken = max(tally.finished - handed_back if tally else 0, wire.taken) if tally or wire.complete else None
    if taken is not None and (load := last_load_jobs(stage)):  # the acknowledgements of follow-ups would hide a drop
        taken = max(taken - load.follow_ups, min(taken, load.started))
    published = tally.published if tally and at_rest else 0
    arrived, all_arrivals = _arrived(stage, dead, taken, published)

    reported = sum(ledger.removed.values())
    shown = int(stage.drops_shown.max(initial=0)) - sum((ledger.dead_lettered or {}).values())
    shown = max(shown, int(stage.trimmed.max(initial=0)) + reported) + dead.total + passed.skipped
    shown = max(shown, wire.rejected - dead.repeats - _rejected_again(stage, dead))
    if ledger.published and at_rest and left is not None:  # what Workers never finished, and is gone
        finished = max((report.processed + report.repeated for report in stage.history.all(Worked)), default=0)
        shown = max(shown, ledger.published - finished - left - dead.repeats)
    came = ledger.confirmed if stage.evidence.arrivals_known else published or None
    unexplained = 0
    if taken is not None and came is not None and left is not None and initial is not None:
        gone = initial + came - left
        untaken = gone - taken - dead.repeats
        if untaken <= shown or wire.complete or not (interruptions := _interruptions(stage)):
            # A job that its worker rejects is both unacknowledged and reported.
            succeeded = max((jobs.succeeded for jobs in stage.history.all(Jobs) if not jobs.shared), default=0)
            dropped = min(max(shown, untaken + reported), max(dead.total, wire.rejected, untaken, gone - succeeded))
            return Counters(arrived, all_arrivals, dropped, True, 0)
        # At each interruption, the broker's statistics lose the acknowledgements that they had yet to collect.
        uncollected = interruptions * 2 * stage.setup.staleness * gone / max(stage.history.end, 1)
        unexplained = untaken - shown if untaken - shown > uncollected else 0
    unseen = stage.overflow_rules or (stage.setup.limits.drop_rules and taken is None and not stage.evidence.workers)
    return Counters(arrived, all_arrivals, shown or None if unseen else shown, not unseen, unexplained)


def _arrived(stage: Timeline, dead: StageDeadLetters, taken: int | None, published: int) -> tuple[int | None, bool]:
    ledger, (_, ends, _), reports = stage.ledger, stage.partition_offsets, stage.history.all(Worked)
    if stage.evidence.arrivals_known:
        return ledger.confirmed, True
    if len(ends):
        return int((ends[-1] - ends[0]).sum()), True
    if ledger.final_backlog is not None and (reports or taken is not None):
        wire, moved = wire_counts(stage), dead.total + dead.repeats - dead.published
        if reports:
            taken = reports[-1].processed + reports[-1].repeated + (0 if ledger.witnessed else ledger.discarded)
        seen = (taken or 0) + max(moved, wire.rejected) + ledger.final_backlog - (stage.setup.initial_backlog or 0)
        return max(seen, published), bool(published or reports or wire.complete) and not stage.overflow_rules
    written = [sample.arrived for sample in stage.samples if sample.takes_counted and sample.arrived is not None]
    if written and written[-1] <= ledger.confirmed:  # a higher count may include writes to other keys
        return written[-1], False
    return None, False


def _rejected_again(stage: Timeline, dead: StageDeadLetters) -> int:
    """Returns the most rejections that a cut can have kept from the broker, so that they were sent again."""
    cut_off = dead.total and any(program.departures for program in stage.programs)
    return sum(program.last.redelivered for program in stage.programs) if cut_off else 0


def _interruptions(stage: Timeline) -> int:
    """Returns how often a node or a consumer's connection went down, and took its counts along."""
    kinds = (*OUTAGES, FaultKind.CONSUMERS_KILLED, FaultKind.DEPLOY, FaultKind.LINK_CUT)
    faults = sum(fault.kind in kinds for fault in stage.history.all(FaultSpan))
    return faults + len(stage.events(EventKind.SCALED)) + sum(len(program.departures) for program in stage.programs)
