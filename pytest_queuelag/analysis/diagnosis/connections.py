"""Findings about consumers that lose their connection to the broker."""

from collections import Counter

from ...recording.causes import DROPS_BY_BROKER, ConsumerEventKind, EventKind, FaultKind, Remedy
from ...recording.entries import ConsumerEvent
from .. import wording as say
from ..evidence.load import FAILOVER
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.time.consumer_count import attached_before_and_after
from ..measures.time.standstill import longest_standstill, standstill_allowed
from ..windows import Window
from .consumer import POISON_ATTEMPTS, POISON_REMEDY
from .faults import LINGER, provoked, windows_of
from .finding import Finding
from .remedies import remedy_for

OWN_CLOSES = 3  # a consumer may have reasons of its own for closing a channel once or twice

_RECONNECT = "Reconnect and subscribe again after any connection error, and keep trying until the broker answers."
_CURES = {
    ConsumerEventKind.MISSED_HEARTBEATS: (
        "The handler keeps the client from sending heartbeats. Do the work on another thread, or raise the heartbeat "
        "timeout above the longest handling time."
    ),
    ConsumerEventKind.UNKNOWN_ACK: (
        "Acknowledge each message exactly once, on the channel that delivered it, and not at all with automatic "
        "acknowledgement."
    ),
    ConsumerEventKind.CANCELLED: (
        "The queue was deleted or lost its node, or the consumer timed out. Subscribe again after that."
    ),
    ConsumerEventKind.CLOSED_BY_BROKER: "Remove what the broker objects to; its log has more.",
    ConsumerEventKind.CLOSED_BY_CONSUMER: (
        "See the consumer's log for the error that makes it close. Catch that error in the handler, and keep one "
        "connection open."
    ),
}


def consumers_gone(curves: Curves) -> Finding | None:
    """Consumers that were at work before a fault did not come back after it."""
    if exited := exited_at_a_fault(curves):
        return exited
    end, allowed = curves.history.end, standstill_allowed(curves)
    for fault in episodes(curves, alarms=False):
        numbers: dict[str, float | str | None] = {"fault": fault.name, "seconds": end - fault.end}
        if end - fault.end <= allowed or any(e.at >= fault.start for e in curves.events(EventKind.SCALED)):
            continue
        since = f"in the {say.span(end - fault.end)} after {fault.name}"
        before, after = attached_before_and_after(curves, fault)
        # A new version may have fewer subscriptions, and the deploy has seen each of its copies attach.
        deployed = any(deploy.end >= fault.start for deploy in windows_of(curves, [FaultKind.DEPLOY]))
        if after < before and not deployed:
            who = "The consumer" if before == 1 else f"{before - after} of {before} consumers"
            cause = f"{who} did not attach again {since}."
            return Finding("consumers_gone", cause, _RECONNECT, {**numbers, "before": before, "after": after})
        still = longest_standstill(curves, Window(fault.start, end))
        requeued = sum(program.gain("requeued", Window(fault.end + LINGER, end)) for program in curves.programs)
        patience = allowed if requeued else 2 * allowed  # a silent consumer may be waiting to try again
        if before and still.start <= fault.end and still.end >= end - 1 and end - fault.end > patience:
            cause = f"The consumers finished nothing {since}{', and kept handing messages back' if requeued else ''}."
            remedy = "Give every call a timeout, and after an error open a new connection, to dependencies too."
            remedy += " Resume any partition that was paused for an error." if curves.setup.commits_offsets else ""
            return Finding("consumers_gone", cause, remedy, numbers)
    return None


def exited_at_a_fault(curves: Curves) -> Finding | None:
    for fault in episodes(curves, alarms=False):
        if any(fault.start <= e.at <= fault.end + FAILOVER for e in curves.events(EventKind.CONSUMER_EXITED)):
            remedy = "Catch the error that its log shows, connect again, and keep trying until that works."
            if fault in windows_of(curves, [FaultKind.CONSUMERS_KILLED]):
                remedy = (
                    "A new copy must cope with what a killed one leaves, such as a lock file, or a message that is "
                    "done and comes again."
                )
            cause = f"A consumer exited after the test injected the fault {fault.name!r}."
            return Finding("consumers_gone", cause, remedy, {"fault": fault.name})
    return None


def connection_drops(curves: Curves) -> Finding | None:
    """Consumers lose their connection or channel, with no fault to explain it, and their messages are requeued."""
    drops = [e for program in curves.programs for e in program.departures if not provoked(curves, e.at)]
    by_broker = [drop for drop in drops if drop.kind in DROPS_BY_BROKER]
    own = [drop for drop in drops if drop.kind == ConsumerEventKind.CLOSED_BY_CONSUMER]
    if not by_broker and len(own) < OWN_CLOSES:
        return None
    ((kind, _),) = Counter(drop.kind for drop in by_broker or own).most_common(1)
    first, count = next(drop for drop in drops if drop.kind == kind), len(by_broker or own)
    again = sum(program.last.redelivered for program in curves.programs)
    timed_out, numbers = kind == ConsumerEventKind.ACK_TIMEOUT, {}
    remedy = remedy_for(curves.setup, Remedy.ACK_TIMEOUT) if timed_out else _CURES[ConsumerEventKind(kind)]
    if timed_out and (prefetch := _prefetch_within_the_timeout(curves, first)):
        remedy, numbers = f"{remedy} A prefetch of {prefetch:,} takes half of it.", {"prefetch": prefetch}
    how_often = "once, at" if count == 1 else f"{count:,} times, first at"
    return Finding(
        "connection_drops",
        f"Consumers lost their subscription {how_often} {say.span(first.at)} ({first.detail})."
        + (f" The broker delivered {say.counted(again, 'message')} again." if again else ""),
        remedy,
        {"drops": count, "reason": first.detail, "redelivered": again, **numbers},
    )


def closed_by_a_poison_message(curves: Curves) -> Finding | None:
    """A consumer keeps closing its channel before it has finished anything, and so gets the same messages again."""
    for program in curves.programs:
        closes = [e.at for e in program.events(ConsumerEventKind.CLOSED_BY_CONSUMER) if not provoked(curves, e.at)]
        futile = [at for at in closes if program.at(at).acknowledged == program.last.acknowledged]
        if len(futile) >= POISON_ATTEMPTS and program.gain("redelivered", Window(futile[0], futile[-1])):
            cause = (
                f"From {say.span(futile[0])} on, consumer {program.number} closed its channel {len(futile):,} times "
                "without finishing a message, and each time got the same ones again."
            )
            remedy = f"Its log should show an error: catch that in the handler. {POISON_REMEDY}"
            return Finding("poison_loop", cause, remedy, {"consumer": program.number, "failures": len(futile)})
    return None


def consumer_blocked(curves: Curves) -> Finding | None:
    """A consumer publishes on the connection on which it consumes, and an alarm has blocked that."""
    for program in curves.programs:
        for blocked in program.events(ConsumerEventKind.BLOCKED):
            until = next(
                (e.at for e in program.events(ConsumerEventKind.UNBLOCKED) if e.at >= blocked.at), program.life.end
            )
            return Finding(
                "consumer_blocked",
                f"Consumer {program.number} publishes on the connection on which it consumes. The broker blocked that "
                f"connection for {say.span(until - blocked.at)} ({blocked.detail}), and so read no acknowledgement.",
                "Publish on a connection of its own. An alarm blocks that one too, so a handler goes on only if it "
                "leaves the publishing to something else, such as a thread that empties an outbox table.",
                {"consumer": program.number, "seconds": until - blocked.at, "reason": blocked.detail},
            )
    return None


def _prefetch_within_the_timeout(curves: Curves, drop: ConsumerEvent) -> int:
    """Half of what the consumer finished while the message timed out. 0 unless it held more than it finished."""
    (program,) = (program for program in curves.programs if program.number == drop.consumer)
    if drop.timeout is None:
        return 0
    waiting = Window(max(0.0, drop.at - drop.timeout), drop.at)
    held = max((traffic.held for traffic in program.traffic if traffic.at <= drop.at), default=0)
    finished = round(program.answers(waiting))
    return finished // 2 if held > finished else 0
