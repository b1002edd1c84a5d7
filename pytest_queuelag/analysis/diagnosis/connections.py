"""Findings about consumers that lose their connection to the broker, or their place in a group."""

from collections import Counter

import numpy as np

from ...recording.causes import DROPS_BY_BROKER, EventKind
from ...recording.causes import ConsumerEventKind as Kind
from .. import wording as say
from ..evidence.load import FAILOVER
from ..measures.curves import Curves
from ..measures.flow import episodes
from ..measures.standstill import longest_standstill, standstill_allowed
from ..measures.timeline import runs
from ..windows import Window
from .faults import outside_faults, provoked
from .finding import Finding

OWN_CLOSES = 3  # a consumer may have reasons of its own for closing a channel once or twice
EVICTIONS, REBALANCES = 2, 3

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
        if after < before:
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


def rebalance_loop(curves: Curves) -> Finding | None:
    """Members keep dropping out of their group, so that their commits fail and their work is done again."""
    departures = [event for program in curves.programs for event in program.departures]
    out = [e for e in departures if e.kind in (Kind.LEFT, Kind.EVICTED) and not provoked(curves, e.at)]
    slow_poll = "Take fewer records in a poll, or raise max.poll.interval.ms above the time that one batch takes."
    if len(out) >= EVICTIONS:
        failed = sum(len(program.events(Kind.COMMIT_FAILED)) for program in curves.programs)
        reason = next((f" ({event.detail})" for event in out if event.detail), "")
        commits = f" {say.counted(failed, 'commit')} failed." if failed else ""
        if sum(event.kind == Kind.EVICTED for event in out) > len(out) / 2:
            cause = f"The broker evicted a member from the group {len(out)} times{reason}"
            remedy = f"Keep heartbeats going while a handler works, or raise session.timeout.ms. {slow_poll}"
        else:
            cause = f"A member left the group {len(out)} times{reason}, as a client does when it is not polled in time"
            remedy = f"{slow_poll} If the program closes its consumer after an error, keep it open."
        cause += f". Each time the group rebalanced, and what was not committed was read again.{commits}"
        return Finding("rebalance_loop", cause, remedy, {"evictions": len(out), "failed_commits": failed})
    if not curves.setup.partitions or any(program.last.fetched for program in curves.programs):
        return None
    unsettled = np.isnan(curves.sampled("consumers")) & ~np.isnan(curves.depth)
    spells = [spell for spell in runs(curves.times, unsettled[:-1]) if outside_faults(curves, spell)]
    seconds = sum(spell.duration for spell in spells)
    if curves.events(EventKind.SCALED) or seconds < (0.2 if len(spells) >= REBALANCES else 0.8) * curves.history.end:
        return None
    cause = f"The group rebalanced {say.counted(len(spells), 'time')}, for {say.span(seconds)} in all."
    return Finding("rebalance_loop", cause, slow_poll, {"seconds": seconds})


def _attached(curves: Curves, window: Window) -> int:
    """The most consumers in a window. A program without a connection is left out, whatever the broker counts."""
    count = int(curves.known(curves.sampled("consumers"), window)[1].max(initial=0))
    running = [program for program in curves.programs if program.life.start <= window.start < program.life.end]
    if not running or not all(program.last.connects for program in running):
        return count
    connected = sum(bool(p.at(window.start).connections or p.gain("connects", window)) for p in running)
    return count if connected == len(running) else min(count, connected)
