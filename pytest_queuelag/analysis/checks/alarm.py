"""Checks on broker alarms, and on publishers being blocked and let go."""

from itertools import islice

import numpy as np

from ... import arguments
from ...arguments import Duration
from ...recording.entries import ALARMS, DISK_ALARMS, Sent
from .. import wording as say
from ..evidence.needs import WHOLE_LOAD, Requirement
from ..measures.curves import Curves
from ..measures.messages.flow import STALL, AlarmSpan, Blockage, alarm_spans, blockages, episodes, window_of
from ..measures.messages.rates import arrival_rate
from ..measures.timeline import Series
from ..verdict import Check, Verdict, failed, inconclusive, passed, worst_of
from ..windows import Stretch, Window
from .windowed import on_publishers, published_to, windowed

KEEPS_UP = 3.0  # seconds for which confirms must keep coming before publishers count as resumed


def alarm_raised(resource: str | None = None, *, node: object = None, during: Stretch | None = None) -> Check:
    """The broker raises an alarm. `resource` is "memory" or "disk", and `node` a node or its name."""
    if resource is not None:
        arguments.choice("resource", resource, ("memory", "disk"))
    where = None if node is None else arguments.text("node", getattr(node, "name", node))
    wanted = f"{resource or 'resource'} alarm{f' on {where}' if where else ''}"
    question = f"whether there was a {wanted}"

    def judge(curves: Curves, window: Window) -> Verdict:
        alarms, name = _alarms(curves, window), f"{wanted[0].upper()}{wanted[1:]}{window.during}"
        for alarm in alarms:
            if resource in (None, alarm.resource) and where in (None, alarm.node):
                lasted = say.span(window_of(curves, alarm).duration)
                return passed(_described(curves, alarm)).showing(name, f"for {lasted}", "must be raised")
        others = "; ".join(_described(curves, alarm) for alarm in alarms)
        verdict = failed(curves, f"no {wanted} was raised{window.during}", others or "no node had any alarm")
        return verdict.showing(name, "none", "must be raised")

    return on_publishers(
        "alarm_raised",
        question,
        during,
        judge,
        Requirement.LOAD,
        needs_to_fail=Requirement.LOAD | Requirement.HEALTH,
        feature=DISK_ALARMS if resource == "disk" else ALARMS,
    )


def no_alarms(*, during: Stretch | None = None) -> Check:
    """No node has a memory or disk alarm."""
    question = "whether there were alarms"

    def judge(curves: Curves, window: Window) -> Verdict:
        seen = [_described(curves, alarm) for alarm in _alarms(curves, window)]
        # An alarm may come and go between two readings, but not without a word to the publishers.
        seen = seen or [b.reason for b in blockages(curves) if b.announced and window.overlaps(window_of(curves, b))]
        figure = f"Alarms{window.during}", f"{len(seen):,}", "none allowed"
        if seen:
            return failed(curves, f"the broker raised an alarm{window.during}", "; ".join(seen)).showing(*figure)
        return passed(f"no alarms{window.during}").showing(*figure)

    return windowed(
        "no_alarms",
        question,
        during,
        judge,
        Requirement.HEALTH,
        covers=lambda curves: curves.setup.has_alarms or published_to(curves),
        feature=ALARMS,
    )


def publishers_blocked(within: Duration | None = None, *, during: Stretch | None = None) -> Check:
    """Each alarm blocks publishers `within` this long. If there is no alarm, each fault does, or else anything."""
    budget = None if within is None else arguments.seconds("within", within)
    question = "whether publishers were blocked"

    def judge(curves: Curves, window: Window) -> Verdict:
        all_blockages, lines, longest = blockages(curves), [], 0.0
        name = f"Time until publishers were blocked{window.during}"
        allowed = "must be blocked" if budget is None else f"{say.span(budget)} allowed"
        for cause in _causes(curves, window) or [window]:
            since = cause.in_effect.start
            hits = [b for b in all_blockages if cause.overlaps(window_of(curves, b))]
            if not hits and not arrival_rate(curves, cause.in_effect):
                return inconclusive(f"nothing was due to be published{cause.during}")
            if not hits:
                confirmed = say.counted(round(curves.gain(Sent, "confirmed", cause.in_effect)), "message")
                if cause.in_effect.duration < STALL:
                    return inconclusive(f"{say.span(cause.in_effect.duration)} is too short to tell")
                verdict = failed(curves, f"publishers were not blocked{cause.during}", f"{confirmed} confirmed")
                return verdict.showing(name, "never", allowed)
            delay = max(0.0, hits[0].start - since)
            line = f"{say.span(delay)} into {cause.name or 'the run'}, {_lasting(curves, hits[0])}"
            if budget is not None and delay > budget:
                verdict = failed(curves, f"publishers were not blocked within {say.span(budget)}", f"only {line}")
                return verdict.showing(name, say.span(delay), allowed)
            lines.append(line)
            longest = max(longest, delay)
        return passed(f"publishers were blocked {'; '.join(lines)}").showing(name, say.span(longest), allowed)

    return on_publishers("publishers_blocked", question, during, judge, Requirement.LOAD)


def publishers_resume(within: Duration, *, during: Stretch | None = None) -> Check:
    """Publishes are confirmed again, and go on being confirmed, this soon after each alarm or fault has ended."""
    budget = arguments.seconds("within", within)
    question = "whether publishers resume"

    def judge(curves: Curves, window: Window) -> Verdict:
        causes = [window] if window.effect is not None else [e for e in episodes(curves) if e.overlaps(window)]
        if not causes:
            return inconclusive(f"there was no alarm or fault{window.during} to resume from")
        return worst_of([_resumes(curves, cause, budget) for cause in causes])

    return on_publishers("publishers_resume", question, during, judge, Requirement.LOAD)


def never_blocked(*, during: Stretch | None = None) -> Check:
    """The broker never blocks publishers, nor leaves them without confirms or at their in-flight cap for 1.5 s."""
    question = "whether publishers were blocked"

    def judge(curves: Curves, window: Window) -> Verdict:
        found = [blockage for blockage in blockages(curves) if window.overlaps(window_of(curves, blockage))]
        figure = f"Times that publishers were blocked{window.during}", f"{len(found):,}", "none allowed"
        if found:
            figures = f"at {say.span(found[0].start)}, {_lasting(curves, found[0])}"
            return failed(curves, f"publishers were blocked{window.during}", figures).showing(*figure)
        if not curves.gain(Sent, "due", window):
            return inconclusive(f"nothing was due to be published{window.during}")
        return passed(f"publishers were never blocked{window.during}").showing(*figure)

    return on_publishers("never_blocked", question, during, judge, WHOLE_LOAD)


def _resumes(curves: Curves, cause: Window, budget: float) -> Verdict:
    end, run_end = cause.end, curves.history.end
    if end >= run_end:
        return inconclusive(f"{cause.name} lasted until the end of the run")
    times, confirmed = curves.column(Sent, "at"), curves.column(Sent, "confirmed")
    rises = times[1:][np.diff(confirmed) > 0]
    what = f"publishers do not resume within {say.span(budget)} of the end of {cause.name}"
    name, allowed = f"Time to resume after {cause.name}", f"{say.span(budget)} allowed"
    all_blockages = blockages(curves)
    stuck = [b for b in all_blockages if b.start <= end and window_of(curves, b).end > end]
    # What was owed may all be confirmed in the moment between the broker's return and our seeing it.
    just_freed = any(cause.overlaps(window_of(curves, b)) for b in all_blockages) and not stuck
    nothing_owed = curves.total(Sent, "due", run_end) <= curves.total(Sent, "confirmed", end + 0.5)
    next_cause = min((other.start for other in episodes(curves) if other.start > end), default=np.inf)
    confirms = rises[rises >= end]
    later = list(islice((at for at in confirms if _keeps_confirming(curves, at, rises, next_cause)), 1))
    if len(later) or (just_freed and nothing_owed):
        delay = (
            max([float(later[0]) if len(later) else end, *(window_of(curves, b).end for b in stuck if b.announced)])
            - end
        )
        figure = name, say.span(delay), allowed
        if delay <= budget:
            return passed(f"publishers resumed {say.span(delay)} after the end of {cause.name}").showing(*figure)
        if arrival_rate(curves, Window(end, end + budget)) or stuck:
            return failed(curves, what, f"it took {say.span(delay)}").showing(*figure)
    if not stuck and not arrival_rate(curves, Window(end, end + budget)):
        return inconclusive(f"nothing was due to be published after {cause.name}; lengthen the load")
    if run_end - end < budget:
        return inconclusive(f"the run ended {say.span(run_end - end)} after {cause.name}")
    count = say.counted(round(curves.gain(Sent, "confirmed", Window(end, run_end))), "message")
    got, watched = f"only {count} got a confirm" if len(confirms) else "nothing was confirmed", say.span(run_end - end)
    return failed(curves, what, f"{got} in the {watched} after it").showing(name, f"over {watched}", allowed)


def _keeps_confirming(curves: Curves, since: float, rises: Series, until: float) -> bool:
    """Whether the confirm at `since` is followed by more for a while, as long as any are owed and no fault is on."""
    last = since
    for at in [*rises[(rises > since) & (rises <= since + KEEPS_UP + STALL)], since + KEEPS_UP + STALL]:
        silent_until = min(at, until, curves.history.end)
        owed = curves.gain(Sent, "due", Window(last, max(last, silent_until - STALL))) >= 1
        unanswered = curves.total(Sent, "due", last) - curves.settled(silent_until) >= 1
        if silent_until - last > STALL and (owed or unanswered):
            return False
        last = at
    return True


def _causes(curves: Curves, window: Window) -> list[Window]:
    if window.effect is not None:
        return [window]
    found = [episode for episode in episodes(curves) if episode.overlaps(window)]
    alarms = [window_of(curves, alarm) for alarm in alarm_spans(curves)]
    return [episode for episode in found if any(map(episode.overlaps, alarms))] or found


def _alarms(curves: Curves, window: Window) -> list[AlarmSpan]:
    return [alarm for alarm in alarm_spans(curves) if window.overlaps(window_of(curves, alarm))]


def _described(curves: Curves, alarm: AlarmSpan) -> str:
    duration = say.span(window_of(curves, alarm).duration)
    return f"a {alarm.resource} alarm on {alarm.node} at {say.span(alarm.start)}, for {duration}"


def _lasting(curves: Curves, blockage: Blockage) -> str:
    return f"for {say.span(window_of(curves, blockage).duration)} ({blockage.reason})"
