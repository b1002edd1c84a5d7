"""The causes of failed checks on duplicates, errors and order, for a run in which no finding names one."""

import numpy as np

from ...recording.causes import EventKind
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.time.calls import span_errors
from ..measures.time.slots import slots_at
from ..windows import Window
from .finding import Finding
from .jobs import failed_attempts

_MEND = "Mend that error, or expect it with may_fail=."


def messages_repeated(curves: Curves) -> Finding | None:
    """Some messages were processed twice: after the broker had delivered them again, or by the handler itself."""
    if not (count := curves.ledger.duplicated):
        return None
    cause, numbers = (
        f"{say.counted(count, 'message')} {'was' if count == 1 else 'were'} processed again",
        {"duplicated": count},
    )
    if every := curves.setup.duplicates_every:
        cause = f"The test sent one message in {every:,} twice, and the witness shows {count:,} with a second result."
        remedy = (
            "Producers and brokers repeat messages after a lost answer. Make the handler idempotent, such as with a "
            "unique key on its result."
        )
        return Finding("not_idempotent", cause, remedy, numbers)
    again = [_delivered_again(stage) for stage in curves.covered]
    if None not in again and not any(again):
        remedy = "Look for a retry inside the handler after its result was written, or for a producer that sends twice."
        return Finding("messages_repeated", f"{cause}, although the broker delivered each once.", remedy, numbers)
    if any(again):
        cause += f", and the broker delivered {sum(filter(None, again)):,} a second time"
    if faults := episodes(curves):
        cause += f". What a consumer has not acknowledged at {faults[0].name} goes to the next one"
    remedy = "Brokers deliver at least once. Make the handler idempotent, such as with a unique key on its result."
    if not faults and not curves.events(EventKind.SCALED, EventKind.CONSUMER_EXITED):
        remedy = (
            "No fault of the test explains that. Look for a retry inside the handler, or for a timeout after which a "
            "message in work is handed out again, such as a visibility timeout or a claim's idle time."
        )
    return Finding("messages_repeated", f"{cause}.", remedy, numbers)


def _delivered_again(curves: Curves) -> int | None:
    slots = [slot.repeated for slot in slots_at(curves, np.inf)]
    seen = [sum(slots)] if slots and curves.evidence.deliveries else []
    if curves.evidence.deliveries:
        seen.append(sum(program.last.redelivered for program in curves.programs))
    if curves.ledger.tally and curves.ledger.tally.redelivered:
        seen.append(curves.ledger.tally.redelivered)
    return max(seen, default=sum(slots) or None)


def attempts_failing(curves: Curves) -> Finding | None:
    """Attempts to process or to publish a message failed."""
    if jobs := failed_attempts(curves):
        return jobs
    for kinds, who in (
        ([EventKind.ATTEMPT_FAILED], "handler"),
        ([EventKind.PUBLISH_RAISED, EventKind.REFUSED], "publish"),
    ):
        if events := curves.events(*kinds):
            cause = f"The first {who} that failed did so at {say.span(events[0].at)}: {events[0].detail.rstrip('.')}."
            return Finding("attempts_failing", cause, _MEND)
    handed_back = round(
        sum(p.gain(total, Window(0, np.inf)) for p in curves.programs for total in ("requeued", "rejected"))
    )
    if not handed_back:
        return Finding("attempts_failing", "Handlers failed.", _MEND) if span_errors(curves) else None
    cause = f"The consumers rejected or handed back {say.counted(handed_back, 'message')}."
    return Finding("attempts_failing", cause, "Their log should show the error. Mend it, or expect it with may_fail=.")


def out_of_order(curves: Curves) -> Finding | None:
    """Messages of one key were finished in another order than they were sent."""
    if not (count := curves.ledger.out_of_order):
        return None
    consumers = round(np.nan_to_num(curves.sampled("consumers")).max(initial=0))
    reason = "A consumer works on several messages at once"
    if curves.ledger.failing or _delivered_again(curves):
        reason = "Some were delivered again after later ones"
    elif len(curves.ledger.priorities) > 1:
        reason = "They have different priorities"
    elif consumers > 1:
        reason = f"{consumers:,} consumers share the queue"
    remedy = "Give each key to one consumer, which finishes a message before it takes the next of that key."
    return Finding("out_of_order", f"{say.counted(count, 'message')} came out of order. {reason}.", remedy)
