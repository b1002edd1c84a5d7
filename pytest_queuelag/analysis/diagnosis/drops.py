"""How consumers themselves dropped messages, where their traffic shows that."""

from ...recording.causes import ConsumerEventKind, Fact, FaultKind
from ...recording.entries import ConsumerEvent
from ..measures.curves import Curves
from ..measures.messages.account.ids import lost_ids
from ..measures.messages.account.wire import wire_counts
from .faults import windows_of


def seen_on_the_wire(curves: Curves, dropped: int) -> tuple[str, str] | None:
    """Returns a cause and a remedy, if what the consumers sent explains most of the dropped messages."""
    rejected, lost = wire_counts(curves).rejected, lost_ids(curves)
    if rejected > dropped / 2 and not curves.balance.dead_letters.total:
        if sum(program.last.rejected for program in curves.programs) < rejected / 2:  # which ends at the SIGTERM
            remedy = "On SIGTERM, cancel the subscription first, and then finish or requeue the messages in hand."
            return "consumers rejected them without requeueing while they shut down", remedy
        remedy = (
            "Reject for good only what can never succeed. Wait or requeue for the rest, such as at a rate limit or an "
            "outage, and give the queue a dead-letter queue."
        )
        return "consumers rejected them without requeueing", remedy
    facts = curves.balance.facts
    if lost and not lost - (facts[Fact.REDELIVERED] & facts[Fact.ACKNOWLEDGED]):
        remedy = "The redelivered flag does not mean that the work was done. Process such a message, idempotently."
        return "each was acknowledged after a redelivery, and never witnessed", remedy
    if curves.setup.loses_taken and dropped <= _cut_off(curves):
        remedy = "Any lost connection can do that. If no message may be lost, use a queue with acknowledgements."
        return "the broker removes a message as it sends it, and a connection was cut at that moment", remedy
    purges = [event for event in curves.history.all(ConsumerEvent) if event.kind == ConsumerEventKind.PURGED]
    if purges and curves.balance.by_the_broker != 0:
        return f"consumer {purges[0].consumer} sent {purges[0].detail}", "Remove that call, as from its start-up code."
    return None


def _cut_off(curves: Curves) -> int:
    """Returns how many connections the programs had at the cuts. Each loses at most the one message on its way."""
    cuts = windows_of(curves, [FaultKind.CONNECTIONS_CUT])
    return sum(program.at(cut.start).connections for cut in cuts for program in curves.programs)
