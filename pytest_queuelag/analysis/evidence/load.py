"""Whether the load was what the test asked for, and reached the queue. Each function gives a flaw or None."""

import numpy as np

from ...recording.causes import EventKind, FaultKind
from ...recording.entries import FaultSpan, Sent, Worked
from .. import wording as say
from ..measures.curves import Curves
from ..measures.messages.flow import episodes
from ..measures.messages.rates import finish_rate
from ..measures.timeline import Series
from ..windows import Window
from .flaw import Flaw, FlawKind
from .links import unused_link_fault
from .relay_failures import broken_relay
from .sources import ProgressSource

LONGEST_STALL = 1.5  # seconds for which the generator may get no CPU
MOST_LATE = 0.02  # the share of a window's messages that it may send late,
MOST_LATE_IN_A_PHASE = 0.1  # and of those of any one phase in it
MOST_CPU = 0.9  # the share of a core that the user's own producer may use
MOST_UNKNOWN = 0.05  # the share of the messages whose fate may be in doubt
FEWEST_CONFIRMED = 0.1  # the share of the load that must get into a queue that has room
PRODUCER_DELAY = 2.0  # seconds that the user's own producer may take to write what it has accepted
FAILOVER = 10.0  # seconds after a fault in which clients may still be finding their way back
MOST_SLIP = 0.02  # the share of their time that simulated workers may lose


def broken_load(curves: Curves, window: Window) -> Flaw | None:
    """The load, up to the end of the window, was not what the test asked for, through no fault of the broker."""
    if text := _broken_run(curves, window) or unused_link_fault(curves, window):
        return Flaw(FlawKind.BROKEN_RUN, text)
    text = _slow_generator(curves, window)
    return Flaw(FlawKind.SLOW_GENERATOR, text) if text else None


def starved_workers(curves: Curves, window: Window) -> Flaw | None:
    """Simulated workers were slower than the test asked for, so a failure may be this machine's."""
    so_far = Window(0, window.end)
    slip, busy = curves.gain(Worked, "slip", so_far), curves.gain(Worked, "busy", so_far)
    if not slip > MOST_SLIP * busy > 0:
        return None
    text = f"the simulated workers could not keep their pace: they lost {say.percent(slip / busy)} of their time"
    return Flaw(FlawKind.SLOW_WORKERS, text)


def nothing_confirmed(curves: Curves, window: Window) -> Flaw | None:
    due = curves.gain(Sent, "due", window)
    if due < 1 or curves.gain(Sent, "confirmed", Window(window.start, window.end + 1)) >= 1:
        return None
    return Flaw(FlawKind.NOTHING_CONFIRMED, "\n".join([f"0 of {say.amount(due)} confirmed", *_first_problems(curves)]))


def mostly_refused(curves: Curves, window: Window) -> Flaw | None:
    """Nearly all the load was turned away from a queue that had room, so the consumers were hardly tried."""
    so_far = Window(0, window.end)
    due, confirmed = curves.gain(Sent, "due", so_far), curves.gain(Sent, "confirmed", so_far)
    if curves.gain(Sent, "rejected", so_far) <= (1 - FEWEST_CONFIRMED) * due or episodes(curves):
        return None
    if (curves.known(curves.depth, window.later_half)[1] > 0).sum() > curves.within(window.later_half).sum() / 2:
        return None
    text = f"only {say.amount(confirmed)} of {say.counted(due, 'message')} were confirmed, although the queue had room"
    return Flaw(FlawKind.LOAD_MISSING, ". ".join([text, *_first_problems(curves)]))


def vanished_load(curves: Curves, window: Window) -> Flaw | None:
    """Much of the load may never have reached the queue. Around a fault, some is expected not to."""

    def vanished(start: float, end: float) -> float:
        return float(np.ptp(curves.vanished([start, end]))) if start < end else 0.0

    end = np.inf if window.end >= curves.setup.phases[-1].end else window.end
    count = vanished(window.start, end)
    count -= sum(vanished(max(window.start, fault.start), min(end, fault.end + FAILOVER)) for fault in episodes(curves))
    due = curves.gain(Sent, "due", window)
    if count <= max(1, MOST_UNKNOWN * due):
        return None
    first = curves.first_event(EventKind.UNKNOWN)
    why = f" ({first.detail})" if first else ""
    text = f"{round(count):,} of {round(due):,} publishes got no confirm{why}, and may not have arrived"
    return Flaw(FlawKind.LOAD_MISSING, text)


def unrouted_load(curves: Curves, _: Window) -> Flaw | None:
    """The broker confirmed messages that none of the run's queues got, so they are in no account."""
    if not (count := curves.ledger.unrouted):
        return None
    text = f"{say.counted(count, 'confirmed message')} reached none of the run's queues"
    return Flaw(FlawKind.LOAD_MISSING, f"{text}; bind a queue for them, or list the one that gets them in consumers=")


def nothing_arrived(curves: Curves, window: Window) -> Flaw | None:
    """An empty queue proves nothing about lag if no message got into it."""
    so_far = Window(0, window.end)
    if curves.known(curves.depth, so_far)[1].any():
        return None
    if not curves.gain(Sent, "due", so_far):
        text = ". ".join(["no message was sent, and none was in the queue", *_first_problems(curves)])
        return Flaw(FlawKind.LOAD_MISSING, text)
    written = [sample.written for sample in curves.samples if sample.written is not None]
    tally = curves.ledger.tally
    if any(written) or curves.ledger.processed or (tally and tally.finished):
        return None
    if curves.evidence.arrivals_known:
        unseen = curves.setup.producer != "harness" and bool(written)
    else:
        unseen = not finish_rate(curves, Window(0, curves.history.end))
    return (
        Flaw(FlawKind.LOAD_MISSING, "no message was seen to reach this queue; is its name right?") if unseen else None
    )


def accepted_and_not_written(curves: Curves, window: Window) -> Flaw | None:
    """The user's own producer said yes to more messages than the broker got."""
    if curves.setup.producer == "harness" or not curves.evidence.arrivals_known or curves.by_witness:
        return None
    times, arrived = _arrivals_shown(curves)
    if not len(times):
        return None
    until = min(window.end, curves.setup.phases[-1].end, times[-1] - PRODUCER_DELAY)
    confirmed = curves.total(Sent, "confirmed", until) - sum(p.messages for p in curves.setup.phases if not p.end)
    written = float(np.interp(until + PRODUCER_DELAY, times, arrived))
    if written >= (1 - MOST_UNKNOWN) * confirmed - 1:
        return None
    text = f"the producer accepted {confirmed:,.0f} messages, and only {written:,.0f} reached the queue"
    return Flaw(FlawKind.LOAD_MISSING, f"{text}; does it write each one, and to this queue?")


def arrivals_uncounted(curves: Curves, _: Window) -> Flaw | None:
    """A rate that is derived from the queue's length is only as true as the producer's word."""
    counted = curves.progress not in (ProgressSource.DELIVERIES, ProgressSource.DEPTH)
    if curves.setup.producer == "harness" or counted or len(_arrivals_shown(curves)[0]):
        return None
    text = "this broker does not count what your producer wrote or your consumers took; give the run witness="
    return Flaw(FlawKind.WEAK_EVIDENCE, text)


def still_delayed(curves: Curves, window: Window) -> Flaw | None:
    """The consumers have had no chance at the load yet."""
    _, delayed = curves.known(np.where(np.isnan(curves.depth), np.nan, curves.sampled("delayed")), window)
    most = 0 if window.end >= curves.history.end else curves.gain(Sent, "confirmed", window) / 2
    if not len(delayed) or delayed[-2:].min() <= most:  # a message can read as delayed in the moment of its arrival
        return None
    text = (
        f"{say.counted(delayed[-1], 'message')} were still delayed at {say.span(window.end)}; a longer run would tell"
    )
    return Flaw(FlawKind.LOAD_MISSING, text)


def _broken_run(curves: Curves, window: Window) -> str | None:
    if text := broken_relay(curves):
        return text
    for event in curves.events(EventKind.GENERATOR_DIED, EventKind.WORKERS_DIED, EventKind.SERVICE_EXITED):
        if event.at <= window.end + curves.setup.sample_interval:
            first, *rest = event.detail.splitlines()
            return "\n".join([f"{first} at {say.span(event.at)}", *rest])
    if curves.history.end + curves.setup.sample_interval < window.end or curves.events(EventKind.INTERRUPTED):
        return f"the run was cut short at {say.span(curves.history.end)}"
    if (change := curves.first_event(EventKind.REROUTED)) and change.at <= window.end:
        return (
            f"a binding changed at about {say.span(change.at)}: {change.detail}, so the run does not know what that "
            "queue got; make the bindings before the run, or let the service make them at its start, with declare=False"
        )
    for fault in curves.history.all(FaultSpan):
        if fault.effect is None and fault.start <= window.end:
            unused = fault.kind in (FaultKind.DEPENDENCY_DELAYED, FaultKind.DEPENDENCY_DOWN)
            why = ": nothing used the proxy meanwhile; give the consumer the proxy's host and port" if unused else ""
            return f"the fault {fault.kind} never took effect{why}"
    return None


def _slow_generator(curves: Curves, window: Window) -> str | None:
    reports = curves.column(Sent, "at")
    if not len(reports):
        return "the load generator never reported"
    if reports[-1] < min(window.end, curves.setup.phases[-1].end) - LONGEST_STALL:
        return f"the load generator fell silent at {say.span(reports[-1])}"
    stalls = curves.column(Sent, "stall")
    if (stall := float(stalls[reports - stalls <= window.end].max(initial=0))) > LONGEST_STALL:
        return f"the load generator got no CPU for {say.span(stall)}"
    # Its slowness would pass for the broker's, where each call takes the generator's CPU until it has its answer.
    calls = curves.setup.producer != "harness" or curves.history.all(Sent)[-1].requests
    phases = [
        Window(p.start, p.end, p.name) for p in curves.setup.phases if window.start <= p.start < p.end <= window.end
    ]
    parts = [(Window(0, window.end), MOST_LATE), (window, MOST_LATE), *((p, MOST_LATE_IN_A_PHASE) for p in phases)]
    for part, most_late in parts:
        if calls and part.duration >= 1 and curves.gain(Sent, "cpu", part) > MOST_CPU * part.duration:
            return f"the load generator used a whole core{part.during}, so it was the limit"
        late, due = curves.gain(Sent, "late", part), curves.gain(Sent, "due", part)
        if late > most_late * due > 0:
            return (
                f"the load generator could not keep the pace{part.during}: it sent {say.amount(late)} of "
                f"{say.counted(due, 'message')} late, although the broker had room"
            )
    return None


def _arrivals_shown(curves: Curves) -> tuple[Series, Series]:
    """The times and the counts of what was added since the first reading, where the broker shows that."""
    times, ends, _ = curves.partition_offsets
    return (
        (times, ends.sum(axis=1) - ends[0].sum())
        if len(times)
        else curves.known(curves.sampled("arrived"), Window(0, np.inf))
    )


def _first_problems(curves: Curves) -> list[str]:
    labels = {EventKind.PUBLISH_RAISED: "The producer raised", EventKind.REFUSED: "The first refusal:"}
    return [f"{label} {event.detail}" for kind, label in labels.items() if (event := curves.first_event(kind))]
