"""Explains why a lag check failed, and what would fix it."""

from dataclasses import replace

import numpy as np

from ...recording.entries import Sent
from .. import wording as say
from ..evidence.own_producer import holder
from ..measures.curves import Curves
from ..measures.messages.drain import IN_FLIGHT, forecast
from ..measures.messages.flow import episodes
from ..measures.messages.rates import arrival_rate, offered
from ..measures.time.account import time_account
from ..measures.time.pace import BUSY, Pace, pace_in
from ..measures.time.standstill import awaits_commit, longest_standstill, usual_step
from ..windows import Window
from .advice import fully_at_work, more_consumers
from .faults import disturbance
from .links import why_it_came_late, why_it_waits
from .rules import cause_of
from .states import split_in_words


def why(curves: Curves, window: Window) -> str:
    """Explains the lag in a window: what arrived and what was finished, how the time was spent, and the cause."""
    cause = cause_of(curves)
    if elsewhere := why_it_waits(curves, window, cause) or _not_in_the_queue(curves, window):
        return elsewhere
    if (pace := pace_in(curves, window)) is None:
        return f"The cause is {cause.code}." if cause else ""
    text = f"{say.rate(pace.arrival)} arrive and " if pace.arrival >= 0.005 else ""
    text += f"{say.counted(pace.count, pace.noun) if pace.count else 'consumers'} "
    text += f"finish{'es' if pace.count == 1 else ''} {say.rate(pace.finish) if pace.finish else 'nothing'}"
    split, pause = time_account(curves).split(window), _pause(curves, window)
    text += ", all busy" if split.busy >= BUSY and not pause else ""
    if fault := disturbance(curves, window, busy=pace.busy is not None and not pace.idle):
        text += f", {'during' if fault.end >= window.start + window.duration / 2 else 'after'} {fault.name}"
    sentences = [f"{text[0].upper()}{text[1:]}."]
    if max(split.busy, split.unknown) < BUSY:
        sentences.append(f"Their time was {split_in_words(curves, window)}.")
    if cause:
        sentences.append(f"The cause is {cause.code}.")
    elif pause and not fault:
        sentences.append(f"Nothing was finished for {say.span(pause.duration)}, from {say.span(pause.start)} on.")
    elif not fault and fully_at_work(curves, window):
        sentences.append(_outlook(curves, window, pace))
    return " ".join(filter(None, sentences))


def to_clear_in_time(curves: Curves, window: Window, level: float, budget: float) -> str:
    """What it would have taken to bring the backlog down to `level` within the budget, from the window's start."""
    pace = pace_in(curves, window)
    if (
        pace is None
        or pace.finish <= pace.arrival
        or curves.setup.link
        or why_it_came_late(curves, window)
        or _not_in_the_queue(curves, window)
        or cause_of(curves)
        or disturbance(curves, window, busy=pace.busy is not None)
        or _pause(curves, window)
        or not fully_at_work(curves, window)
    ):
        return ""
    wanted = replace(pace, arrival=_rate_to_clear(curves, window.start, level, budget))
    more = more_consumers(curves, window, wanted)
    return f"To clear it in time takes {say.rate(wanted.arrival)}: {more}." if more else ""


def _outlook(curves: Curves, window: Window, pace: Pace) -> str:
    """Says when the backlog clears at this pace, or what it would take."""
    _, waiting = curves.known(curves.waiting, window)
    if (clears := forecast(waiting[-1] if len(waiting) else 0, pace.arrival, pace.finish)) is not None:
        return f"At that pace the rest clears in {say.span(clears)}." if clears >= 1 else ""
    if pace.unshared and pace.finish:
        return f"Waiting will not clear it, nor will more {pace.noun}s: {pace.unshared}."
    more = more_consumers(curves, window, pace)
    return f"Waiting will not clear it; {more} would." if more else ""


def _pause(curves: Curves, window: Window) -> Window | None:
    """A standstill that takes so much of a window that the pace there is no measure of what the consumers can do."""
    still = longest_standstill(curves, window)
    usual = max(2 * curves.setup.sample_interval, 2 * curves.reporting_delay, 3 * usual_step(curves))
    return still if still.duration > max(usual, window.duration / 4) and not awaits_commit(curves, still) else None


def _rate_to_clear(curves: Curves, since: float, level: float, budget: float) -> float:
    """Quicker consumers also keep the peak lower. So they must finish in time all that comes from any moment on.

    They could not have worked during a fault, and the backlog that the last one left is taken as it was.
    """
    deadline, start = since + budget, max((e.end for e in episodes(curves) if e.end <= since), default=0.0)
    _, waiting = curves.known(curves.waiting, Window(start, np.inf))
    edges = [phase.start for phase in curves.setup.phases if start < phase.start < since]
    moments = np.union1d(np.linspace(start, since, 200), edges)
    to_come = offered(curves, deadline) - offered(curves, moments)
    to_come[0] += waiting[0] if len(waiting) else 0
    level += IN_FLIGHT * arrival_rate(curves, Window(deadline, deadline + curves.setup.sample_interval))
    return float(((to_come - level) / (deadline - moments)).max())


def why_it_rose(curves: Curves, window: Window) -> str:
    """The cause of the climb to the highest backlog in a window."""
    if not curves.setup.link and (upstream := why_it_came_late(curves, window)):
        return upstream
    times, waiting = curves.known(curves.waiting, window)
    if len(times) < 2:
        return ""
    top = int(np.argmax(waiting))
    if times[top] - times[0] <= 2 * min(curves.setup.staleness, curves.setup.sample_interval) + 1e-9:
        return f"The backlog was already {say.amount(waiting[top])} at {say.span(times[top])}. {why(curves, window)}"
    low = waiting[: top + 1].min()
    foot = np.flatnonzero(waiting[:top] <= low + 0.1 * (waiting[top] - low))[-1]
    climb = Window(float(times[foot]), float(times[top]))
    return f"From {climb.start:.1f} s to {climb.end:.1f} s: {why(curves, climb)}"


def _not_in_the_queue(curves: Curves, window: Window) -> str:
    """Describes the waiting messages that never got into the queue, or are outside it and outnumber those in it."""
    who = holder(curves).capitalize()
    if refused := curves.refused.any() and curves.gain(Sent, "rejected", window):
        return f"{who} refused {say.counted(refused, 'message')}, which count as waiting."
    if shed := curves.gain(Sent, "shed", window):
        return f"The producer shed {say.counted(shed, 'message')}, which count as waiting."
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
    outside = [f"{say.counted(n, 'message')} {reasons[field]}." for field, n in counts.items() if n > in_the_queue]
    if not outside and (held := curves.gain(Sent, "held", window)) > 0.2 * window.duration:
        return f"{who} held publishers back for {say.span(held)}, and what they owe counts as waiting."
    return " ".join(outside)
