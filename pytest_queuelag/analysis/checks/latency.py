"""Checks on how long messages wait: for a confirm, for a consumer, and for their result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ... import arguments
from ...arguments import Duration
from ...recording.entries import Budget, BudgetKind, Sent, Setup
from .. import wording as say
from ..diagnosis.causes import why_it_rose
from ..diagnosis.rules import cause_of_loss
from ..evidence.busy_host import explains_lag
from ..evidence.needs import WHOLE_LOAD, Requirement
from ..evidence.own_producer import holder
from ..measures.curves import Curves
from ..measures.latency.durations import Durations, Range, durations
from ..measures.latency.time_lag import by_deliveries, end_to_end_range, method, time_lag_range
from ..measures.messages.stage_summary import waiting_time
from ..verdict import Check, Verdict, as_one, failed_at, host_was_busy, inconclusive, passed
from ..windows import Stretch, Window
from .windowed import OWN_PACE, published_to, windowed

Judge = Callable[[Curves, Window, Budget], Verdict]

_WORDS = {  # the measure, and what became of a message whose time has not ended
    "time_lag": ("time lag", "never reached a consumer"),
    "end_to_end": ("end-to-end lag", "never came out"),
    "publish_latency": ("publish latency", "were never confirmed"),
}


def time_lag_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until a consumer takes it is within the limit."""

    def judge(curves: Curves, window: Window, budget: Budget) -> Verdict:
        lags = time_lag_range(curves, window if window.name else None)
        if not curves.evidence.arrivals_known and not lags.least.count:
            return inconclusive("the harness cannot tell when messages reach this queue")
        verdict = _judge(curves, window, budget, lags, why_it_rose(curves, Window(0, window.end)))
        evidence = "spans" if curves.trusts_spans else "deliveries" if by_deliveries(curves) else ""
        return replace(verdict, message=f"{verdict.message}\n{method(curves)}".strip(), evidence=evidence)

    needs = Requirement.PROGRESS | WHOLE_LOAD | Requirement.CONSUMPTION | Requirement.NO_HIDDEN_WORK
    return _check("time_lag", limit, percentile, during, judge, needs, needs_to_fail=OWN_PACE, counts_failures=True)


def end_to_end_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until the witness has its result is within the limit."""

    def judge(curves: Curves, window: Window, budget: Budget) -> Verdict:
        lags = end_to_end_range(curves, window if window.name else None)
        if not lags.least.count:
            return _without_results(curves, window, budget)
        return _judge(curves, window, budget, lags, *_where_they_waited(curves, window, budget, lags.least))

    def ends_at_a_witness(curves: Curves) -> bool:
        """A pipeline is timed where it has a witness, and needs none for its other stages."""
        later_stages = (stage.evidence for stage in curves.run if not stage.evidence.arrivals_known)
        return curves.evidence.witness or (published_to(curves) and not any(known.witness for known in later_stages))

    return _check(
        "end_to_end",
        limit,
        percentile,
        during,
        judge,
        WHOLE_LOAD,
        covers=ends_at_a_witness,
        counts_failures=True,
    )


def publish_latency_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until the broker confirms it is within the limit."""

    def judge(curves: Curves, window: Window, budget: Budget) -> Verdict:
        latencies = Range.exactly(durations(curves.history, "publish_latency", window if window.name else None))
        held = curves.gain(Sent, "held", window)
        cause = f"{holder(curves).capitalize()} held publishers back for {say.span(held)}." if held >= 0.1 else ""
        return _judge(curves, window, budget, latencies, cause)

    return _check("publish_latency", limit, percentile, during, judge, WHOLE_LOAD, covers=published_to)


def _without_results(curves: Curves, window: Window, budget: Budget) -> Verdict:
    """No message was timed. If the witness has none, and none is left to come, they exceed any limit."""
    if not curves.evidence.witness:
        return inconclusive("no result was seen; give the run a witness= for this queue")
    fates, what = curves.balance.fates, "no message reached the witness"
    if curves.ledger.processed or not curves.covered[0].gain(Sent, "due", window):
        return inconclusive(f"no message was timed{window.during}")
    if not (lost := curves.balance.lost) or fates.waiting != 0:
        return inconclusive(what)
    stages, cause = as_one(curves.covered), cause_of_loss(curves)
    figures = f"{lost:,} of {say.counted(len(fates.owed), 'confirmed message')} lost"
    advice = "If the consumers did write results, the witness reads the wrong place or returns the wrong ids."
    verdict = failed_at(
        stages.broker, stages.queue, what, figures, f"The cause is {cause.code}." if cause else "", advice
    )
    label = f"p{budget.percentile:g} end-to-end lag{window.during}"
    return verdict.showing(label, "no result", f"{say.span(budget.limit)} allowed")


def _where_they_waited(curves: Curves, window: Window, budget: Budget, lags: Durations) -> tuple[str, Setup | None]:
    """The longest wait in each stage up to the witness, in words, and the stage to name for it."""
    if len(stages := curves.covered) < 2:
        return "", None
    waits = [waiting_time(stage, window) for stage in stages]
    said = (f"{'unknown' if w is None else say.span(w)} in {s.setup.queue}" for s, w in zip(stages, waits, strict=True))
    text, known = f"The longest waits: {', '.join(said)}.", [wait or 0.0 for wait in waits]
    if sum(known) >= (lags.percentile(budget.percentile or 100) or 0) / 2:
        return text, stages[known.index(max(known))].setup
    if not lags.open and None not in waits:
        text += " The rest of the time passed outside the queues, as in a consumer that acknowledges before it works."
    return text, as_one(stages)


def _check(
    kind: BudgetKind, limit: Duration, p: float, during: Stretch | None, judge: Judge, needs: Requirement, **fields: Any
) -> Check:
    budget = Budget(
        kind=kind, limit=arguments.seconds("limit", limit), percentile=arguments.number("percentile", p, high=100)
    )
    if (budget.percentile or 0) < 1:
        raise arguments.refuse("percentile", p, "from 1 to 100, such as 99 or 99.9")
    question = f"whether {_WORDS[kind][0]} stays below {say.span(budget.limit)}"
    return windowed(f"{kind}_below", question, during, lambda c, w: judge(c, w, budget), needs, budget=budget, **fields)


def _judge(
    curves: Curves, window: Window, budget: Budget, known: Range, cause: str, at: Setup | None = None
) -> Verdict:
    """The lower end of what is known can fail the check, and only the upper end can pass it.

    A failure names the stage `at`, by default the one that is judged.
    """
    (measure, open_ones), p, limit = _WORDS[budget.kind], budget.percentile or 100, budget.limit
    least, label, allowed = known.least, f"p{p:g} {measure}{window.during}", f"{say.span(limit)} allowed"
    if budget.kind == "time_lag" and any(program.last.delivered for program in curves.programs):
        open_ones = "were never acknowledged"
    low, note = least.percentile(p), f"{least.open:,} {open_ones}" if least.open else ""
    if low is None:
        return inconclusive(f"no message was timed{window.during}")
    if low - least.resolution > limit:
        stages = {"time_lag": [curves], "end_to_end": curves.covered}.get(budget.kind, [])
        if excuse := explains_lag(stages, window, low - least.resolution, p, limit):
            return host_was_busy(excuse)
        figure = _proven(budget, known, p)
        stage, note = at or curves.setup, f"{note}, and each counts with its age." if note else ""
        verdict = failed_at(stage.broker, stage.queue, f"{label} is too high", f"{figure}, {allowed}", cause, note)
        return verdict.showing(label, figure, allowed)
    if (most := known.most) is None or (high := most.percentile(p)) is None:
        return inconclusive(known.reason)
    if high + most.resolution > limit and most is least:
        return inconclusive(f"{label} is {say.span(high)}, give or take {say.span(most.resolution)}")
    if high + most.resolution > limit:
        between = f"between {say.span(low)} and {say.span(high + most.resolution)}"
        return inconclusive(f"{label} is {between}: {known.reason}")
    if not most.surely_within(limit, p):
        return inconclusive(f"{most.open:,} {open_ones}, and might have taken any time at all")
    figure = say.span(high) if most is least else f"at most {say.span(high)}"
    return passed(f"{label} is {figure}, {allowed}" + (f"; {note}" if note else "")).showing(label, figure, allowed)


def _proven(budget: Budget, known: Range, p: float) -> str:
    """The figure of a failure. It is the run's own, unless that is only an upper bound on a time lag."""
    low, high = (say.span(each.percentile(p) or 0) for each in (known.least, known.most or known.least))
    return high if budget.kind == "end_to_end" or low == high else f"at least {low}"
