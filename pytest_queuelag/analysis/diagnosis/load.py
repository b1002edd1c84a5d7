"""Findings about how the load compares with what the consumers finish."""

import math

import numpy as np

from ...recording.entries import Sent, Timings, Worked
from .. import wording as say
from ..measures.curves import Curves
from ..measures.latency.durations import Durations
from ..measures.latency.time_lag import timed_by
from ..measures.messages.backlog import trend_of
from ..measures.messages.drain import forecast
from ..measures.messages.flow import blockages, episodes
from ..measures.messages.rates import arrival_rate, finish_rate
from ..measures.time.account import time_account
from ..measures.time.pace import MOSTLY_BUSY, at_work, growing_part, pace_in
from ..measures.time.profile import handlers_at_once
from ..windows import Window, faults, under_load
from .advice import ON_THE_CPU, can_work_on_more_at_once, copies_needed, more_consumers, share_a_limit
from .faults import DELAYS, disturbance, windows_of
from .finding import Finding
from .states import mostly_thrown_away
from .work import costly_dependency, where_it_works

BURST_SECONDS = 1.5  # a rise of less work than this is a hiccup
STARVED_SECONDS, STARVED_RATIO = 1.0, 10
LESS_SENT = 0.75
MANY_CALLS = 3  # to a dependency, for one message
SPARE = 1.2  # of the messages at once that would just keep up


def under_capacity(curves: Curves) -> Finding | None:
    """The backlog grows, because more arrives than consumers that never rest can finish."""
    window = under_load(curves.history)
    part = growing_part(curves, window)
    pace = pace_in(curves, part)
    if trend_of(curves, window).kind != "growing" or pace is None or not pace.serving or pace.idle:
        return None
    if not 0 < pace.finish <= pace.arrival or curves.gain(Sent, "held", part) > 0.2 * part.duration:
        return None
    if mostly_thrown_away(curves) or (
        not _works_through_a_delay(curves, part) and disturbance(curves, part, busy=pace.busy is not None)
    ):
        return None
    quicker = f"{say.percent(1 - pace.finish / pace.arrival)} less time for each message"
    how, numbers = _how_they_work(curves, part)
    if copies := copies_needed(curves, part, pace):
        numbers["copies"] = copies
    if (found := costly_dependency(curves, part)) and (found[0].calls_per_message or 0) >= MANY_CALLS:
        quicker += f", as with fewer and larger calls {'of' if found[0].traced else 'to'} {found[0].name}"
    if share_a_limit(curves, part):
        quicker += ". The handlers wait for each other, so more threads help only if that lock or pool allows more"
    has_room = numbers.get("cpu", 1) * pace.arrival / pace.finish < ON_THE_CPU
    if "at_once" in numbers and has_room and can_work_on_more_at_once(curves, part):
        at_once = math.ceil(SPARE * numbers["at_once"] * pace.arrival / pace.finish)
        quicker += f", or working on {at_once:,} messages at once, with a prefetch of at least that"
        numbers["at_once_needed"] = at_once
    return Finding(
        "under_capacity",
        f"One {pace.noun} finishes {say.rate(pace.finish / pace.serving)}, and {say.rate(pace.arrival)} arrive.{how}"
        + where_it_works(curves, part),
        f"That takes {more}, or {quicker}."
        if (more := more_consumers(curves, part, pace))
        else f"That takes {quicker}. More {pace.noun}s will not help: {pace.unshared}.",
        {"arrival": pace.arrival, "finish": pace.finish, "consumers": pace.count, "needed": pace.needed, **numbers},
    )


def _works_through_a_delay(curves: Curves, window: Window) -> bool:
    """Whether the only faults in a window are delays that lasted nearly all the load, and the consumers were busy."""
    load, delays = under_load(curves.history), windows_of(curves, DELAYS)
    only_delays = len(delays) == len(faults(curves.history))
    throughout = any(delay.duration >= MOSTLY_BUSY * load.duration for delay in delays)
    return only_delays and throughout and time_account(curves).split(window).busy >= MOSTLY_BUSY


def _how_they_work(curves: Curves, window: Window) -> tuple[str, dict[str, float]]:
    """Whether a program computes or waits, and on how many messages at once."""
    shares = [program.cpu_wanted(window) for program in curves.programs if program.lived_through(window)]
    if not (known := [share for share in shares if share is not None]):
        return "", {}
    numbers = {"cpu": max(known)}
    busy = [program for program in at_work(curves, window) if program.gain("busy", window)]
    state = busy[0].at(window.end) if busy else None
    consumers = max(1, state.subscriptions) if state else 1  # in one copy
    who, each_one = (f"A program with {consumers} of them", "Each") if consumers > 1 else ("It", "It")
    text = f" {who} computes, and needs {say.percent(max(known))} of a core"
    if max(known) < ON_THE_CPU:
        text = f" {who} uses {say.percent(max(known))} of a core, and waits for the rest of its time"
    if busy:
        at_once = max(1, round(sum(p.gain("work", window) for p in busy) / sum(p.gain("busy", window) for p in busy)))
        at_once = (
            max(1, round((handlers_at_once(curves, window) or 0) / len(busy))) if curves.activity.entries else at_once
        )
        at_its_limit = consumers < busy[0].last.prefetch <= 1.1 * at_once
        at_once = max(1, round(at_once / consumers))
        text += f". {each_one} works on "
        text += "one message at a time" if at_once == 1 else f"about {at_once} messages at once"
        text += ", which is all that its prefetch allows" if at_its_limit else ""
        numbers["at_once"] = at_once
    elif len(copies := [p for p in curves.programs if p.lived_through(window)]) and not curves.setup.commits_offsets:
        split, rate = time_account(curves).split(window), finish_rate(curves, window)
        if rate and (each := round(split.slots * split.busy / len(copies))) > 1:
            text += f". It works on about {each} messages at once, for {say.span(split.slots * split.busy / rate)} each"
    return f"{text}.", numbers


def transient_burst(curves: Curves) -> Finding | None:
    """The backlog rose while the load was high, and fell unaided once the load did."""
    times, backlog = curves.known(curves.backlog, Window(0, curves.setup.phases[-1].end))
    if len(times) < 5:
        return None
    top = int(np.argmax(backlog))
    rise = backlog[top] - backlog[: top + 1].min()
    if not top or not rise or times[-1] - times[top] < 1:
        return None
    foot = np.flatnonzero(backlog[:top] <= backlog[top] - 0.9 * rise)[-1]
    cleared = np.flatnonzero(backlog[top:] <= backlog[top] - 0.9 * rise)
    climb, fall = Window(times[foot], times[top]), Window(times[top], times[top + cleared[0] if len(cleared) else -1])
    up, down = pace_in(curves, climb), pace_in(curves, fall)
    if up is None or down is None or rise < max(20, (BURST_SECONDS + 2 * curves.commit_interval) * down.finish):
        return None
    explained = any(climb.overlaps(episode) for episode in episodes(curves)) or down.count > up.count
    if explained or up.arrival < 1.2 * down.arrival or down.finish < 1.05 * down.arrival or not down.finish:
        return None
    in_all = forecast(rise, down.arrival, down.finish) or 0.0
    left = 0.0 if len(cleared) else forecast(backlog[-1], down.arrival, down.finish) or 0.0
    rest = f"The rest would take another {say.span(left)}." if left else "It has cleared."
    return Finding(
        "transient_burst",
        f"{say.rate(up.arrival)} took the backlog to {round(backlog[top]):,} at {say.span(times[top])}. "
        f"It then fell by {say.rate(down.finish - down.arrival)}, which clears it in {say.span(in_all)}. " + rest,
        "If that is too long, add consumers. Otherwise nothing needs fixing.",
        {"peak": backlog[top], "drain_seconds": in_all, "forecast_seconds": left},
    )


def priority_starvation(curves: Curves) -> Finding | None:
    """Messages of low priority wait, while those of high priority flow."""
    kind = timed_by(curves)
    parts = [part for part in curves.history.all(Timings) if part.kind == kind]
    levels = sorted({part.priority or 0 for part in parts})
    if len(levels) < 2:
        return None
    slow = Durations(part for part in parts if (part.priority or 0) == levels[0]).percentile(90) or 0
    quick = Durations(part for part in parts if (part.priority or 0) == levels[-1]).percentile(90) or 0
    if slow < max(STARVED_SECONDS, STARVED_RATIO * quick):
        return None
    return Finding(
        "priority_starvation",
        f"At p90, priority {levels[0]} waits {say.span(slow)}, and priority {levels[-1]} waits {say.span(quick)}.",
        "Give low priority a queue and consumers of its own, or add capacity.",
        {"low_priority": levels[0], "low_p90": slow, "high_p90": quick},
    )


def producer_slowdown(curves: Curves) -> Finding | None:
    """Throughput fell by half or more, with no lag and no errors: less was sent."""
    window = under_load(curves.history)
    first, last = Window(0, window.end / 3), Window(window.end * 2 / 3, window.end)
    before, after = finish_rate(curves, first), finish_rate(curves, last)
    _, waiting = curves.known(curves.waiting, window)
    if before is None or after is None or not len(waiting) or first.duration < max(1, 2 * curves.commit_interval):
        return None
    errors = curves.gain(Worked, "failed", window) + curves.refused[-1] + curves.gain(Sent, "unknown", window)
    errors += float(curves.producer_errors(window.end))
    lagged = waiting.max() > (1 + curves.commit_interval) * before
    if arrival_rate(curves, last) > LESS_SENT * arrival_rate(curves, first):  # as with a preload, or with drops
        return None
    if after > before / 2 or before * first.duration < 30 or lagged or errors or blockages(curves):
        return None
    return Finding(
        "producer_slowdown",
        f"Throughput fell from {say.rate(before)} to {say.rate(after)}, with no lag and no errors.",
        "The consumers are fine: less was sent. Look at the producer.",
        {"before": before, "after": after},
    )
