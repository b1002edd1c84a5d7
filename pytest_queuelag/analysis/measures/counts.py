"""What became of a run's messages."""

from dataclasses import dataclass

from .curves import Curves


@dataclass(frozen=True)
class Counts:
    """Each message is counted once. None is unknown: nobody watched the consumers, or the broker did not say.

    planned = confirmed + rejected + unknown + shed + unsent
    """

    planned: int
    confirmed: int
    rejected: int
    unknown: int  # sent, with no answer
    shed: int
    unsent: int
    processed: int | None
    dead_lettered: int
    queued: int | None  # still in the queue at the end
    lost: int | None  # confirmed, and proven to be gone
    duplicated: int | None  # times that a processed message was processed again
    out_of_order: int | None


def counts_of(curves: Curves) -> Counts:
    ledger, seen = curves.ledger, has_witness(curves)
    told_apart = not ledger.anonymous and (seen or bool(ledger.processed))
    planned = sum(phase.messages for phase in curves.setup.phases)
    return Counts(
        planned=planned,
        confirmed=ledger.confirmed,
        rejected=ledger.rejected,
        unknown=ledger.unknown,
        shed=ledger.shed,
        unsent=planned - ledger.confirmed - ledger.rejected - ledger.unknown - ledger.shed,
        processed=ledger.processed if seen or told_apart else None,
        dead_lettered=sum((ledger.dead_lettered or {}).values()),
        queued=ledger.final_backlog,
        lost=_lost(curves),
        duplicated=ledger.duplicated if told_apart else None,
        out_of_order=ledger.out_of_order if told_apart and curves.setup.consumers.observed else None,
    )


def has_witness(curves: Curves) -> bool:
    """Whether anything saw which of the confirmed messages were processed."""
    return curves.setup.fed and (curves.setup.consumers.observed or curves.ledger.witnessed)


def _lost(curves: Curves) -> int | None:
    """The fewest that can have been lost: every message that is still queued is taken to be one of ours."""
    ledger = curves.ledger
    if not curves.setup.fed:
        return None
    missing = None if ledger.final_backlog is None else max(0, ledger.unfinished - ledger.final_backlog)
    if not ledger.unfinished or (has_witness(curves) and missing is not None):
        return ledger.discarded + (missing or 0)
    if has_witness(curves):
        return ledger.discarded or None
    if missing is None or curves.dropped_in_all is None:
        return None
    # The broker's own count proves drops. What it says was finished, only a witness can vouch for.
    dead = sum((ledger.dead_lettered or {}).values())
    proven = min(missing, max(0, curves.dropped_in_all - dead - (curves.setup.initial_backlog or 0)))
    return proven if proven or not missing else None
