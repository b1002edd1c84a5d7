"""The object that the `queuelag` fixture gives to a test."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar, Unpack

from ..analysis.audit.result import Audit
from ..analysis.baseline import measures as baseline_measures
from ..analysis.baseline.file import Entry
from ..analysis.capacity.result import Capacity, needed_rate
from ..analysis.capacity.scaling import Scaling
from ..analysis.capacity.tracking import tracked, was_read
from ..analysis.conclusion import Conclusion
from ..analysis.verdict import Check
from ..arguments import Duration
from ..brokers.queue import Queue, Target
from ..consumers.configuration import Files
from ..consumers.programs import Argv
from ..consumers.service import Service
from ..load.messages import Messages
from ..recording.entries import Setup
from ..recording.recording import Recording
from .audit.auditor import Auditor, Scenarios
from .audit.context import AuditOptions
from .audit.scenarios import SCENARIOS
from .capacity import Searcher, SearchOptions
from .control.proxy import Proxies, Proxy
from .live import LiveRun
from .observer import Observer
from .plan import ConsumersByQueue, Load, RunOptions, RunPlan

if TYPE_CHECKING:
    from ..compose.stack import Stack

Result = TypeVar("Result", Capacity, Scaling)


class Queuelag:
    def __init__(self, observer: Observer, metrics: str = "") -> None:
        self._metrics = metrics
        self._observer = observer
        self._runs: dict[LiveRun, str] = {}  # with the load as it was planned
        self._searches: list[tuple[baseline_measures.Measures, list[Setup]]] = []
        self._searched = False
        self._handed_out: list[tuple[Capacity | Scaling, Capacity | Scaling]] = []  # each result, and the test's copy
        self._proxies = Proxies()
        self.stacks: list[Stack] = []
        self._stack_removal = ExitStack()

    @property
    def recordings(self) -> list[Recording]:
        """The recordings of this test's runs that have ended."""
        return [run.recording for run in self._runs if run.ended]

    @property
    def has_unentered_run(self) -> bool:
        return not all(run.entered for run in self._runs)

    @property
    def all_unread(self) -> bool:
        """Whether a run went on to its end, and the test has judged or read no run and made no search."""
        unread = {run.unread for run in self._runs}
        return True in unread and False not in unread and not self._searched

    @property
    def discarded_searches(self) -> list[Capacity | Scaling]:
        """The results of searches that did not pass, and that the test has not read."""
        return [result for result, copy in self._handed_out if not result and not was_read(copy)]

    @property
    def measures(self) -> Entry:
        """What a baseline keeps of this test's runs and searches."""
        ended = [(run.untracked, load) for run, load in self._runs.items() if run.untracked]
        runs = [baseline_measures.of_run(recording, load) for recording, load in ended]
        setups = [queue.setup for recording, _ in ended for queue in recording.queues.values()]
        return baseline_measures.entry_of(
            [*(measures for measures, _ in self._searches), *runs],
            [*(setup for _, used in self._searches for setup in used), *setups],
        )

    def start(
        self,
        queue: Target,
        load: Load,
        consumers: ConsumersByQueue = None,
        messages: Messages | None = None,
        drain: Duration | None = None,
        **options: Unpack[RunOptions],
    ) -> LiveRun:
        """A run as a context manager, for tests that act while it goes on."""
        __tracebackhide__ = True
        plan = RunPlan(queue, load, consumers, messages, drain, 0, **options)
        live = LiveRun(plan, self._observer, self._metrics, faults=self._proxies)
        self._runs[live] = baseline_measures.load_of(plan.schedule.spans, plan.producer)
        return live

    def run(
        self,
        queue: Target,
        load: Load,
        consumers: ConsumersByQueue = None,
        messages: Messages | None = None,
        drain: Duration | None = None,
        **options: Unpack[RunOptions],
    ) -> Recording:
        """Send the load, wait up to `drain` for the backlog to go, and return what was recorded."""
        __tracebackhide__ = True
        with self.start(queue, load, consumers, messages, drain, **options) as live:
            pass
        return live.recording

    def proxy(self, host: str, port: int, *, name: str | None = None, for_containers: bool = False) -> Proxy:
        """A relay in front of the consumer's database or API. It counts the calls, and can be delayed or taken down."""
        __tracebackhide__ = True
        return self._proxies.open(host, port, name=name, for_containers=for_containers)

    def service(
        self,
        argv: Argv,
        queue: Queue,
        *,
        env: Mapping[str, object] | None = None,
        files: Files | None = None,
        cwd: str | os.PathLike[str] | None = None,
        ready: str | None = None,
    ) -> Service:
        """Start your web process on a free ${PORT}, and wait until it listens. If it exits, the test's runs fail."""
        __tracebackhide__ = True
        service = Service(argv, queue, self._observer.next_service_stem, env=env, files=files, cwd=cwd, ready=ready)
        self._proxies.services.append(service)
        return service

    def compose(
        self,
        path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        broker: str | None = None,
        *,
        profiles: Sequence[str] = (),
        env: Mapping[str, object] | None = None,
        env_file: str | os.PathLike[str] | None = None,
        publish: Mapping[str, int] | None = None,
        writable: Sequence[str | os.PathLike[str]] = (),
        url: str | None = None,
        timeout: Duration = "3m",
    ) -> "Stack":
        """Bring up a Compose file apart from your own stack, and wait for health. It is removed after the test.

        `broker` is the broker's service or its kind. `env` and `env_file` fill in the file's variables.
        """
        __tracebackhide__ = True
        from ..compose.stack import Stack  # Docker's client is slow to import

        stack = Stack(path, broker, profiles, env, env_file, publish, writable, url, timeout)
        self._stack_removal.callback(stack.close)
        try:
            stack.start()
        except BaseException:
            stack.close()
            raise
        self.stacks.append(stack)
        return stack

    def close(self) -> None:
        """Ends the test's services, proxies and stacks. The fixture calls it."""
        with self._stack_removal as ending:
            ending.callback(self._proxies.close)
            for service in self._proxies.services:
                ending.callback(self._end, service)

    def capacity(
        self,
        queue: Target,
        consumers: ConsumersByQueue = None,
        expect: Check | Sequence[Check] = (),
        **options: Unpack[SearchOptions],
    ) -> Capacity:
        """Find the highest steady rate at which lag is bounded and the checks in `expect` hold."""
        __tracebackhide__ = True
        searcher = Searcher(queue, consumers, expect, options, self._observer, self._metrics, self._proxies)
        self._conclude(found := searcher.capacity())
        self._keep(searcher, {"capacity": found})
        return self._hand_out(found)

    def headroom(
        self,
        queue: Target,
        consumers: ConsumersByQueue = None,
        expect: Check | Sequence[Check] = (),
        *,
        peak: float,
        factor: float = 1,
        **options: Unpack[SearchOptions],
    ) -> Capacity:
        """Raise an AssertionError unless lag is bounded and `expect` holds at `factor` times the peak rate."""
        __tracebackhide__ = True
        searcher = Searcher(queue, consumers, expect, options, self._observer, self._metrics, self._proxies)
        self._conclude(found := searcher.capacity(needed_rate(peak, factor)))
        found.require()
        return found

    def scaling(
        self,
        queue: Target,
        consumers: ConsumersByQueue,
        expect: Check | Sequence[Check] = (),
        *,
        counts: Iterable[int],
        target: float | None = None,
        stage: Queue | None = None,
        **options: Unpack[SearchOptions],
    ) -> Scaling:
        """Find the capacity at each count of consumers. With a target, raise an AssertionError if none sustains it.

        Where several queues have consumers, `stage` is the one to scale.
        """
        __tracebackhide__ = True
        searcher = Searcher(queue, consumers, expect, options, self._observer, self._metrics, self._proxies)
        counts = list(counts) if isinstance(counts, Iterator) else counts
        self._conclude(curve := searcher.scaling(counts, target, stage))
        # A count that was added for the target may be another one next time.
        self._keep(searcher, {f"capacity with {n}": point for n, point in curve.points.items() if n in counts})
        if target is not None:
            curve.require()
        return self._hand_out(curve)

    def audit(
        self,
        queue: Target,
        consumers: ConsumersByQueue,
        rate: float,
        scenarios: Scenarios = SCENARIOS,
        **options: Unpack[AuditOptions],
    ) -> Audit:
        """Put the consumers through each scenario at their usual rate, and raise an AssertionError unless all pass."""
        __tracebackhide__ = True
        auditor = Auditor(queue, consumers, rate, scenarios, options, self._observer, self._metrics, self._proxies)
        self._conclude(result := auditor.run())
        result.require()
        return result

    def _end(self, service: Service) -> None:
        for path, reason in service.close().items():
            self._observer.not_saved(path, reason)

    def _conclude(self, result: Conclusion) -> None:
        self._searched = True
        self._observer.concluded(result)

    def _hand_out(self, result: Result) -> Result:
        self._handed_out.append((result, copy := tracked(result)))
        return copy

    def _keep(self, searcher: Searcher, found: Mapping[str, Capacity]) -> None:
        if searcher.last:
            measures = {
                label: baseline_measures.of_capacity(capacity, searcher.recording_at(capacity))
                for label, capacity in found.items()
            }
            self._searches.append((measures, [stage.setup for stage in searcher.last.queues.values()]))
