"""Runs the scenarios of an audit one after another, and turns each into a result."""

import inspect
import time
from collections.abc import Iterable, Sequence

from ... import arguments, checks
from ...analysis.audit.causes import cause_of, in_view_of, note_on
from ...analysis.audit.result import NOT_RUN, Audit, ScenarioResult
from ...analysis.diagnosis.finding import Finding
from ...analysis.verdict import Status, Verdict, worst_first
from ...brokers.queue import Target
from ...errors import BrokerError, ChecksFailed, HarnessError, Inconclusive, UsageError
from ...recording.causes import EventKind
from ...recording.recording import Recording
from ..control.attach import ConsumerExited
from ..control.proxy import Proxies
from ..observer import Observer
from ..plan import ConsumersByQueue
from ..trials import Trials
from .context import AuditContext, AuditOptions
from .obstacles import obstacle_to
from .scenarios import BY_NAME, SCENARIOS, Scenario

Scenarios = str | Scenario | Iterable[str | Scenario]
LONGER = 5  # times the duration, for a second attempt at a scenario that could not be decided


def chosen_scenarios(scenarios: Scenarios) -> dict[str, Scenario]:
    given = list(scenarios) if isinstance(scenarios, Iterable) and not isinstance(scenarios, str) else [scenarios]
    found = [each if callable(each) else BY_NAME[arguments.choice("each scenario", each, SCENARIOS)] for each in given]
    if not found:
        raise arguments.refuse("scenarios", given, f"at least one of {', '.join(SCENARIOS)}")
    return {getattr(scenario, "__name__", "own"): scenario for scenario in found}


class Auditor:
    """It checks all its arguments before the first scenario."""

    def __init__(
        self,
        target: Target,
        consumers: ConsumersByQueue,
        rate: float,
        scenarios: Scenarios,
        options: AuditOptions,
        observer: Observer,
        metrics: str = "",
        proxies: Proxies | None = None,
    ) -> None:
        for name in options:
            arguments.choice("an option of the audit", name, AuditOptions.__annotations__)
        self._scenarios = chosen_scenarios(scenarios)
        self._on_scenario = options.get("on_scenario", lambda result: None)
        self._trials = trials = Trials(target, consumers, options, observer, metrics, proxies or Proxies())
        self._context = AuditContext(trials, rate, options, [*dict.fromkeys([*SCENARIOS, *self._scenarios])])
        own = [name for name, scenario in self._scenarios.items() if scenario is BY_NAME.get(name)]
        self._obstacles = {name: why for name in own if (why := obstacle_to(name, trials, self._context.queue))}
        for name, why in self._obstacles.items() if scenarios is not SCENARIOS else ():
            raise UsageError(f"the scenario {name} cannot be run: {why}")

    def run(self) -> Audit:
        __tracebackhide__ = True
        context, trials, results = self._context, self._trials, dict[str, ScenarioResult]()
        # A witness keeps whatever a consumer makes of a malformed message, which later scenarios would stumble over.
        order = sorted(self._scenarios, key=lambda name: (name != "steady", name == "malformed"))
        try:
            for number, name in enumerate(order, 1):
                trials.observer.announce(f"{name}, {number} of {len(order)}")
                if name in self._obstacles:
                    results[name] = ScenarioResult(name, NOT_RUN, self._obstacles[name])
                elif "steady" in results and results["steady"].status != "pass":
                    results[name] = ScenarioResult(name, NOT_RUN, "steady must pass first")
                else:
                    results[name] = self._decide(name, results.values())
                self._on_scenario(results[name])
        finally:
            trials.observer.announce("")
        for queue in trials.stages:
            queue.remove_members()
            if queue.ours:
                queue.discard_backlog()
        judged = [recording for result in results.values() for recording in result.recordings]
        recordings = [*trials.without_load, *(live.recording for live in context.runs if live.ended)]
        return Audit(
            trials.target.cluster.broker,
            trials.target.name,
            context.rate,
            context.known_pace,
            context.tracks_messages,
            {name: results[name] for name in self._scenarios},
            tuple(each for each in recordings if not any(each is other for other in judged)),
        )

    def _decide(self, name: str, earlier: Iterable[ScenarioResult]) -> ScenarioResult:
        """Runs a scenario, and once more for longer if that was not enough. What steady needed, the others get too."""
        __tracebackhide__ = True
        context, began = self._context, time.monotonic()
        context.scenario, usual = name, context.duration
        status, message, finding, recordings = self._attempt(name)
        if status == "inconclusive":
            context.duration *= LONGER
            status, message, finding, recordings = self._attempt(name)
            steps = [part.curves.commit_interval for run in recordings for part in run.queues.values()]
            context.duration = (
                max(usual, min(context.duration, 8 * max(steps, default=0))) if name == "steady" else usual
            )
        scenario, finding = self._scenarios[name], in_view_of(earlier, finding)
        description = _first_line(inspect.getdoc(scenario) or "") if inspect.isroutine(scenario) else ""
        return ScenarioResult(name, status, message, finding, time.monotonic() - began, tuple(recordings), description)

    def _attempt(self, name: str) -> tuple[Status, str, Finding | None, Sequence[Recording]]:
        __tracebackhide__ = True
        context, error = self._context, None
        earlier = len(context.runs)
        try:
            self._scenarios[name](context)
        except (ChecksFailed, Inconclusive, HarnessError, BrokerError, UsageError) as raised:
            error = raised
        ended = [live.recording for live in context.runs[earlier:] if live.ended]
        if error and ended and not len(ended[-1].verdicts) and _has_an_exit(ended[-1]):
            try:  # the exit kept the scenario from going on, and fails any check
                ended[-1].expect(checks.lag_bounded())
            except (ChecksFailed, Inconclusive) as raised:
                error = raised
        judged = [recording for recording in ended if len(recording.verdicts)]
        if judged and not all(verdicts := judged[-1].verdicts):
            worst = _most_telling(verdicts)
            return worst.status, _first_line(worst.message), cause_of(judged[-1], verdicts), judged
        if error is None:
            if not judged:
                raise UsageError(f"the scenario {name} judged none of its runs: call expect() on each")
            message = "; ".join(_first_line(recording.verdicts[0].message) for recording in judged)
            return "pass", message, next(filter(None, map(note_on, judged)), None), judged
        # Consumers that have never started show a mistake in the test.
        started = any(live.ended for live in context.runs)
        if (isinstance(error, UsageError) and name != "malformed") or not started:
            raise error
        if isinstance(error, ConsumerExited):
            how, _, log = str(error).partition("\n")
            finding = Finding("consumers_gone", log, "It must start on any backlog, and after any earlier end.")
            return "fail", f"{how} before it had attached", finding, judged
        return "fail" if isinstance(error, ChecksFailed) else "inconclusive", str(error), None, judged


def _most_telling(verdicts: Iterable[Verdict]) -> Verdict:
    """Returns the worst verdict. A loss says more than the recovery that it also fails."""
    return worst_first(sorted(verdicts, key=lambda verdict: verdict.check != "nothing_lost"))[0]


def _has_an_exit(recording: Recording) -> bool:
    exits = (EventKind.CONSUMER_EXITED, EventKind.SERVICE_EXITED)
    return any(part.curves.events(*exits) for part in recording.queues.values())


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
