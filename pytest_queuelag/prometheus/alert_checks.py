"""Checks on the user's own alert rules."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from .. import arguments
from ..analysis import wording as say
from ..analysis.checks.windowed import OWN_PACE, windowed
from ..analysis.evidence.flaw import FlawKind
from ..analysis.evidence.needs import WHOLE_LOAD, Requirement, first_flaw
from ..analysis.evidence.readings import missing_samples
from ..analysis.measures.curves import Curves
from ..analysis.measures.messages.flow import episodes
from ..analysis.measures.timeline import runs
from ..analysis.verdict import Check, Verdict, failed, inconclusive, passed
from ..analysis.windows import Stretch, Window
from ..arguments import Duration
from ..errors import UsageError
from ..recording.entries import Sent
from .dialects import assumed_sources
from .evaluation import AlertEvaluator, Evaluation, NoEvidence
from .promql import duration_text
from .promtool import Promtool
from .rules import RulesFiles, read_alert

Labels = Mapping[str, str] | str


def alert_fires(
    rules_file: RulesFiles,
    name: str,
    within: Duration | None = None,
    *,
    during: Stretch | None = None,
    stretch: float | None = None,
    labels: Labels | None = None,
    queue: str | None = None,
    group: str | None = None,
) -> Check:
    """The alert fires: with `within`, this soon after the run or `during` began, by the rule's own clock.

    A second of the run stands for `stretch` seconds; by default, for as few as the rule needs. `labels` are added to
    every series, and `queue` and `group` are the names that the rule expects.
    """
    limit = None if within is None else arguments.seconds("within", within)
    evaluator = _evaluator(rules_file, name, stretch, labels, queue, group)
    if limit is not None and limit < (hold := min(evaluator.alert.holds)):
        raise UsageError(
            f"{name} has `for: {duration_text(hold)}`, so it cannot fire within {duration_text(limit)}: "
            "within= goes by the rule's clock, not the run's"
        )
    in_time = "" if limit is None else f" within {duration_text(limit)}"

    def judge(curves: Curves, window: Window, evaluation: Evaluation) -> Verdict:
        deadline = window.end if limit is None else window.start + limit / evaluation.stretch
        earlier = evaluation.firing[evaluation.times < window.start]
        if len(earlier) and earlier[-1]:
            raise NoEvidence(f"it was firing already at the start of {window.name}")
        first = _first_firing(evaluation, window, evaluator)
        _require_readings(evaluation, Window(0, min(window.end, deadline, np.inf if first is None else first)))
        budget = "must fire" if limit is None else f"{duration_text(limit)} allowed"
        figure = _figure(name, evaluation, window, first, budget)
        if first is not None and first <= deadline + 1e-6:
            allowed = "" if limit is None else f"; {budget}"
            return passed(f"{name} fires {_when(evaluation, window, first)}{allowed}").showing(*figure)
        if evaluation.doubt:
            raise NoEvidence(evaluation.doubt)
        if deadline > window.end + 1e-6:
            covered = duration_text(window.duration * evaluation.stretch)
            raise NoEvidence(
                f"it has not fired in the {covered} there are{_clock(evaluation)}; "
                "a longer run or a larger stretch= would tell"
            )
        if limit is None:
            _require_decided(evaluation, window, evaluator)
        figures = _silence(evaluation, window) if first is None else f"it fires {_when(evaluation, window, first)}"
        what = f"{name} does not fire{in_time}{window.during}"
        return failed(curves, what, figures, _backlog(curves, window)).showing(*figure)

    return _check("alert_fires", f"whether {name} fires{in_time}", evaluator, during, judge)


def alert_silent(
    rules_file: RulesFiles,
    name: str,
    *,
    during: Stretch | None = None,
    stretch: float | None = None,
    labels: Labels | None = None,
    queue: str | None = None,
    group: str | None = None,
) -> Check:
    """The alert never fires, although the run gave it the data and the time to. The options are alert_fires'."""
    evaluator = _evaluator(rules_file, name, stretch, labels, queue, group)
    question = f"whether {name} stays silent"

    def judge(curves: Curves, window: Window, evaluation: Evaluation) -> Verdict:
        first = _first_firing(evaluation, window, evaluator)
        _require_readings(evaluation, Window(0, window.end if first is None else first))
        figure = _figure(name, evaluation, window, first, "must stay silent")
        if first is not None:
            what, figures = f"{name} is not silent{window.during}", f"it fires {_when(evaluation, window, first)}"
            return failed(curves, what, figures, _backlog(curves, window)).showing(*figure)
        if evaluation.doubt:
            raise NoEvidence(evaluation.doubt)
        # A broker that lets nothing in is a result that an alert may miss, so this check weighs that itself.
        if (flaw := first_flaw(curves, window, WHOLE_LOAD)) and flaw.kind is not FlawKind.NOTHING_CONFIRMED:
            raise NoEvidence(flaw.text)
        if flaw and not _kept_out(curves, window):
            raise NoEvidence(f"no message got into the queue{window.during}, and no fault, alarm or limit explains it")
        _require_decided(evaluation, window, evaluator)
        return passed(f"{name} stays silent{window.during}: {_silence(evaluation, window)}").showing(*figure)

    return _check("alert_silent", question, evaluator, during, judge, OWN_PACE)


def _check(
    check: str,
    question: str,
    evaluator: AlertEvaluator,
    during: Stretch | None,
    judge: Callable[[Curves, Window, Evaluation], Verdict],
    needs_to_fail: Requirement = Requirement.LOAD,
) -> Check:
    def judge_evaluated(curves: Curves, window: Window) -> Verdict:
        try:
            if not np.isfinite(curves.backlog).any():
                raise NoEvidence(missing_samples(curves, window))
            verdict = judge(curves, window, evaluator.evaluate(curves, window))
        except NoEvidence as flaw:
            return inconclusive(str(flaw))
        metrics = [selector.metric or selector.text for selector in evaluator.alert.selectors]
        return replace(verdict, message="\n".join([verdict.message, *assumed_sources(metrics)]))

    return windowed(check, question, during, judge_evaluated, Requirement.LOAD, needs_to_fail=needs_to_fail)


def _evaluator(
    files: RulesFiles, name: str, stretch: object, labels: object, queue: object, group: object
) -> AlertEvaluator:
    factor = None if stretch is None else arguments.number("stretch", stretch, low=1)
    names = [None if given is None else _text(what, given) for what, given in (("queue", queue), ("group", group))]
    added, promtool = _labels({} if labels is None else labels), Promtool()
    return AlertEvaluator(read_alert(files, name, promtool), promtool, factor, added, *names)


def _labels(given: object) -> dict[str, str]:
    if isinstance(given, str) and all("=" in pair for pair in given.split()):
        given = dict(pair.split("=", 1) for pair in given.split())
    if not isinstance(given, Mapping):
        raise arguments.refuse("labels", given, "a dict, or text such as 'job=rabbitmq env=prod'")
    for label in given:
        if not isinstance(label, str) or not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", label):
            raise arguments.refuse("a key of labels", label, "the name of a Prometheus label")
        if label in ("le", "partition", "status", "resource"):
            raise UsageError(f"labels cannot set {label!r}, which tells the recording's series apart")
    return {label: _text(f"labels[{label!r}]", value) for label, value in given.items()}


def _text(name: str, value: object) -> str:
    """Checks a name. A command line turns a name such as 7 into a number, so that is accepted too."""
    return arguments.text(name, str(value) if type(value) is int else value)


def _kept_out(curves: Curves, window: Window) -> bool:
    """Whether the broker kept the messages out, and not a broken producer or route."""
    full = curves.gain(Sent, "refusals", window) and curves.known(curves.backlog, window)[1].any()
    return bool(full) or any(map(window.overlaps, episodes(curves)))


def _require_readings(evaluation: Evaluation, window: Window) -> None:
    if flaw := evaluation.gap(window):
        raise NoEvidence(flaw)


def _require_decided(evaluation: Evaluation, window: Window, evaluator: AlertEvaluator) -> None:
    """Raises NoEvidence if the rule ended up pending for half its `for` or more. Less than that may be noise."""
    last = [period for period in _pending(evaluation, window) if period.end >= evaluation.times[-1]]
    if last and (waited := last[0].duration * evaluation.stretch) >= min(filter(None, evaluator.alert.holds)) / 2:
        raise NoEvidence(f"it had been pending for {duration_text(waited)} when the run ended; a longer run would tell")


def _first_firing(evaluation: Evaluation, window: Window, evaluator: AlertEvaluator) -> float | None:
    """When the alert first fires. Firing that was over by the time its windows were full does not count."""
    times, firing = evaluation.times, evaluation.firing
    moments = times[firing & (times >= window.start) & (times <= window.end)]
    if not len(moments):
        return None
    filling = slice(np.searchsorted(times * evaluation.stretch, evaluator.alert.reach) + 1)
    moments = moments[moments > times[filling][~firing[filling]].max(initial=-1)]
    if not len(moments):
        raise NoEvidence("it fired only while its windows reached back to before the run; begin with a calm phase")
    return float(moments[0])


def _pending(evaluation: Evaluation, window: Window) -> list[Window]:
    marks = evaluation.pending & (evaluation.times <= window.end)
    return [period for period in runs(evaluation.times, marks[:-1] & marks[1:]) if period.overlaps(window)]


def _when(evaluation: Evaluation, window: Window, moment: float) -> str:
    since = f" of {window.name}" if window.name else ""
    if evaluation.stretch == 1:
        return f"after {say.span(moment - window.start)}{since}"
    after = duration_text((moment - window.start) * evaluation.stretch)
    return f"after {after}{since} ({say.span(moment)} into the run, stretched {evaluation.stretch:g} times)"


def _figure(
    name: str, evaluation: Evaluation, window: Window, first: float | None, budget: str
) -> tuple[str, str, str]:
    """A tile's texts: when the alert first fired, by the rule's clock."""
    value = "silent" if first is None else f"fires after {duration_text((first - window.start) * evaluation.stretch)}"
    return f"{name}{window.during}", value, budget


def _silence(evaluation: Evaluation, window: Window) -> str:
    longest = max((period.duration for period in _pending(evaluation, window)), default=0.0)
    state = f"pending for {duration_text(longest * evaluation.stretch)} at most" if longest else "never pending"
    return f"{state} in {duration_text(window.duration * evaluation.stretch)}{_clock(evaluation)}"


def _clock(evaluation: Evaluation) -> str:
    return "" if evaluation.stretch == 1 else f" (the run stretched {evaluation.stretch:g} times)"


def _backlog(curves: Curves, window: Window) -> str:
    _, backlog = curves.known(curves.backlog, window)
    return f"The backlog peaks at {backlog.max():,.0f} and ends at {backlog[-1]:,.0f}." if len(backlog) else ""
