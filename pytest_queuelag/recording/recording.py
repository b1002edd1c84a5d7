"""A finished run, with its measures and the means to judge it."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from .. import arguments
from ..analysis.checks.gate import judge_together
from ..analysis.diagnosis.failures import further_causes
from ..analysis.diagnosis.finding import Finding
from ..analysis.diagnosis.rules import diagnose
from ..analysis.diagnosis.states import time_in_words
from ..analysis.evidence.summary import summary
from ..analysis.measures.curves import Curves, RunCurves
from ..analysis.measures.latency.durations import Durations, durations
from ..analysis.measures.latency.handling import handling_times
from ..analysis.measures.latency.time_lag import results_owed, time_lag, time_lag_by_partition
from ..analysis.measures.messages.account.ids import MessageIdLists, id_lists
from ..analysis.measures.messages.account.places import lost_at
from ..analysis.measures.messages.backlog import BacklogSummary, backlog_of
from ..analysis.measures.messages.counts import Counts, counts_of
from ..analysis.measures.messages.drain import drain_time
from ..analysis.measures.messages.flow import AlarmSpan, Blockage, alarm_spans, blockages
from ..analysis.measures.messages.rates import finish_rate
from ..analysis.measures.messages.stage_summary import StageSummary, stage_of
from ..analysis.measures.messages.witnessed import reading_interval
from ..analysis.measures.time.account import TimeSpent, time_account
from ..analysis.measures.time.consumer_count import consumer_seconds
from ..analysis.measures.time.dependencies import Dependency, dependencies_of
from ..analysis.measures.time.profile import ProfileLine, profile_of
from ..analysis.measures.time.programs import ConsumerSummary, summaries_of
from ..analysis.verdict import Check, Status, Verdict, as_checks, worst_first
from ..analysis.verdict_list import Verdicts
from ..analysis.windows import Stretch, faults, name_of, named, under_load, whole_run
from ..errors import ChecksFailed, Inconclusive, UsageError
from . import history as file
from .entries import Event, FaultSpan, Judgement, PhaseSpan, Setup
from .history import History

Row = tuple[str, str]
OnJudged = Callable[["Recording", list[Verdict]], str]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    width = max((len(label) for label, _ in rows), default=0) + 2
    return "\n".join(label.ljust(width) + text.replace("\n", "\n" + " " * width) for label, text in rows)


def failure(status: Status, rows: Sequence[Row]) -> AssertionError:
    """Returns the error for a result that did not pass. Its first line is the reason, for pytest's short summary."""
    worst = next((text for label, text in rows if label == status.upper()), rows[0][1])
    reason = worst.partition("\n")[0]
    return (ChecksFailed if status == "fail" else Inconclusive)(f"{reason}\n{aligned(rows)}")


class Recording:
    """All that a run recorded, which never changes. Times are in seconds, rates per second, and None is unknown.

    With several queues, checks and findings cover each on its own, and measures are asked of one: `run[queue]`.
    """

    def __init__(
        self,
        *histories: History,
        on_judged: OnJudged | None = None,
        run: RunCurves | None = None,
    ):
        """`run` has all the run's queues, where this recording is the part for one of them."""
        self._histories = histories
        self._run = run or RunCurves(histories)
        self._on_judged = on_judged
        self._verdicts: list[Verdict] = []
        self._on_read: Callable[[], None] | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recording":
        """Opens a saved run, so that it can be judged again."""
        histories, judgements = file.load(Path(path))
        loaded = cls(*histories)
        loaded._verdicts = [
            Verdict(j.status, j.message, j.check, j.budgets, j.evidence, figures=j.figures) for j in judgements
        ]
        return loaded

    def save(self, path: str | os.PathLike[str], verdicts: Iterable[Verdict] | None = None) -> None:
        """Writes the recording to a file with these verdicts, by default those that `expect` has given."""
        self._note_read()
        judgements = [
            Judgement(
                status=v.status,
                message=v.message,
                check=v.check,
                budgets=v.budgets,
                evidence=v.evidence,
                figures=v.figures,
            )
            for v in (self._verdicts if verdicts is None else verdicts)
        ]
        file.save(self._histories, Path(path), judgements)

    def __repr__(self) -> str:
        return f"<recording of {', '.join(self.queues)}, {self._histories[0].end:.1f} s>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recording) and self._histories == other._histories

    def __getitem__(self, queue: object) -> "Recording":
        """The part for one queue, given as itself or by its name in `queues`."""
        name = getattr(queue, "name", queue)
        label = f"{name}/{getattr(queue, 'group', None) or getattr(getattr(queue, 'cluster', None), 'label', '')}"
        return self.queues[label if label in self.queues else arguments.choice("the queue", name, self.queues)]

    def includes(self, other: "Recording") -> bool:
        return any(other._histories[0] is history for history in self._histories)

    def tracked(self, on_read: Callable[[], None]) -> "Recording":
        """A copy for a test, which calls `on_read` when a measure or a verdict of it is read, or when it is saved."""
        copy = self._sharing_curves(self._histories, self._on_judged, on_read)
        copy._verdicts = self._verdicts
        return copy

    def judge(self, *checks: Check) -> Verdicts:
        """One verdict for each check, in a list that is true only if there is one and all passed.

        With several queues, a check passes only if it does on each.
        """
        return Verdicts(judge_together(as_checks(checks), self._all_curves), self._on_read)

    def expect(self, *checks: Check) -> Verdicts:
        """Judge all the checks, and raise an AssertionError that shows them all unless each passes."""
        __tracebackhide__ = True
        if not checks:
            raise UsageError("expect() needs at least one check, such as checks.lag_bounded()")
        self._note_read()
        verdicts = self.judge(*checks)
        report = self._keep(self, verdicts)
        if all(verdicts):
            return verdicts
        rows = self.rows(verdicts) + ([("report", report)] if report else [])
        raise failure(worst_first(verdicts)[0].status, rows)

    def rows(self, verdicts: list[Verdict]) -> list[Row]:
        """Labelled lines for a report: the verdicts, worst first, their causes, and the quality of the evidence."""
        several = len(self._histories) > 1
        findings = [] if all(verdicts) else self.causes_of(verdicts)
        timed = [] if all(verdicts) else [c for c in self._all_curves if c.samples and not c.setup.link]
        return [
            *((verdict.status.upper(), verdict.message) for verdict in worst_first(verdicts)),
            *(("why", f"{f.code}{f' ({f.queue})' if several else ''}: {f.message}") for f in findings),
            *(("time", f"{c.setup.queue}: " * several + time_in_words(c)) for c in timed),
            *(
                ("load", f"{c.setup.queue}: {summary(c)}" if several else summary(c))
                for c in self._all_curves
                if c.evidence.arrivals_known or not several
            ),
        ]

    def causes_of(self, verdicts: Sequence[Verdict]) -> list[Finding]:
        """The run's findings, and a cause for each of these failed verdicts that they leave open."""
        return [*self.findings, *further_causes(self._all_curves, verdicts, self.findings)]

    @cached_property
    def queues(self) -> "dict[str, Recording]":
        """The part of the recording for each queue, by name. `run[queue]` gives one."""
        if len(self._histories) == 1:
            return {self._histories[0].setup.queue: self}
        return {h.setup.queue: self._sharing_curves([h], self._keep, self._on_read) for h in self._histories}

    @property
    def verdicts(self) -> Verdicts:
        """The verdicts that `expect` has given, including those that were saved with the run."""
        return Verdicts(self._verdicts)

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the run. The first finding is the cause."""
        return [found for recording in self.queues.values() for found in recording._findings]

    @property
    def curves(self) -> Curves:
        return self._curves

    @property
    def faults(self) -> dict[str, FaultSpan]:
        """The run's faults, by the names that `during=` and `after=` take."""
        self._note_read()
        return faults(self._histories[0])

    @property
    def history(self) -> History:
        if len(self._histories) > 1:
            raise UsageError(f"this run has the queues {list(self.queues)}, and a sum would hide one: ask run[queue]")
        self._note_read()
        return self._histories[0]

    @property
    def setup(self) -> Setup:
        return self.history.setup

    @property
    def phases(self) -> tuple[PhaseSpan, ...]:
        """The phases of the load, each with its name, start and end."""
        return self.setup.phases

    @property
    def events(self) -> tuple[Event, ...]:
        """What happened during the run, such as a consumer's exit, each with its time, kind and detail."""
        return self.history.all(Event)

    @property
    def alarms(self) -> list[AlarmSpan]:
        """When each node had a memory or disk alarm."""
        return alarm_spans(self._curves)

    @property
    def blocked(self) -> list[Blockage]:
        """When publishers could not get their messages in, and why."""
        return blockages(self._curves)

    @property
    def counts(self) -> Counts:
        """What became of the messages."""
        return counts_of(self._curves)

    @property
    def ids(self) -> MessageIdLists:
        """Which messages were lost, duplicated and dead-lettered, over all the run's queues."""
        self._note_read()
        return id_lists(self._all_curves)

    @property
    def requests(self) -> dict[str, int]:
        """The harness's API requests by action, where the broker charges for them."""
        return dict(self._curves.ledger.requests)

    @property
    def backlog(self) -> BacklogSummary:
        """The backlog's peak, final size and trend."""
        return backlog_of(self._curves)

    @property
    def time_lag(self) -> Durations:
        """The times from each message's due time until a consumer took it."""
        return time_lag(self._curves)

    @property
    def time_lag_by_partition(self) -> dict[int, Durations]:
        """Each partition's time lag, which is always inferred from the broker's progress."""
        return time_lag_by_partition(self._curves)

    @property
    def publish_latency(self) -> Durations:
        """The times from each message's due time until the broker confirmed it."""
        return durations(self.history, "publish_latency")

    @property
    def handling_time(self) -> Durations:
        """The times that consumers spent on each message. `of_type(name)` gives those of one type or task."""
        return handling_times(self._curves)

    @property
    def time_spent(self) -> TimeSpent:
        """The share of the consumers' time in each state while messages waited, counted by slot."""
        return time_account(self._curves).split(whole_run(self.history))

    @property
    def profile(self) -> list[ProfileLine]:
        """The lines of a Python consumer on which its handlers spent their time under load, largest share first."""
        return profile_of(self._curves, under_load(self.history))

    @property
    def consumers(self) -> list[ConsumerSummary]:
        """One record for each copy of a Command or a Container that the run started."""
        return summaries_of(self.history)

    @property
    def dependencies(self) -> list[Dependency]:
        """The calls through each `proxy()` for each message, with the dependency that took most time first."""
        return dependencies_of(self._curves, whole_run(self.history))

    @property
    def consumer_seconds(self) -> float | None:
        """The time for which the run's consumers ran, summed over them. None unless the run started them."""
        return consumer_seconds(self._curves)

    @property
    def stages(self) -> list[StageSummary]:
        """The rate, peak backlog and waiting time of each queue: first those that the load feeds, then as listed."""
        self._note_read()
        return sorted(map(stage_of, self._all_curves), key=lambda stage: stage.later)

    @property
    def end_to_end(self) -> Durations:
        """The times from each message's due time until the last witness had its result."""
        self._note_read()
        later = [c for c in self._all_curves if c.evidence.witness and not c.evidence.arrivals_known]
        ends = later[-1:] or self._all_curves
        parts = [part for curves in ends for part in results_owed(curves)]
        return Durations(parts, max(reading_interval(curves, share=1.0) for curves in ends))

    def drain_time(self, after: Stretch | None = None) -> float | None:
        """Seconds from the end of a phase, a fault or the load until the backlog was back down. None if not seen."""
        name = name_of("after", after)
        return drain_time(self._curves, None if name is None else named(self.history, "after", name))

    def throughput(self, during: Stretch | None = None) -> float | None:
        """Messages finished a second in a phase or a fault, by default while the load ran."""
        name = name_of("during", during)
        return finish_rate(
            self._curves, under_load(self.history) if name is None else named(self.history, "during", name)
        )

    def _keep(self, judged: "Recording", verdicts: list[Verdict]) -> str:
        """Keeps verdicts with the run, and gives the place of the report that will show them."""
        self._verdicts += [verdict for verdict in verdicts if verdict not in self._verdicts]
        return self._on_judged(judged, verdicts) if self._on_judged else ""

    @cached_property
    def _findings(self) -> list[Finding]:
        elsewhere = {"messages_dropped": lost_at(self._curves)}
        return [found.of(elsewhere.get(found.code) or self.setup.queue) for found in diagnose(self._curves)]

    @property
    def _curves(self) -> Curves:
        return self._run[self.history.setup.queue]

    @property
    def _all_curves(self) -> list[Curves]:
        return [self._run[history.setup.queue] for history in self._histories]

    def _sharing_curves(
        self, histories: Sequence[History], on_judged: OnJudged | None, on_read: Callable[[], None] | None
    ) -> "Recording":
        other = Recording(*histories, on_judged=on_judged, run=self._run)
        other._on_read = on_read
        return other

    def _note_read(self) -> None:
        if self._on_read:
            self._on_read()
