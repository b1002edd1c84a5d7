"""Checks on back-pressure short of blocking."""

from collections import Counter

import numpy as np

from ... import arguments
from ...arguments import Duration
from ...errors import UsageError
from ...recording.causes import DropCause, EventKind, http_reason, is_back_pressure
from ...recording.entries import OVERFLOW, Sent
from .. import wording as say
from ..evidence.needs import Requirement
from ..measures.curves import Curves
from ..measures.messages.flow import flow_controlled
from ..measures.messages.not_enqueued import limit_in_messages
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import Stretch, Window
from .windowed import on_publishers


def overflow_rejected(*, during: Stretch | None = None) -> Check:
    """A full queue refuses publishes, and holds no more than its limit and the broker's real overshoot."""
    question = "whether overflow is rejected"

    def judge(curves: Curves, window: Window) -> Verdict:
        limits = curves.setup.limits
        refusals = round(curves.gain(Sent, "refusals", window if window.name else Window(0, np.inf)))
        _, ready = curves.known(curves.sampled("ready"), window)
        peak, limit = round(ready.max(initial=0)), limit_in_messages(curves)
        if not curves.gain(Sent, "due", window):
            return inconclusive(f"nothing was due to be published{window.during}")
        if limit is not None and peak > (allowed := limit + _overshoot(curves)):
            what, most = f"the queue outgrew its limit of {limit:,}", f"{allowed:,} allowed"
            verdict = failed(curves, what, f"it held {peak:,}, {most}")
            return verdict.showing(f"Most ready messages{window.during}", f"{peak:,}", most)
        counts = _refusals(curves, window) or Counter({e.detail: refusals for e in curves.events(EventKind.REFUSED)})
        reasons = {e.detail for e in curves.events(EventKind.REFUSED) if is_back_pressure(e.detail, curves.setup)}
        reasons &= set(counts)
        if refusals and not reasons:
            figures = f"{say.counted(refusals, 'message')} refused as {' or '.join(sorted(counts)) or 'bad'}"
            return inconclusive(f"{figures}, which an empty queue would have done too")
        if refusals and not curves.ledger.confirmed and not curves.known(curves.depth, window)[1].any():
            return inconclusive(f"the queue was empty, and still refused all ({min(reasons)})")
        refusals = min(refusals, sum(counts[reason] for reason in reasons))
        # Where a queue shows its ready messages, it must have been full. Elsewhere any refusal is back-pressure.
        full = not len(ready) or curves.setup.producer != "harness" or (limit is not None and peak >= limit / 2)
        name, expected = f"Refused by a full queue{window.during}", "expected any"
        if refusals and reasons and full:
            held = "" if limit is None else f"; at most {peak:,} were ready, with a limit of {limit:,}"
            figures = f"{say.counted(refusals, 'message')}{window.during} ({', '.join(sorted(reasons))})"
            return passed(f"the broker refused {figures}{held}").showing(name, f"{refusals:,}", expected)
        what = f"no overflow was rejected{window.during}"
        if DropCause.DROP_HEAD in limits.drop_rules:
            verdict = failed(curves, what, "the queue drops its oldest messages", "Give it overflow='reject-publish'.")
            return verdict.showing(name, "0", expected)
        if limit is None:
            return failed(curves, what, "the queue has no length limit").showing(name, "0", expected)
        return inconclusive(f"the queue never overflowed: at most {peak:,} of {limit:,} were ready")

    return on_publishers("overflow_rejected", question, during, judge, Requirement.BACKLOG, feature=OVERFLOW)


def refused_with(*statuses: int, during: Stretch | None = None) -> Check:
    """The user's own producer turns messages away, and only ever with one of these HTTP statuses."""
    if not statuses:
        raise UsageError("refused_with() needs at least one HTTP status, such as 429")
    allowed = [http_reason(arguments.whole("a status", status, low=400, high=599)) for status in statuses]
    wanted = " or ".join(allowed)

    def judge(curves: Curves, window: Window) -> Verdict:
        reasons = _refusals(curves, window)
        accepted = round(curves.gain(Sent, "confirmed", window))
        figures = ", ".join([f"{accepted:,} accepted", *(f"{n:,} x {reason}" for reason, n in reasons.most_common())])
        if not accepted and not reasons:
            return inconclusive(f"nothing was sent{window.during}")
        if others := sum(count for reason, count in reasons.items() if reason not in allowed):
            verdict = failed(curves, f"the producer failed with something other than {wanted}{window.during}", figures)
            return verdict.showing(f"Failures other than {wanted}{window.during}", f"{others:,}", "none allowed")
        figure = f"Refused with {wanted}{window.during}", f"{reasons.total():,}", "expected any"
        if not reasons:
            return failed(curves, f"the producer never answered {wanted}{window.during}", figures).showing(*figure)
        return passed(f"the producer refused as it should{window.during}: {figures}").showing(*figure)

    question = f"whether the producer answers {wanted}"
    return on_publishers("refused_with", question, during, judge, Requirement.LOAD, expects_refusals=during is None)


def throttled(at_least: Duration = 0, *, during: Stretch | None = None) -> Check:
    """Publishers are slowed down: by a quota, by RabbitMQ's `flow`, or by their own throttle() policy."""
    wanted = arguments.seconds("at_least", at_least, zero=True)
    question = "whether publishers were throttled"

    def judge(curves: Curves, window: Window) -> Verdict:
        seconds = {
            "by a quota": curves.gain(Sent, "throttled", window),
            "by their own policy": curves.gain(Sent, "yielded", window),
            "by flow control": flow_controlled(curves, window),
        }
        figures = ", ".join(f"{say.span(time)} {cause}" for cause, time in seconds.items() if time)
        needed = f"{say.span(wanted)} needed" if wanted else "must be throttled"
        figure = f"Time throttled{window.during}", say.span(max(seconds.values())), needed
        if figures and max(seconds.values()) >= wanted:
            return passed(f"publishers were throttled{window.during}: {figures}").showing(*figure)
        if not curves.gain(Sent, "due", window):
            return inconclusive(f"nothing was due to be published{window.during}")
        if figures:
            what = f"publishers were throttled for under {say.span(wanted)}{window.during}"
            return failed(curves, what, figures).showing(*figure)
        sent = curves.gain(Sent, "bytes", window) / max(window.duration, 1e-9)
        what = f"publishers were not throttled{window.during}"
        return failed(curves, what, f"they sent {say.amount(sent)} bytes/s").showing(*figure)

    to_fail = Requirement.LOAD | Requirement.HEALTH
    return on_publishers("throttled", question, during, judge, Requirement.LOAD, needs_to_fail=to_fail)


def _refusals(curves: Curves, window: Window) -> Counter[str]:
    """How often each reason was given for a refusal, or for a publish without an answer."""
    reports = curves.history.all(Sent)
    before = [report.reasons for report in reports if window.start > 0 and report.at <= window.start]
    until = [report.reasons for report in reports if window.name is None or report.at <= window.end]
    return Counter(until[-1] if until else {}) - Counter(before[-1] if before else {})


def _overshoot(curves: Curves) -> int:
    """How far a queue may exceed its limit: it refuses only once over it, and still takes what is on its way."""
    on_its_way = curves.column(Sent, "most_in_flight").max(initial=0)
    return int(1 + on_its_way + np.nan_to_num(curves.sampled("in_flight")).max(initial=0))
