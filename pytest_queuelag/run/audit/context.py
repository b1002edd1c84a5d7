"""What each scenario of an audit gets: the queue, the consumers' pace, the budgets, and the means to start a run."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from ... import arguments, checks
from ...analysis.audit.pace import pace_on_a_backlog
from ...analysis.audit.result import ScenarioResult
from ...analysis.checks.reconnect import consumers_never_blocked
from ...analysis.evidence.needs import Requirement
from ...analysis.verdict import Check
from ...analysis.windows import Stretch
from ...arguments import Duration
from ...brokers.cluster import Cluster
from ...brokers.faults import Fault
from ...brokers.queue import Queue
from ...errors import Inconclusive
from ...load.messages import Source, source_of
from ...load.phases import MAX_RATE, Phase, idle, preload, steady
from ...recording.recording import Recording
from ..accounting.may_fail import MayFailOption
from ..control.drain import LONGEST
from ..control.proxy import Proxy
from ..live import LiveRun
from ..plan import Load
from ..trials import TrialOptions, Trials

DURATION = 8.0  # seconds of load from which a trend is judged
FEWEST_MESSAGES = 40  # in that time
PATIENCE = 20.0  # seconds that any budget allows for a client's backoff, an election and a rebalance
LONG_LOAD = 420.0  # seconds that are planned for a load that the scenario ends itself
MOST_MESSAGES = 4_000_000  # in such a load
FASTEST = 2000.0  # msg/s: the audit sends no more to keep consumers busy, or three times the rate if that is more
SHORTEST_PROBE = 0.7  # seconds of work from which a pace is taken
# The largest default buffer of a log's clients is librdkafka's, with one fetch from each partition on top of it.
LOG_BUFFER_MESSAGES, LOG_BUFFER_BYTES, FETCH_BYTES = 100_000, 64 * 2**20, 2**20
LARGE_BACKLOG = 3000  # messages on any other queue
BACKLOG_BY_PUBLISH = 500  # or so many if each takes a call to the user's own producer
OVERHEAD = 100  # about as many bytes as the harness's headers add to a message


class AuditOptions(TrialOptions, total=False):
    stage: Queue
    duration: Duration
    pace: float
    within: Duration | Mapping[str, Duration]
    memory_growth: int | str
    surge: bool
    on_scenario: Callable[[ScenarioResult], None]


class AuditContext:
    """The argument of a scenario. Each of its runs has new consumers and empty queues."""

    def __init__(self, trials: Trials, rate: float, options: AuditOptions, names: Sequence[str]) -> None:
        self._trials = trials
        self.rate = arguments.number("rate", rate, low=0.01, high=MAX_RATE / 3)
        self.queue, _ = trials.stage(options.get("stage"), "audit()")
        self.duration = max(DURATION, FEWEST_MESSAGES / self.rate)
        self.duration = arguments.seconds("duration", options.get("duration", self.duration))
        self.surge = options.get("surge", True)
        if not isinstance(self.surge, bool):
            raise arguments.refuse("surge", self.surge, "True or False")
        self.memory_check = checks.memory_bounded(growth=options.get("memory_growth"))
        self.known_pace = arguments.number("pace", options["pace"], low=0.01) if "pace" in options else None
        within = options.get("within", {})
        self._within = {
            arguments.choice("each key of within", name, names): arguments.seconds("within", budget)
            for name, budget in (within if isinstance(within, Mapping) else dict.fromkeys(names, within)).items()
        }
        self.scenario = ""  # the one that is running
        self.runs: list[LiveRun] = []

    @property
    def pause(self) -> float:
        """A short while, by default a second: an eighth of `duration`."""
        return self.duration / 8

    @property
    def pace(self) -> float:
        """The most messages a second that the consumers finish. It is measured once, on a small backlog."""
        if self.known_pace is not None:
            return self.known_pace
        # Where only commits show the progress, even the smallest backlog seems to take until the next commit.
        parts = [part.curves for live in self.runs if live.ended for part in live.recording.queues.values()]
        step = max((curves.commit_interval for curves in parts if curves.by_commits), default=0)
        count = max(20, math.ceil(4 * self.rate * max(1, step)))
        while self.known_pace is None:
            run = self.run([idle(0.2), preload(count)], drain=max(PATIENCE, 2 * count / self.rate))
            found = min(filter(None, (pace_on_a_backlog(part.curves) for part in run.queues.values())), default=None)
            if found is None or found.seconds >= SHORTEST_PROBE or count >= self._fastest:
                self.known_pace = min(found.rate, self._fastest) if found else self.rate
            elif found:
                count = math.ceil(min(3 * found.rate, self._fastest))
        return self.known_pace

    @property
    def cluster(self) -> Cluster:
        """The cluster that takes the load."""
        return cast(Cluster, self._trials.target.cluster)

    @property
    def proxies(self) -> Sequence[Proxy]:
        return self._trials.proxies.opened

    @property
    def messages(self) -> Source:
        return source_of(self._trials.options.get("messages"))

    @property
    def next_id(self) -> int:
        """The number of the next run's first message."""
        return self._trials.next_id

    @property
    def tracks_messages(self) -> bool:
        """Whether a witness, or Workers, show which messages were processed."""
        return any(plan.witness or plan.has_workers for plan in self._trials.plans)

    @property
    def no_loss(self) -> list[Check]:
        """`nothing_lost()`, if the audit has the evidence for it. Other checks still fail on any loss that shows."""
        return [checks.nothing_lost()] if self.tracks_messages else []

    @property
    def no_errors(self) -> list[Check]:
        """A check that no attempt fails, if the audit has the evidence for it and the test expects no failures."""
        wanted = self.tracks_messages and "may_fail" not in self._trials.options
        return [checks.error_rate_below(0, of="handling")] if wanted else []

    @property
    def not_blocked(self) -> list[Check]:
        """The check that no alarm blocks a consuming connection, if the relay can see that."""
        observed = all(plan.consumers and plan.consumers.setup.observed for plan in self._trials.plans)
        return [consumers_never_blocked()] if observed else []

    def load(self, *, rate: float | None = None, backlog: Duration = 0) -> list[Phase]:
        """A load for the scenario to end, by default at the usual rate. It begins with so many seconds of work."""
        rate, seconds = rate or self.rate, arguments.seconds("backlog", backlog, zero=True)
        head = [idle(0.2), preload(self.work(seconds))] if seconds else []
        return [*head, steady(rate, min(LONG_LOAD + 8 * self.duration, MOST_MESSAGES / rate))]

    def work(self, seconds: float) -> int:
        """The number of messages that keep the consumers busy for so long."""
        return math.ceil(self.pace * seconds)

    def budget(self, backlog: float = 0, *, under_load: bool = True) -> float:
        """The seconds allowed for a backlog: twice what it takes at the consumers' pace, and 20 more."""
        if self.scenario in self._within:
            return self._within[self.scenario]
        spare = max(self.pace - self.rate * under_load, self.rate / 10) if backlog else 1
        return min(LONGEST, math.ceil(PATIENCE + 2 * backlog / spare))

    def start(self, load: Load | None = None, drain: float | None = None, **options: Any) -> LiveRun:
        """As `queuelag.start`, with the audit's queue, consumers and options, and by default its `load()`."""
        _ = self.pace  # measuring it empties the queues, so that must not happen during the run
        return self._start(self.load() if load is None else load, drain, **options)

    def run(self, load: Load, drain: float | None = None, **options: Any) -> Recording:
        with self._start(load, drain, **options) as live:
            pass
        return live.recording

    def _start(self, load: Load, drain: float | None, **options: Any) -> LiveRun:
        self.empty_queues()
        self.runs.append(live := self._trials.start(load, self._trials.stages, drain, **options))
        return live

    def recover(self, live: LiveRun, after: Stretch, backlog: float | None = None) -> list[Check]:
        """Waits until the consumers have caught up or their budget is spent, ends the load, and returns the checks.

        By default, `backlog` is all that arrived during the fault.
        """
        if backlog is None:
            assert isinstance(after, Fault)
            backlog = self.rate * ((after.ended or 0) - (after.began or 0))
        budget = self.budget(backlog)
        live.end_load(drain=None if live.wait_for_recovery(after, budget) else self.pause)
        if not isinstance(after, Fault):
            return [checks.drains_within(budget, after=after), *self.no_loss]
        return [
            checks.recovers_within(budget, after=after),
            checks.consumers_return(budget, after=after),
            *self.no_loss,
        ]

    def recover_with_publishers(self, live: LiveRun, after: Fault, backlog: float | None = None) -> list[Check]:
        """As `recover`, after a fault of the broker. The user's own producer may fail during it, and must resume."""
        found = [*self.recover(live, after, backlog), checks.publishers_resume(self.budget(), during=after)]
        return [replace(check, needs=check.needs & ~Requirement.ENQUEUED) for check in found]

    def await_commit(self, live: LiveRun) -> None:
        """On a log, waits for the group's next commit. A commit that runs ahead of the work does harm only then."""
        if (sample := live.sample) and sample.positions:
            live.wait_until(lambda: live.sample and live.sample.positions > sample.positions, self.duration)

    def large_backlog(self) -> int | None:
        """More messages than any client buffers by default. None where the audit cannot see or send that."""
        first = self._trials.plans[0]
        if not (first.consumers and first.consumers.setup.observed and first.queue.traits.shows_backlog):
            return None
        if "publish" in self._trials.options:
            return None if first.queue.traits.commits_offsets else BACKLOG_BY_PUBLISH
        if not first.queue.traits.commits_offsets:
            return max(LARGE_BACKLOG, self.work(2 * self.duration))
        fetches = (first.queue.partitions or 1) * FETCH_BYTES / self.message_size
        buffer = min(LOG_BUFFER_MESSAGES, LOG_BUFFER_BYTES / self.message_size)
        return math.ceil(1.2 * (buffer + fetches) * first.consumers.count)

    def may_fail_too(self, numbers: Sequence[int], total: int) -> MayFailOption:
        """The test's `may_fail=`, widened to these of a run's `total` messages."""
        given, source = self._trials.options.get("may_fail"), self.messages
        if given is None or callable(given):
            return lambda n: n in numbers or bool(given and given(n))
        if isinstance(given, str) and not given.strip().endswith("%"):
            return lambda n: n in numbers or source(n).type == given
        return min(1.0, arguments.share("may_fail", given) + len(numbers) / total)

    @contextmanager
    def bad_results_explained(self) -> Iterator[None]:
        """A witness raises, or returns what is no id, once the consumers have stored a malformed message."""
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            if not any(plan.witness for plan in self._trials.plans):
                raise
            raise Inconclusive(
                "the witness could not be read, so the consumers may have stored a malformed message as a result. "
                f"Make them refuse such a message. The error: {error}"
            ) from error

    def reset_queues(self) -> None:
        for queue, consumers in self._trials.stages.items():
            if consumers:
                queue.reset()

    def empty_queues(self) -> None:
        for queue in self._trials.stages:
            queue.remove_members()
        if obstacle := self._trials.clear(self._trials.stages, self.rate):
            raise Inconclusive(f"before the scenario, {obstacle}")
        for queue in self._trials.stages:  # a consumer that keeps its own offsets would read what was discarded
            queue.delete_records()

    @property
    def _fastest(self) -> float:
        return max(FASTEST, 3 * self.rate)

    @property
    def message_size(self) -> float:
        """About how many bytes a message has, with its headers."""
        source = self.messages
        return OVERHEAD + sum(len(source(self.next_id + n).body) for n in range(20)) / 20
