"""Explains why a lag check failed, and what would fix it."""

from dataclasses import replace

import numpy as np

from ...recording.entries import Sent
from .. import wording as say
from ..measures.curves import Curves
from ..measures.drain import forecast
from ..measures.pace import BUSY, pace_in
from ..windows import Window
from .rules import better_explanations


def why(curves: Curves, window: Window) -> str:
    """The cause of the lag in a window, from what arrived and what was finished there."""
    _, attached = curves.known(curves.sampled("consumers"), window)
    if len(attached) and not attached.any():
        return "No consumer is attached, so nothing takes the messages. Start one, or check that it uses this queue."
    refused, held = curves.gain(Sent, "rejected", window), curves.gain(Sent, "held", window)
    if refused:
        return f"The broker refused {say.counted(refused, 'message')}, which count as waiting."
    if shed := curves.gain(Sent, "shed", window):
        return f"The producer shed {say.counted(shed, 'message')}, which count as waiting."
    if elsewhere := _outside_the_queue(curves, window):
        return elsewhere
    if curves.by_witness and (unacknowledged := _done_and_unacknowledged(curves, window)):
        return f"The witness has seen {unacknowledged:,} of them. The consumer processes them, and never acknowledges."
    if held > 0.2 * window.duration:
        return f"The broker held publishers back for {say.span(held)}, and what they owe counts as waiting."
    if (pace := pace_in(curves, window)) is None:
        return ""
    rates = f"{say.rate(pace.arrival)} arrive and " if pace.arrival >= 0.005 else ""
    rates += f"{say.counted(pace.count, pace.noun) if pace.count else 'consumers'} "
    rates += f"finish{'es' if pace.count == 1 else ''} {say.rate(pace.finish)}"
    if pace.busy is not None:
        all_busy = pace.busy >= BUSY and pace.serving == pace.count
        share = say.percent(pace.busy * pace.serving / pace.count)
        rates += ", all busy" if all_busy else f", busy {share} of the time"
    _, waiting = curves.known(curves.waiting, window)
    clears = forecast(waiting[-1] if len(waiting) else 0, pace.arrival, pace.finish)
    if clears is not None:
        return f"{rates}." + (f" At that pace the rest clears in {say.span(clears)}." if clears >= 1 else "")
    if pace.needed is None or better_explanations(curves):
        return f"{rates}. Waiting will not clear it."
    return f"{rates}. Waiting will not clear it; {pace.remedy} would."


def to_clear_in_time(curves: Curves, window: Window, excess: float, budget: float) -> str:
    """What it would have taken to work off a backlog within its budget."""
    pace = pace_in(curves, window)
    if pace is None or pace.finish <= pace.arrival or better_explanations(curves) or _outside_the_queue(curves, window):
        return ""
    wanted = replace(pace, arrival=pace.arrival + excess / budget)
    return f"To clear it in time takes {say.rate(wanted.arrival)}: {wanted.remedy}." if wanted.needed else ""


def why_it_rose(curves: Curves, window: Window) -> str:
    """The cause of the climb to the highest backlog in a window."""
    times, waiting = curves.known(curves.waiting, window)
    if len(times) < 2:
        return ""
    top = int(np.argmax(waiting))
    if not top:
        return f"The backlog was already {say.amount(waiting[0])} at {say.span(times[0])}. {why(curves, window)}"
    low = waiting[: top + 1].min()
    foot = np.flatnonzero(waiting[:top] <= low + 0.1 * (waiting[top] - low))[-1]
    climb = Window(float(times[foot]), float(times[top]))
    return f"From {climb.start:.1f} s to {climb.end:.1f} s: {why(curves, climb)}"


def _done_and_unacknowledged(curves: Curves, window: Window) -> int:
    """The messages of the backlog that the witness has seen, if those are most of it."""
    _, backlog = curves.known(curves.backlog, window)
    _, done = curves.known(curves.backlog - (curves.accepted - curves.finished - curves.dropped), window)
    return round(done[-1]) if len(done) and done[-1] > max(10, backlog[-1] / 2) else 0


def _outside_the_queue(curves: Curves, window: Window) -> str:
    """Describes the waiting messages that are not in the queue, if they outnumber those that are."""
    reasons = {
        "retries": "failed, and count as waiting until their retry succeeds",
        "removed": "failed for good or were removed, and count as waiting",
        "delayed": "were held back by the queue's delay",
    }
    in_the_queue = curves.known(curves.backlog, window)[1].max(initial=0)
    counts = {field: curves.known(curves.sampled(field), window)[1].max(initial=0) for field in reasons}
    if not counts["removed"] and not curves.overflow_rules:
        reasons["removed"] = "left the queue without being processed, and count as waiting"
        counts["removed"] = round(curves.known(curves.dropped, window)[1].max(initial=0))
    return " ".join(
        f"{say.counted(count, 'message')} {reasons[field]}." for field, count in counts.items() if count > in_the_queue
    )
