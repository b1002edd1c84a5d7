"""Findings about consumers that lose their connection to the broker."""

from collections import Counter

from ...recording.causes import DROPS_BY_BROKER, EventKind, FaultKind
from ...recording.causes import ConsumerEventKind as Kind
from .. import wording as say
from ..evidence.load import FAILOVER
from ..measures.curves import Curves
from ..measures.flow import episodes
from ..measures.standstill import longest_standstill, standstill_allowed
from ..windows import Window
from .faults import provoked, windows_of
from .finding import Finding

OWN_CLOSES = 3  # a consumer may have reasons of its own for closing a channel once or twice

_RECONNECT = "Reconnect and subscribe again after any connection error, and keep trying until the broker answers."
_CURES = {
    Kind.MISSED_HEARTBEATS: "The handler keeps the client from sending heartbeats. Do the work on another thread, "
    "or raise the heartbeat timeout above the longest handling time.",
    Kind.ACK_TIMEOUT: "A message stayed unacknowledged for longer than consumer_timeout. Lower the prefetch, or raise "
    "that timeout above the time that a full prefetch takes.",
    Kind.UNKNOWN_ACK: "Acknowledge each message exactly once, on the channel that delivered it, and not at all with "
    "automatic acknowledgement.",
    Kind.CANCELLED: "The queue was deleted or lost its node, or the consumer timed out. Subscribe again after that.",
    Kind.CLOSED_BY_BROKER: "Remove what the broker objects to; its log has more.",
    Kind.CLOSED_BY_CONSUMER: "See the consumer's log for the error that makes it close. Catch that error in the "
    "handler, and keep one connection open.",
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
        before, after = _attached(curves, Window(fault.start - 1, fault.start)), _attached(curves, Window(end - 1, end))
        # A new version may have fewer subscriptions, and the deploy has seen each of its copies attach.
        deployed = any(deploy.end >= fault.start for deploy in windows_of(curves, [FaultKind.DEPLOY]))
        if after < before and not deployed:
            cause = f"{before - after} of {say.counted(before, 'consumer')} did not attach again {since}."
            return Finding("consumers_gone", cause, _RECONNECT, {**numbers, "before": before, "after": after})
        still = longest_standstill(curves, Window(fault.start, end))
        if before and still.start <= fault.end and still.end >= end - 1 and end - fault.end > 2 * allowed:
            remedy = "Give every call a timeout, and after an error open a new connection, to dependencies too."
            return Finding("consumers_gone", f"The consumers finished nothing {since}.", remedy, numbers)
    return None


def exited_at_a_fault(curves: Curves) -> Finding | None:
    for fault in episodes(curves, alarms=False):
        if any(fault.start <= e.at <= fault.end + FAILOVER for e in curves.events(EventKind.CONSUMER_EXITED)):
            remedy = "Catch the error in its log, connect again, and keep trying until that works."
            return Finding("consumers_gone", f"A consumer exited at {fault.name}.", remedy, {"fault": fault.name})
    return None


def connection_drops(curves: Curves) -> Finding | None:
    """Consumers lose their connection or channel, with no fault to explain it, and their messages are requeued."""
    drops = [e for program in curves.programs for e in program.departures if not provoked(curves, e.at)]
    by_broker = [drop for drop in drops if drop.kind in DROPS_BY_BROKER]
    own = [drop for drop in drops if drop.kind == Kind.CLOSED_BY_CONSUMER]
    if not by_broker and len(own) < OWN_CLOSES:
        return None
    ((kind, _),) = Counter(drop.kind for drop in by_broker or own).most_common(1)
    first, count = next(drop for drop in drops if drop.kind == kind), len(by_broker or own)
    again = sum(program.last.redelivered for program in curves.programs)
    return Finding(
        "connection_drops",
        f"Consumers lost their subscription {say.counted(count, 'time')}, first at {say.span(first.at)} "
        f"({first.detail})." + (f" The broker delivered {say.counted(again, 'message')} again." if again else ""),
        _CURES[Kind(kind)],
        {"drops": count, "reason": first.detail, "redelivered": again},
    )


def consumer_blocked(curves: Curves) -> Finding | None:
    """A consumer publishes on the connection on which it consumes, and an alarm has blocked that."""
    for program in curves.programs:
        for blocked in program.events(Kind.BLOCKED):
            until = next((e.at for e in program.events(Kind.UNBLOCKED) if e.at >= blocked.at), program.life.end)
            return Finding(
                "consumer_blocked",
                f"Consumer {program.number} publishes on the connection on which it consumes. The broker blocked that "
                f"connection for {say.span(until - blocked.at)} ({blocked.detail}), and so read no acknowledgement.",
                "Publish on a connection of its own, and do not wait for that publish before acknowledging.",
                {"consumer": program.number, "seconds": until - blocked.at, "reason": blocked.detail},
            )
    return None


def _attached(curves: Curves, window: Window) -> int:
    """The most consumers in a window. A program without a connection is left out, whatever the broker counts."""
    count = int(curves.known(curves.sampled("consumers"), window)[1].max(initial=0))
    running = [program for program in curves.programs if program.life.start <= window.start < program.life.end]
    if not running or not all(program.last.connects for program in running):
        return count
    connected = sum(bool(p.at(window.start).connections or p.gain("connects", window)) for p in running)
    return count if connected == len(running) else min(count, connected)
