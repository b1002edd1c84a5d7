"""Checks on how long messages wait, how many are finished, and how many go wrong."""

from dataclasses import replace

from ... import arguments
from ...arguments import Duration
from ...recording.entries import Budget, Sent, Worked
from .. import wording as say
from ..diagnosis.causes import why, why_it_rose
from ..evidence import flaws as evidence
from ..evidence import old_counts
from ..measures.curves import Curves
from ..measures.durations import Durations, durations
from ..measures.time_lag import may_be_too_low, method, time_lag
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import Stretch, Window, under_load, whole_run
from .judging import consumers_fault, let_nothing_in, windowed

RATE_TOLERANCE = 0.01  # messages in flight at a window's edges blur a rate by about this much


def time_lag_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until a consumer takes it is within the limit."""
    seconds, p = arguments.seconds("limit", limit), _percentile(percentile)
    question = f"whether time lag stays below {say.span(seconds)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        lags = time_lag(curves, window if window.name else None)
        if not curves.setup.fed and not lags.count:
            return inconclusive(curves, question, "the harness cannot tell when messages reach this queue")
        cause = why_it_rose(curves, Window(0, window.end))
        verdict = _judge_percentile(
            curves, window, question, "time lag", lags, p, seconds, "never reached a consumer", cause
        )
        if verdict.status == "fail":
            verdict = consumers_fault(curves, window, question, verdict)
        elif flaw := (evidence.missing_samples(curves, window) if lags.resolution else None) or may_be_too_low(curves):
            return inconclusive(curves, question, flaw)
        return replace(verdict, message=f"{verdict.message}\n{method(curves)}".strip())

    budget = Budget(kind="time_lag", limit=seconds, percentile=p)
    return windowed("time_lag_below", question, during, whole_run, judge, downstream=True, budget=budget)


def end_to_end_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until its result is in the witness queue is in limit."""
    seconds, p = arguments.seconds("limit", limit), _percentile(percentile)
    question = f"whether end-to-end lag stays below {say.span(seconds)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        lags = durations(curves.history, "end_to_end", window if window.name else None)
        if not lags.count:
            return inconclusive(curves, question, "no result was seen; give the run witness=, an output queue")
        return _judge_percentile(curves, window, question, "end-to-end lag", lags, p, seconds, "never came out", "")

    budget = Budget(kind="end_to_end", limit=seconds, percentile=p)
    return windowed("end_to_end_below", question, during, whole_run, judge, budget=budget)


def publish_latency_below(limit: Duration, *, percentile: float = 99, during: Stretch | None = None) -> Check:
    """This percentile of the time from a message's due time until the broker confirms it is within the limit."""
    seconds, p = arguments.seconds("limit", limit), _percentile(percentile)
    question = f"whether publish latency stays below {say.span(seconds)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        latencies = durations(curves.history, "publish_latency", window if window.name else None)
        held = curves.gain(Sent, "held", window)
        cause = f"The broker held publishers back for {say.span(held)}." if held >= 0.1 else ""
        return _judge_percentile(
            curves, window, question, "publish latency", latencies, p, seconds, "were never confirmed", cause
        )

    budget = Budget(kind="publish_latency", limit=seconds, percentile=p)
    return windowed("publish_latency_below", question, during, whole_run, judge, budget=budget)


def throughput_at_least(rate: float, *, during: Stretch | None = None) -> Check:
    """Consumers finish at least this many messages a second, on average and to within 1%."""
    wanted = arguments.number("rate", rate, low=0.001)
    question = f"whether throughput reaches {say.rate(wanted)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        finish = curves.finish_rate(window)
        flaw = None if curves.setup.consumers.observed else evidence.missing_samples(curves, window)
        flaw = flaw or old_counts.too_short(curves, window)
        if finish is None or flaw or window.duration < 1:
            return inconclusive(curves, question, flaw or f"{say.span(window.duration)} is too short to tell")
        enough = wanted * (1 - RATE_TOLERANCE)
        if finish >= enough and (flaw := evidence.untimed_drops(curves) or old_counts.hide_a_rise(curves, window)):
            return inconclusive(curves, question, flaw)
        if finish >= enough:
            return passed(f"throughput is {say.rate(finish)}{window.during}; {say.rate(wanted)} needed")
        _, backlog = curves.known(curves.backlog, window)
        on_offer = curves.arrival_rate(window) + (backlog[0] if len(backlog) else 0) / window.duration
        if on_offer < enough:
            return inconclusive(curves, question, f"the load offered only {say.rate(on_offer)}")
        figures = f"{say.rate(finish)}, {say.rate(wanted)} needed"
        verdict = failed(curves, f"throughput is too low{window.during}", figures, why(curves, window))
        return consumers_fault(curves, window, question, verdict)

    budget = Budget(kind="throughput", limit=wanted)
    return windowed("throughput_at_least", question, during, under_load, judge, budget=budget)


def error_rate_below(share: float | str, *, during: Stretch | None = None) -> Check:
    """Both the publishes that are not confirmed and the handling attempts that fail stay below this share."""
    limit = arguments.share("share", share)
    question = f"whether errors stay below {say.percent(limit)}"

    def judge(curves: Curves, window: Window) -> Verdict:
        span = window if window.name else Window(0, float("inf"))
        unconfirmed = sum(curves.gain(Sent, outcome, span) for outcome in ("rejected", "unknown", "shed"))
        if window.name is None:  # what was due and never even sent was not confirmed either
            unconfirmed += float(curves.total(Sent, "due", span.end) - curves.settled(span.end))
        failures = curves.gain(Worked, "failed", span)
        sides = [
            (unconfirmed, unconfirmed + curves.gain(Sent, "confirmed", span), "publishes were not confirmed"),
            (failures, failures + curves.gain(Worked, "processed", span), "handling attempts failed"),
        ]
        # From outside, the jobs that were set aside are the fewest that can have failed.
        _, aside = curves.known(curves.sampled("retries") + curves.sampled("removed"), span)
        if not curves.setup.consumers.observed and (
            bad := aside.max(initial=0) - (aside[0] if span.start and len(aside) else 0)
        ):
            sides.append((bad, max(bad, curves.gain(Sent, "confirmed", span)), "jobs failed or were removed"))
        sides = [side for side in sides if side[1] >= 1]
        if not sides:
            return inconclusive(curves, question, f"nothing was published or handled{window.during}")
        worst = max(bad / total for bad, total, _ in sides)
        figures = "; ".join(f"{round(bad):,} of {round(total):,} {what}" for bad, total, what in sides)
        if worst and worst >= limit:
            what = f"the error rate is {say.percent(worst)}{window.during}, not below {say.percent(limit)}"
            errors = curves.events("attempt_failed", "publish_raised")[:3]
            return failed(curves, what, figures, *(event.detail for event in errors))
        unseen = "" if curves.setup.consumers.observed else "; the consumers' own errors cannot be seen"
        return passed(f"the error rate is {say.percent(worst)}{window.during}: {figures}{unseen}")

    return windowed("error_rate_below", question, during, whole_run, judge)


def _percentile(value: float) -> float:
    p = arguments.number("percentile", value, high=100)
    if p < 1:
        raise arguments.refuse("percentile", value, "from 1 to 100, such as 99 or 99.9")
    return p


def _judge_percentile(
    curves: Curves,
    window: Window,
    question: str,
    measure: str,
    values: Durations,
    p: float,
    limit: float,
    open_ones: str,
    cause: str,
) -> Verdict:
    value = values.percentile(p)
    label = f"p{p:g} {measure}{window.during}"
    note = f"{values.open:,} {open_ones}" if values.open else ""
    if value is not None and value - values.resolution > limit:
        figures = f"{say.span(value)}, {say.span(limit)} allowed"
        return failed(curves, f"{label} is too high", figures, cause, note and f"{note}, and count with their age.")
    if (shut_out := let_nothing_in(curves, window, question)) is not None:
        return shut_out
    if value is None:
        return inconclusive(curves, question, f"no message was timed{window.during}")
    if value + values.resolution > limit:
        return inconclusive(
            curves, question, f"{label} is {say.span(value)}, give or take {say.span(values.resolution)}"
        )
    if not values.surely_within(limit, p):
        return inconclusive(curves, question, f"{note}, and might have taken any time at all")
    return passed(f"{label} is {say.span(value)}, {say.span(limit)} allowed{note and f'; {note}'}")
