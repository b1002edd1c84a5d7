"""Checks on back-pressure short of blocking, and on what happens during and after a fault."""

from collections import Counter

import numpy as np

from ... import arguments
from ...arguments import Duration
from ...errors import UsageError
from ...recording.causes import UNROUTABLE
from ...recording.entries import OVERFLOW, Budget, Health, Sent
from .. import wording as say
from ..evidence import flaws as evidence
from ..evidence import old_counts
from ..measures.curves import Curves
from ..measures.flow import episodes, longest_standstill, standstill_allowed
from ..verdict import Check, Verdict, failed, inconclusive, passed, worst_of
from ..windows import Stretch, Window, name_of, named, whole_run
from .judging import windowed
from .lag import drain_budget, judge_drain


def overflow_rejected(*, during: Stretch | None = None) -> Check:
    """A full queue refuses publishes, and holds no more than its limit and the broker's real overshoot."""
    question = "whether overflow is rejected"

    def judge(curves: Curves, window: Window) -> Verdict:
        limits = curves.setup.limits
        refusals = round(curves.gain(Sent, "refusals", window if window.name else Window(0, np.inf)))
        _, ready = curves.known(curves.sampled("ready"), window)
        peak, limit = round(ready.max(initial=0)), _limit_in_messages(curves)
        if not curves.gain(Sent, "due", window):
            return inconclusive(curves, question, f"nothing was due to be published{window.during}")
        if limit is not None and (flaw := evidence.missing_samples(curves, window)):
            return inconclusive(curves, question, flaw)
        if limit is not None and peak > (allowed := limit + _overshoot(curves)):
            return failed(curves, f"the queue outgrew its limit of {limit:,}", f"it held {peak:,}, {allowed:,} allowed")
        reasons = {event.detail for event in curves.events("refused") if not event.detail.startswith(UNROUTABLE)}
        # Where a queue shows its ready messages, it must have been full. Elsewhere any refusal is back-pressure.
        full = not len(ready) or curves.setup.producer != "harness" or (limit is not None and peak >= limit / 2)
        if refusals and reasons and full:
            held = "" if limit is None else f"; at most {peak:,} were ready, with a limit of {limit:,}"
            figures = f"{say.counted(refusals, 'message')}{window.during} ({', '.join(sorted(reasons))})"
            return passed(f"the broker refused {figures}{held}")
        what = f"no overflow was rejected{window.during}"
        if "drop-head" in limits.drop_rules:
            return failed(curves, what, "the queue drops its oldest messages", "Give it overflow='reject-publish'.")
        if limit is None:
            return failed(curves, what, "the queue has no length limit")
        return inconclusive(curves, question, f"the queue never overflowed: at most {peak:,} of {limit:,} were ready")

    return windowed("overflow_rejected", question, during, whole_run, judge, needs=OVERFLOW)


def refused_with(*statuses: int, during: Stretch | None = None) -> Check:
    """The user's own producer turns messages away, and only ever with one of these HTTP statuses."""
    if not statuses:
        raise UsageError("refused_with() needs at least one HTTP status, such as 429")
    allowed = [f"HTTP {arguments.whole('a status', status, low=400, high=599)}" for status in statuses]
    wanted = " or ".join(allowed)

    def judge(curves: Curves, window: Window) -> Verdict:
        reports = curves.history.all(Sent)
        before = [report.reasons for report in reports if window.start and report.at <= window.start]
        until = [report.reasons for report in reports if window.name is None or report.at <= window.end]
        reasons = Counter(until[-1] if until else {}) - Counter(before[-1] if before else {})
        accepted = round(curves.gain(Sent, "confirmed", window))
        figures = ", ".join([f"{accepted:,} accepted", *(f"{n:,} x {reason}" for reason, n in reasons.most_common())])
        if not accepted and not reasons:
            return inconclusive(curves, f"whether the producer answers {wanted}", f"nothing was sent{window.during}")
        if set(reasons) - set(allowed):
            return failed(curves, f"the producer failed with something other than {wanted}{window.during}", figures)
        if not reasons:
            return failed(curves, f"the producer never answered {wanted}{window.during}", figures)
        return passed(f"the producer refused as it should{window.during}: {figures}")

    return windowed("refused_with", f"whether the producer answers {wanted}", during, whole_run, judge)


def throttled(at_least: Duration = 0, *, during: Stretch | None = None) -> Check:
    """Publishers are slowed down: by a quota, by RabbitMQ's `flow`, or by their own throttle() policy."""
    wanted = arguments.seconds("at_least", at_least, zero=True)
    question = "whether publishers were throttled"

    def judge(curves: Curves, window: Window) -> Verdict:
        readings = [h for h in curves.history.all(Health) if h.flow is not None and window.start <= h.at <= window.end]
        seconds = {
            "by a quota": curves.gain(Sent, "throttled", window),
            "by their own policy": curves.gain(Sent, "yielded", window),
            "by flow control": window.duration * float(np.mean([bool(h.flow) for h in readings] or [False])),
        }
        figures = ", ".join(f"{say.span(time)} {cause}" for cause, time in seconds.items() if time)
        if figures and max(seconds.values()) >= wanted:
            return passed(f"publishers were throttled{window.during}: {figures}")
        if not curves.gain(Sent, "due", window):
            return inconclusive(curves, question, f"nothing was due to be published{window.during}")
        if figures:
            return failed(curves, f"publishers were throttled for under {say.span(wanted)}{window.during}", figures)
        sent = curves.gain(Sent, "bytes", window) / max(window.duration, 1e-9)
        return failed(curves, f"publishers were not throttled{window.during}", f"they sent {say.amount(sent)} bytes/s")

    return windowed("throttled", question, during, whole_run, judge)


def consumers_progress(*, stall: Duration | None = None, during: Stretch | None = None) -> Check:
    """While messages wait, consumers never go longer than `stall` without finishing one.

    The default is 3 s, or three times their time for a message or between commits if that is more.
    """
    given = None if stall is None else arguments.seconds("stall", stall)
    question = "whether consumers make progress"

    def judge(curves: Curves, window: Window) -> Verdict:
        window = window.in_effect
        if flaw := old_counts.hide_a_standstill(curves):
            return inconclusive(curves, question, flaw)
        allowed = given or standstill_allowed(curves)
        still = longest_standstill(curves, window)
        if not curves.setup.prefetches and curves.blur and still.duration <= allowed + curves.blur:
            still = longest_standstill(curves, window, ready_only=True)  # the jobs in hand may have ended long ago
        if still.duration > allowed:
            figures = f"nothing was finished for {say.span(still.duration)} from {say.span(still.start)} on"
            return failed(curves, f"consumers stood still{window.during}", f"{figures}, while messages waited")
        unseen = not curves.setup.consumers.observed
        if unseen and (flaw := evidence.missing_samples(curves, window) or evidence.untimed_drops(curves)):
            return inconclusive(curves, question, flaw)
        # Those that were on their way when the window opened say nothing about it.
        finish = curves.finish_rate(Window(min(window.start + 0.5, window.end), window.end))
        if finish is None:
            return inconclusive(curves, question, "the harness cannot tell what arrives in this queue or leaves it")
        if not finish:
            flaw = "it is too short to tell" if still.duration else "no message waited; a preload would give them work"
            return inconclusive(curves, question, f"nothing was finished{window.during}, but {flaw}")
        return passed(f"consumers kept going{window.during}, at {say.rate(finish)}")

    return windowed("consumers_progress", question, during, whole_run, judge, downstream=True)


def recovers_within(budget: Duration, *, after: Stretch | None = None) -> Check:
    """The backlog is back at its earlier level this soon after the end of a fault, by default of each."""
    seconds, name = arguments.seconds("budget", budget), name_of("after", after)

    def stretches(curves: Curves) -> list[Window]:
        return episodes(curves) if name is None else [named(curves.history, "after", name)]

    def budgets(curves: Curves) -> list[Budget]:
        return [drain_budget(window.end, seconds) for window in stretches(curves)]

    def judge(curves: Curves) -> Verdict:
        windows = stretches(curves)
        if not windows:
            return inconclusive(curves, "whether the backlog recovers", "there was no fault to recover from")
        if windows[-1].end >= curves.history.end:
            return inconclusive(curves, "whether the backlog recovers", f"{windows[-1].name} outlasted the run")
        return worst_of([judge_drain(curves, window, seconds, "recover") for window in windows])

    return Check("recovers_within", judge, {"after": name}, watch=seconds, downstream=True, budgets=budgets)


def _limit_in_messages(curves: Curves) -> int | None:
    limits, size = curves.setup.limits, curves.message_size(Window(0, np.inf))
    by_size = None if limits.max_bytes is None or not size else int(limits.max_bytes / size)
    return min((limit for limit in (limits.max_length, by_size) if limit is not None), default=None)


def _overshoot(curves: Curves) -> int:
    """A quorum queue refuses only once it is over its limit, and still takes what is on its way or handed back."""
    on_its_way = curves.column(Sent, "most_in_flight").max(initial=0)
    return int(1 + on_its_way + np.nan_to_num(curves.sampled("in_flight")).max(initial=0))
