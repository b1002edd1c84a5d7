"""Checks on the backlog: its trend, its size and how fast it drains."""

import numpy as np

from ... import arguments
from ...arguments import Duration
from ...recording.entries import Budget, Sent, Worked
from .. import wording as say
from ..diagnosis.causes import to_clear_in_time, why, why_it_rose
from ..evidence import flaws as evidence
from ..evidence import old_counts
from ..measures.backlog import trend_of
from ..measures.curves import Curves
from ..measures.drain import Drain, drain_of
from ..measures.flow import episodes
from ..measures.pace import growing_part
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import Stretch, Window, name_of, named, under_load, whole_run
from .judging import consumers_fault, let_nothing_in, windowed


def lag_bounded(*, during: Stretch | None = None) -> Check:
    """The backlog does not keep growing while the load runs. Its size does not matter."""
    question = "whether lag is bounded"

    def judge(curves: Curves, window: Window) -> Verdict:
        # A fault may silence the broker for a while. The trend says whether enough is left to judge.
        if flaw := evidence.missing_samples(curves, window, excused=episodes(curves)):
            return inconclusive(curves, question, flaw)
        trend = trend_of(curves, window)
        if trend.growth is None:
            return inconclusive(curves, question, f"{trend.reason}; a longer load would tell")
        times, unserved = curves.known(curves.unserved, window)
        level = f"{say.counted(round(unserved[-1]), 'message')} after {say.span(round(times[-1]))}"
        if trend.kind == "growing":
            what = f"lag keeps growing by {say.rate(trend.growth)}{window.during}"
            verdict = failed(curves, what, level, why(curves, growing_part(curves, window)))
            return consumers_fault(curves, window, question, verdict)
        if flaw := evidence.uncounted_drops(curves) or evidence.still_delayed(curves, window):
            return inconclusive(curves, question, flaw)
        if flaw := old_counts.hide_a_rise(curves, window):
            return inconclusive(curves, question, flaw)
        if trend.kind == "draining":
            return passed(f"lag is bounded{window.during}: it falls by {say.rate(-trend.growth)}, to {level}")
        if (shut_out := let_nothing_in(curves, window, question)) is not None:
            return shut_out
        if flaw := _overloaded(curves, window.later_half):
            return inconclusive(curves, question, flaw)
        if curves.setup.fed and not curves.arrival_rate(window) and not curves.finish_rate(window):
            return inconclusive(curves, question, f"nothing arrived and nothing was finished{window.during}")
        return passed(f"lag is bounded{window.during}: peak {say.amount(round(unserved.max()))}, {level}")

    return windowed("lag_bounded", question, during, under_load, judge, downstream=True)


def lag_below(messages: int, *, during: Stretch | None = None) -> Check:
    """The backlog, with any load that the broker holds back, always stays below this many messages."""
    limit = arguments.whole("messages", messages, low=1)
    question = f"whether lag stays below {limit:,}"

    def judge(curves: Curves, window: Window) -> Verdict:
        times, waiting = curves.known(curves.waiting, window)
        peak = round(waiting.max(initial=0))
        # An old count may date from before the window.
        if (waiting[times >= (window.start and window.start + curves.count_age)].round() >= limit).any():
            figures = f"it peaks at {peak:,} at {say.span(times[np.argmax(waiting)])}"
            verdict = failed(curves, f"lag is not below {limit:,}{window.during}", figures, why_it_rose(curves, window))
            return consumers_fault(curves, window, question, verdict)
        if flaw := evidence.missing_samples(curves, window) or old_counts.hide_a_peak(curves, window, limit):
            return inconclusive(curves, question, flaw)
        if (shut_out := let_nothing_in(curves, window, question)) is not None:
            return shut_out
        if flaw := evidence.still_delayed(curves, window):
            return inconclusive(curves, question, flaw)
        refused = curves.gain(Sent, "rejected", window)
        note = f"; the broker refused {say.counted(refused, 'message')}" if refused else ""
        return passed(f"lag peaks at {say.counted(peak, 'message')}{window.during}, below {limit:,}{note}")

    budget = Budget(kind="backlog", limit=limit)
    return windowed("lag_below", question, during, whole_run, judge, downstream=True, budget=budget)


def drains_within(budget: Duration, *, after: Stretch | None = None) -> Check:
    """The backlog is back at its earlier level this soon after a phase. By default: empty, after the load."""
    seconds = arguments.seconds("budget", budget)
    name = name_of("after", after)

    def phase(curves: Curves) -> Window | None:
        return None if name is None else named(curves.history, "after", name)

    def judge(curves: Curves) -> Verdict:
        return judge_drain(curves, phase(curves), seconds, "drain")

    def budgets(curves: Curves) -> list[Budget]:
        return [drain_budget(drain_of(curves, phase(curves)).since, seconds)]

    return Check("drains_within", judge, {"after": name}, watch=seconds, downstream=True, budgets=budgets)


def drain_budget(since: float, seconds: float) -> Budget:
    return Budget(kind="drain", limit=seconds, start=since, end=since + seconds)


def judge_drain(curves: Curves, after: Window | None, budget: float, verb: str) -> Verdict:
    drain = drain_of(curves, after)
    origin = "the load" if after is None else after.name if after.phase is not None else f"the end of {after.name}"
    question = f"whether the backlog {verb}s within {say.span(budget)}"
    watched = Window(drain.since, min(curves.history.end, drain.since + (drain.back or budget)))
    if flaw := evidence.broken_load(curves, Window(0, max(drain.since, watched.end))):
        return inconclusive(curves, question, flaw)
    what = f"the backlog does not {verb} within {say.span(budget)} of {origin}"
    if drain.dropped:
        figures = f"{say.counted(drain.dropped, 'message')} left the queue without being processed"
        return failed(curves, what, figures, "What expires, overflows, is rejected or is deleted did not drain.")
    if drain.above < budget + curves.count_age and (flaw := old_counts.hide_a_backlog(curves, drain, budget)):
        return inconclusive(curves, question, flaw)
    if drain.back is not None and drain.back <= budget:
        if (shut_out := let_nothing_in(curves, Window(after.start if after else 0, watched.end), question)) is not None:
            return shut_out
        if flaw := evidence.uncounted_drops(curves):
            return inconclusive(curves, question, flaw)
        return passed(
            f"{verb}ed {say.span(drain.back)} after {origin}, from a peak of {say.amount(round(drain.peak))}; "
            f"{say.span(budget)} allowed{_blurred(curves)}"
        )
    if curves.blur and drain.above < budget + curves.blur and (drain.back is not None or drain.above >= budget):
        return inconclusive(curves, question, f"{_shortfall(drain)}, but{_blurred(curves)[1:]}")
    if _overdue(curves, drain, budget):
        draining = Window(drain.since, drain.since + max(drain.above, curves.setup.sample_interval))
        remedy = to_clear_in_time(curves, draining, drain.peak - drain.level, budget)
        verdict = failed(curves, what, _shortfall(drain), f"{why(curves, draining)} {remedy}".strip())
        return consumers_fault(curves, watched, question, verdict)
    too_short = (
        f"the run ended {say.span(watched.duration)} after {origin}, with {say.amount(round(drain.left))} waiting; "
        f"give it a longer drain="
    )
    return inconclusive(curves, question, evidence.missing_samples(curves, watched) or too_short)


def _overdue(curves: Curves, drain: Drain, budget: float) -> bool:
    """A reading shows the budget missed, or the first low one came late with none missing before it."""
    if drain.above >= budget:
        return True
    return drain.back is not None and drain.back - drain.above <= 3 * curves.setup.sample_interval


def _blurred(curves: Curves) -> str:
    cause = "commits" if curves.commit_interval else "the broker's statistics"
    return f"; {cause} show progress up to {say.span(curves.blur)} late" if curves.blur else ""


def _shortfall(drain: Drain) -> str:
    if drain.back is not None:
        return f"it took {say.span(drain.back)}, from a peak of {say.amount(round(drain.peak))}"
    return f"{say.counted(round(drain.left), 'message')} still waiting after {say.span(drain.above)}"


def _overloaded(curves: Curves, window: Window) -> str | None:
    """Noise can hide slow growth from the trend, but workers that never rest and still fall short cannot pass."""
    arrival, finish = curves.arrival_rate(window), curves.finish_rate(window)
    workers = float(curves.total(Worked, "workers", window.end))
    busy = curves.gain(Worked, "busy", window) / window.duration
    if finish is None or not workers or busy < 0.98 * workers or arrival < 1.03 * finish + 2 / window.duration:
        return None
    return (
        f"the backlog shows no clear trend yet, but {say.rate(arrival)} arrive and the workers, all busy, "
        f"finish {say.rate(finish)}; a longer load would tell"
    )
