"""Findings about consumers that a deploy or a scale-down has stopped."""

import numpy as np

from ...recording.causes import DISCONNECTING, ConsumerEventKind, EventKind, FaultKind, Remedy
from ...recording.entries import ConsumerEvent, Event, Timings
from .. import wording as say
from ..measures.curves import Curves
from ..measures.latency.durations import due_in
from ..measures.timeline import Series
from ..windows import Window
from .faults import windows_of
from .finding import Finding
from .remedies import remedy_for

STRAY_SHARE = 0.1
SLACK = 1.0  # seconds by which messages may be finished out of order
SLOW_JOIN = 5.0  # seconds; a rebalance takes up to a heartbeat, usually 3 s, and a session lasts at least 6 s


def deploy_failed(curves: Curves) -> Finding | None:
    """A consumer that had not been asked to stop exited during a deploy, which ended there."""
    for deploy in windows_of(curves, [FaultKind.DEPLOY]):
        for event in curves.events(EventKind.CONSUMER_EXITED):
            if deploy.start <= event.at <= deploy.end:
                how = event.detail.partition("\n")[0]
                remedy = "See its log. The new version must start, and the others must go on while one is replaced."
                cause = f"The rollout stopped when {how} during {deploy.name}."
                return Finding("deploy_failed", cause, remedy, {"fault": deploy.name})
    return None


def lost_at_shutdown(curves: Curves) -> Finding | None:
    """The lost messages are those that were in the queue or with a consumer when one was stopped."""
    lost, stops = curves.balance.lost, _stops(curves)
    if not lost or not stops or curves.balance.fates.discarded:
        return None
    occasions = [occasion for _, occasion in stops]
    outages = windows_of(curves, set(DISCONNECTING) - {FaultKind.DEPLOY})
    if any(outage.overlaps(occasion) for outage in outages for occasion in occasions):
        return None
    if not (placed := min(lost, _sent_around(curves, occasions, lost) or _taken_around(curves, occasions, lost))):
        return None
    names = " and ".join(dict.fromkeys(str(occasion.name) for _, occasion in stops))
    return Finding(
        "lost_at_shutdown",
        f"{say.counted(placed, 'message')} went missing around {names}, when {stops[0][0].detail}.",
        "Acknowledge or commit a message only once its work is done. On SIGTERM, stop taking messages, "
        "and finish and flush those in hand before exiting.",
        {"lost": placed, "fault": names, "stopped": len(stops)},
    )


def killed_at_shutdown(curves: Curves) -> Finding | None:
    """A consumer did not end within its stop_timeout."""
    killed = [(event, occasion) for event, occasion in _stops(curves) if event.kind == EventKind.STOP_TIMED_OUT]
    if not killed:
        return None
    event, occasion = killed[0]
    others = f" So {'was 1 other' if len(killed) == 2 else f'were {len(killed) - 1} others'}." if killed[1:] else ""
    remedy = "Exit on SIGTERM once the messages in hand are done, and have any wrapper script exec the program."
    return Finding(
        "killed_at_shutdown",
        f"During {occasion.name}, {event.detail}.{others}",
        ("Look for a call that hangs." if curves.evidence.workers else remedy)
        + " If it needs longer, raise stop_timeout.",
        {"killed": len(killed), "fault": occasion.name},
    )


def group_not_left(curves: Curves) -> Finding | None:
    """A replaced consumer did not leave its group, and the next one had to wait for its session to time out."""
    may_have_left = (ConsumerEventKind.LEFT, ConsumerEventKind.MEMBERSHIP_UNREAD)
    left = {event.consumer for event in curves.history.all(ConsumerEvent) if event.kind in may_have_left}
    for deploy in windows_of(curves, [FaultKind.DEPLOY]):
        replaced = [program for program in curves.programs if deploy.start <= program.life.end <= deploy.end]
        added = [program for program in curves.programs if deploy.start <= program.life.start <= deploy.end]
        for old, new in zip(replaced, added, strict=False):
            asked, joined = new.events(ConsumerEventKind.REBALANCING), new.events(ConsumerEventKind.JOINED)
            if old.number in left or not asked or not joined or joined[0].at - old.life.end < SLOW_JOIN:
                continue
            if (waited := joined[0].at - asked[0].at) > SLOW_JOIN / 2:
                return Finding(
                    "group_not_left",
                    f"During {deploy.name}, consumer {old.number} ended without leaving its group, "
                    f"and its replacement waited {say.span(waited)} to join.",
                    remedy_for(curves.setup, Remedy.GROUP_NOT_LEFT),
                    {"seconds": waited, "consumer": old.number, "fault": deploy.name},
                )
    return None


def _stops(curves: Curves) -> list[tuple[Event, Window]]:
    """The end of each consumer that was asked to stop, with the deploy or the scale-down that asked."""
    deploys, found = windows_of(curves, [FaultKind.DEPLOY]), []
    scalings = [event.at for event in curves.events(EventKind.SCALED)]
    for event in curves.events(EventKind.CONSUMER_STOPPED, EventKind.STOP_TIMED_OUT):
        scale_down = Window(max((at for at in scalings if at <= event.at), default=event.at), event.at, "a scale-down")
        found.append((event, next((d for d in deploys if d.start <= event.at <= d.end), scale_down)))
    return found


def _sent_around(curves: Curves, occasions: list[Window], lost: int) -> int:
    """How many messages that the witness never saw were sent around the occasions. 0 if others were lost too."""
    parts = [part for part in curves.history.all(Timings) if part.kind == "end_to_end"]
    *windows, last = _windows(curves, occasions, curves.accepted)

    def count(within: list[Window], *, unseen: bool) -> int:
        return sum(sum(p.counts) for p in parts if p.open == unseen and any(due_in(p, window) for window in within))

    everything, exposed, queued = [Window(0, np.inf)], [*windows, last], curves.balance.queued or 0
    strays, spared = (count(everything, unseen=unseen) - count(exposed, unseen=unseen) for unseen in (True, False))
    placed = count(windows, unseen=True) - queued
    return max(0, placed) if _stands_out(curves, lost, strays, spared) else 0


def _taken_around(curves: Curves, occasions: list[Window], lost: int) -> int:
    """The same by when the lost messages left the queue, which also places those of a preload."""
    *windows, last = (curves.within(w)[1:] for w in _windows(curves, occasions, curves.accepted - curves.depth))
    around, dropped = np.any(windows, axis=0), np.diff(curves.dropped)
    strays, spared = lost - np.nansum(dropped[around | last]), np.nansum(np.diff(curves.finished)[~(around | last)])
    return round(np.nansum(dropped[around])) if _stands_out(curves, lost, strays, spared) else 0


def _stands_out(curves: Curves, lost: int, strays: float, spared: float) -> bool:
    """Whether few messages were lost away from any shutdown, although a good part was processed then.

    Without such a part, a consumer that loses messages all the time would look the same.
    """
    return strays <= STRAY_SHARE * lost and spared > STRAY_SHARE * curves.ledger.processed


def _windows(curves: Curves, occasions: list[Window], count: Series) -> list[Window]:
    """A window for each occasion, and a last one for the end of the run, which stops the consumers too."""
    return [_widened(curves, w, count) for w in (*occasions, Window(curves.history.end, curves.history.end))]


def _widened(curves: Curves, occasion: Window, count: Series) -> Window:
    """The occasion, from when `count` reached the oldest message that a consumer may still have had at its start."""
    before = Window(0, occasion.start)
    _, finished = curves.known(curves.finished, before)
    _, in_hand = curves.known(curves.accepted - curves.depth - curves.finished, before)
    oldest = finished.max(initial=0) - 2 * in_hand.max(initial=0)  # some consumers hold more than their share
    start = curves.times[count > oldest].min(initial=occasion.start)
    return Window(float(start) - SLACK, occasion.end + SLACK / 2)
