"""Whether an experiment went well enough to be judged. Each function names a flaw, or returns None."""

from collections.abc import Sequence

import numpy as np

from ...recording.entries import FaultSpan, Sent, Worked
from .. import wording as say
from ..measures.curves import Curves, Series
from ..windows import Window

LONGEST_STALL = 1.5  # seconds for which the generator may get no CPU
MOST_LATE = 0.02  # the share of messages that it may send late
MOST_CPU = 0.9  # the share of a core that the user's own producer may use
LONGEST_GAP = 2.5  # seconds between good samples, or five sample intervals if that is more
MOST_UNKNOWN = 0.05  # the share of the messages whose fate may be in doubt
FAILOVER = 10.0  # seconds after a fault in which a publisher may still give messages up
MOST_SLIP = 0.02  # the share of their time that simulated workers may lose


def broken_load(curves: Curves, window: Window) -> str | None:
    """The load, up to the end of the window, was not what the test asked for, through no fault of the broker."""
    for event in curves.events("generator_died", "workers_died"):
        if event.at <= window.end + curves.setup.sample_interval:
            first, *rest = event.detail.splitlines()
            return "\n".join([f"{first} at {say.span(event.at)}", *rest])
    if curves.history.end + curves.setup.sample_interval < window.end or curves.events("interrupted"):
        return f"the run was cut short at {say.span(curves.history.end)}"
    for fault in curves.history.all(FaultSpan):
        if fault.effect is None and fault.start <= window.end:
            return f"the fault {fault.kind} never took effect"
    reports = curves.column(Sent, "at")
    if not len(reports):
        return "the load generator never reported"
    reach = min(window.end, curves.setup.phases[-1].end)
    if reports[-1] < reach - LONGEST_STALL:
        return f"the load generator fell silent at {say.span(reports[-1])}"
    stalls = curves.column(Sent, "stall")
    stall = float(stalls[reports - stalls <= window.end].max(initial=0))
    if stall > LONGEST_STALL:
        return f"the load generator got no CPU for {say.span(stall)}"
    so_far = Window(0, window.end)
    # Its slowness would pass for the broker's, where each call takes the generator's CPU until it has its answer.
    calls = curves.setup.producer != "harness" or curves.history.all(Sent)[-1].requests
    if calls and curves.gain(Sent, "cpu", so_far) > MOST_CPU * window.end > 0:
        return "the load generator used a whole core, so it was the limit"
    late, due = curves.gain(Sent, "late", so_far), curves.gain(Sent, "due", so_far)
    if late > MOST_LATE * due:
        return (
            f"the load generator could not keep the pace: it sent {say.amount(late)} of "
            f"{say.counted(due, 'message')} late, although the broker had room"
        )
    return None


def gaps(times: Series, window: Window, end: float) -> list[Window]:
    """The stretches of a window between readings, longest first."""
    inside = times[(times >= window.start) & (times <= window.end)]
    edges = np.concatenate([[window.start], inside, [max(window.start, min(window.end, end))]])
    return [Window(float(edges[n]), float(edges[n + 1])) for n in np.argsort(-np.diff(edges))[:100]]


def allowed_gap(curves: Curves) -> float:
    return max(LONGEST_GAP, 5 * curves.setup.sample_interval)


def missing_samples(curves: Curves, window: Window, excused: Sequence[Window] = ()) -> str | None:
    times, _ = curves.known(curves.backlog, window)
    all_gaps = gaps(times, window, curves.history.end)
    gap = next((gap for gap in all_gaps if not any(map(gap.overlaps, excused))), Window(0, 0))
    if not len(times):
        flaw, gap = f"the sampler has no reading of the backlog{window.during}", window
    elif gap.duration > allowed_gap(curves):
        flaw = f"the sampler has no reading for {say.span(gap.duration)}, from {say.span(gap.start)} on"
    else:
        return None
    errors = [sample.error for sample in curves.samples if sample.error and gap.start <= sample.at <= gap.end]
    return f"{flaw} ({errors[-1]})" if errors else flaw


def uncounted_drops(curves: Curves) -> str | None:
    rules = curves.setup.limits.drop_rules
    if not rules or curves.drops_are_counted:
        return None
    return f"the queue can drop messages ({' and '.join(rules)}), and with no count of that, a drop looks like progress"


def untimed_drops(curves: Curves) -> str | None:
    """From outside, a broker that only counts its drops does not say when the consumers were at work."""
    if curves.setup.consumers.observed or curves.setup.partitions:
        return None
    dropped = curves.dropped_in_all
    if dropped and dropped > MOST_UNKNOWN * curves.ledger.confirmed:
        return f"{dropped:,} messages were dropped at times unknown, and from outside a drop looks like progress"
    return uncounted_drops(curves)


def vanished_load(curves: Curves, window: Window, excused: Sequence[Window]) -> str | None:
    """Much of the load may never have reached the queue. Around a fault, some is expected not to."""

    def vanished(start: float, end: float) -> float:
        return float(np.ptp(curves.vanished([start, end]))) if start < end else 0.0

    end = np.inf if window.end >= curves.setup.phases[-1].end else window.end
    count = vanished(window.start, end)
    count -= sum(vanished(max(window.start, fault.start), min(end, fault.end + FAILOVER)) for fault in excused)
    due = curves.gain(Sent, "due", window)
    if count <= max(1, MOST_UNKNOWN * due):
        return None
    why = "".join(f" ({event.detail})" for event in curves.events("unknown")[:1])
    return f"{round(count):,} of {round(due):,} publishes got no confirm{why}, and may not have arrived"


def still_delayed(curves: Curves, window: Window) -> str | None:
    """The consumers have had no chance at the load yet."""
    _, delayed = curves.known(np.where(np.isnan(curves.backlog), np.nan, curves.sampled("delayed")), window)
    most = 0 if window.end >= curves.history.end else curves.gain(Sent, "confirmed", window) / 2
    if len(delayed) and delayed[-2:].min() > most:  # a message can read as delayed in the moment of its arrival
        count = say.counted(delayed[-1], "message")
        return f"{count} were still delayed at {say.span(window.end)}; a longer run would tell"
    return None


def starved_workers(curves: Curves, window: Window) -> str | None:
    """Simulated workers were slower than the test asked for, so a failure may be this machine's."""
    so_far = Window(0, window.end)
    slip, busy = curves.gain(Worked, "slip", so_far), curves.gain(Worked, "busy", so_far)
    if slip > MOST_SLIP * busy > 0:
        return f"the simulated workers could not keep their pace: they lost {say.percent(slip / busy)} of their time"
    return None
