"""One run, from starting its parts in order to stopping them in order."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, Self

from .. import arguments
from ..analysis.conclusion import Conclusion
from ..analysis.verdict import Verdict
from ..arguments import Duration
from ..brokers.faults import Fault
from ..brokers.node import BaseCluster
from ..brokers.queue import Queue
from ..consumers.base import Consumers, checked_count
from ..errors import UsageError
from ..generator.handle import Generator, Launch, in_a_child
from ..generator.job import Progress
from ..load.locustfile import LearnedSchedule
from ..recording.causes import EventKind, FaultKind
from ..recording.entries import Origin, Sample, Sent
from ..recording.feed import Feed
from ..recording.history import History, spool
from ..recording.recording import Recording
from ..relay.handle import Relay
from .autoscaler import SYNC_PERIOD, Autoscaler, Policy
from .control import ConsumerControl
from .deaths import Deaths
from .declared import await_declared
from .drain import await_drain
from .early_stop import EarlyStop
from .journal import Journal
from .links import across_links
from .plan import RunPlan
from .proxy import Proxies, checked_delay
from .queue_consumers import QueueConsumers
from .queue_recorder import QueueRecorder
from .sampler import Sampler
from .side_by_side import side_by_side
from .witness import FunctionWitness, OutputWitness, start_witness

SPOOL_INTERVAL = 2.0


class Observer(Protocol):
    """The front that started a run. It shows the run's progress, and keeps its results."""

    origin: Origin

    def next_stem(self) -> Path:
        """The path, without a suffix, after which the files of a new run are named."""

    def progress(self, duration: float, sample: Sample, sent: Sent | None) -> None: ...
    def not_saved(self, path: Path, reason: str) -> None: ...
    def recorded(self, recording: Recording, stem: Path) -> None: ...
    def judged(self, recording: Recording, verdicts: list[Verdict]) -> str: ...

    def concluded(self, result: Conclusion) -> None: ...


class LiveRun:
    """A run in progress. Leaving the block waits for the load to end and the backlog to drain."""

    def __init__(
        self,
        plan: RunPlan,
        observer: Observer,
        metrics: str = "",
        launch: Launch = in_a_child,
        faults: Proxies | None = None,
    ) -> None:
        self._launch = launch
        self._metrics = metrics
        self._plan = plan
        self._observer = observer
        self._parts = ExitStack()
        self._recorders: list[QueueRecorder] = []
        self._witnesses: list[OutputWitness | FunctionWitness] = []
        self._monitors: list[Sampler] = []
        self._controls: list[ConsumerControl] = []
        self._autoscalers: dict[ConsumerControl, Autoscaler] = {}
        self._faults = faults or Proxies()  # those of the consumers and their dependencies; each cluster keeps its own
        self._recording: Recording | None = None
        self.untracked: Recording | None = None  # the same, for the plugin, whose reading is not the test's
        self._read = self._complete = False
        self._entered = self._running = False

    @property
    def recording(self) -> Recording:
        """The finished run. It is ready after the `with` block."""
        if self._recording is None:
            raise UsageError("the recording is ready after the `with` block, not before or inside it")
        return self._recording

    @property
    def entered(self) -> bool:
        return self._entered

    @property
    def unread(self) -> bool | None:
        """Whether the test has neither judged nor read this run. None unless the run went on to its end."""
        return not self._read if self._read or self._complete else None

    @property
    def ended(self) -> bool:
        return self._recording is not None

    @property
    def under_load(self) -> bool:
        return self._running and self._now < self._plan.schedule.duration

    @property
    def feeds(self) -> Sequence[Feed]:
        return self._recorders

    @property
    def generator_pid(self) -> int:
        return self._generator.pid

    @property
    def sent(self) -> Sent | None:
        """The generator's latest report."""
        self._note_read()
        return self._recorders[0].journal.sent

    @property
    def sample(self) -> Sample | None:
        """The latest reading of the first queue."""
        self._note_read()
        return self._recorders[0].journal.sample

    def wait(self, duration: Duration) -> None:
        """Let the run go on for this long."""
        seconds = arguments.seconds("duration", duration, zero=True)
        self._require_running("wait")
        until = time.monotonic() + seconds
        self._wait_until(lambda: time.monotonic() >= until)

    def end_load(self) -> None:
        """End the load half a second from now. It suits faults of unknown length: plan plenty, then end it."""
        self._require_running("end_load")
        end = self._now + 0.5
        self._generator.cut(end)
        self._plan.schedule.cut(end)

    def scale(self, count: int, queue: Queue | None = None) -> None:
        """Change the number of consumers, and return when they are attached."""
        count = checked_count(count)
        self._control("scale", queue).scale(count)

    def deploy(self, consumers: Consumers | None = None, queue: Queue | None = None) -> Fault:
        """Replaces the consumers one at a time, oldest first, with `consumers` or else with new ones like them.

        It returns when the last is attached. The result is for `during=` and `after=`.
        """
        control = self._control("deploy", queue)
        if not control.handle.count and control not in self._autoscalers:
            raise UsageError("deploy() needs a running consumer to replace")
        return control.deploy(consumers)

    def autoscale(self, policy: Policy, every: Duration = SYNC_PERIOD, queue: Queue | None = None) -> None:
        """Until the run ends, calls `policy` with the latest reading, and runs as many consumers as it returns."""
        control = self._control("autoscale", queue)
        if control in self._autoscalers:
            raise UsageError(f"{control.queue.name!r} has an autoscaling policy already")
        self._autoscalers[control] = Autoscaler(control, policy, every)

    def consumers_killed(self, count: int | None = None, queue: Queue | None = None) -> Fault:
        """This many consumers, by default all, vanish without acknowledging. Afterwards new ones replace them."""
        return self._control("consumers_killed", queue).killed(count)

    def consumers_paused(self, count: int | None = None, queue: Queue | None = None) -> Fault:
        """This many consumers, by default all, stay attached and finish nothing."""
        return self._control("consumers_paused", queue).paused(count)

    def network_delay(self, round_trip: Duration, queue: Queue | None = None) -> Fault:
        """Each round trip between the consumers and the broker takes this much longer."""
        seconds, kind = checked_delay(round_trip), FaultKind.NETWORK_DELAY
        return self._control(kind, queue).network_fault(kind, lambda relay, on: relay.delay(seconds if on else 0))

    def connections_cut(self, queue: Queue | None = None) -> Fault:
        """The consumers' connections to the broker are reset, and so is each new one until the block ends."""
        return self._control("connections_cut", queue).network_fault(FaultKind.CONNECTIONS_CUT, Relay.cut)

    def fault(self, name: str) -> Fault:
        """Marks a fault of your own on the timeline, for `during=` and `after=`. It does nothing else."""
        self._require_running("fault")
        taken = (*FaultKind, *(phase.name for phase in self._plan.schedule.spans))
        if arguments.text("name", name) in taken or "#" in name:
            raise arguments.refuse("name", name, "without '#', and not that of a phase or of a built-in fault")
        return Fault(self._faults, name, None, lambda: None, lambda: True, lambda: None)

    def __enter__(self) -> Self:
        __tracebackhide__ = True
        if self._entered:
            raise UsageError("a run can be entered once: call queuelag.start() again")
        self._entered = True
        try:
            self._start()
        except BaseException:
            self._parts.close()
            raise
        self._running = True
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        __tracebackhide__ = True
        complete = False
        try:
            if error is None:
                self._faults.require_all_used()
                self._wait_for_load_and_drain()
                complete = True
        finally:
            self._running = False
            self._stop(complete)
        if complete and self._plan.checks:
            self.recording.expect(*self._plan.checks)

    @property
    def _now(self) -> float:
        return self._recorders[0].journal.now

    def _start(self) -> None:
        plan, run, parts, recorders = self._plan, secrets.token_hex(4), self._parts, self._recorders
        self._stem = self._observer.next_stem()
        consumers = self._prepare_consumers(run)
        self._generator = Generator(plan.job(run), self._on_progress, plan.target.cluster.redact, self._launch)
        parts.callback(self._generator.stop)
        recorders += [QueueRecorder(plan, n, run, each.journal, each, parts) for n, each in enumerate(consumers)]
        initial = side_by_side(lambda recorder: recorder.sampler.readings.take(exact=True), recorders)
        for recorder, reading in zip(recorders, initial, strict=True):
            recorder.begin(plan, reading.total, parts)
        recorders[0].sampler.on_sample = self._on_sample
        health_readers = [self._read_health(cluster) for cluster in dict.fromkeys(r.queue.cluster for r in recorders)]
        self._start_witnesses(run)
        if self._metrics:
            from ..prometheus.exporter import serve  # few runs need its library

            parts.enter_context(serve(self._metrics, recorders))
        self._generator.prepare()
        for queue_consumers in consumers:
            queue_consumers.launch()
        for recorder in recorders:
            recorder.sampler.await_consumers()
        for start in (*(witness.start for witness in self._witnesses), *health_readers):
            start()
        side_by_side(self._sample_first, recorders)
        origin = time.monotonic()
        for recorder in recorders:
            recorder.journal.origin = origin
            if recorder.consumers.handle:
                recorder.consumers.handle.release()
            recorder.sampler.thread.start()
        self._generator.start(origin)
        on_disk = spool(self._stem.with_suffix(".jsonl.gz"), recorders)
        self._monitors.append(Sampler(SPOOL_INTERVAL, on_disk.write, lambda _: None))
        parts.callback(self._monitors[-1].stop)
        for monitor in self._monitors:
            monitor.start()
        self._deaths = Deaths(self._generator, recorders)
        self._controls += [
            ConsumerControl(r, self._faults, self._poll, self._deaths) for r in recorders if r.consumers.handle
        ]

    def _sample_first(self, recorder: QueueRecorder) -> None:
        """Any other consumer than our workers is at work already, so the clock cannot wait for an exact reading."""
        filled = bool(self._plan.schedule.preloaded or recorder.setup.initial_backlog)
        recorder.sampler.sample(exact=filled and recorder.plan.has_workers)

    def _prepare_consumers(self, run: str) -> list[QueueConsumers]:
        """Starts any workers, which get ready while the queues are first read, and programs that declare a queue."""
        plan = self._plan
        made: dict[Queue, QueueConsumers] = {}

        def consumers_of(index: int) -> QueueConsumers:
            if (queue := plan.queues[index].queue) not in made:
                journal = Journal(plan.schedule, plan.interval, queue.cluster.redact)
                made[queue] = QueueConsumers(plan, index, run, self._stem, journal, self._parts)
            return made[queue]

        if awaited := plan.undeclared():
            programs = [
                consumers_of(n) for n, each in enumerate(plan.queues) if each.consumers and not each.has_workers
            ]
            for program in programs:
                program.launch()
            await_declared(awaited, programs, run)
        plan.read_topology()
        return [consumers_of(index) for index in range(len(plan.queues))]

    def _start_witnesses(self, run: str) -> None:
        """Queues that were given the same witness share it, since an output queue can be consumed only once."""
        for first in self._recorders:
            if first.plan.witness is not None and not first.witness:
                sharing = [recorder for recorder in self._recorders if recorder.plan.witness == first.plan.witness]
                self._witnesses.append(
                    start_witness(first.plan.witness, run, [r.journal for r in sharing], self._parts)
                )
                for recorder in sharing:
                    recorder.witness = self._witnesses[-1]

    def _read_health(self, cluster: BaseCluster) -> Callable[[], None]:
        """Sets up the reading of a cluster's alarms, and gives the function that takes one reading."""
        monitor = cluster.monitor()
        self._parts.callback(monitor.close)
        journals = [recorder.journal for recorder in self._recorders if recorder.queue.cluster is cluster]

        def read() -> None:
            health = monitor.read()
            for journal in journals:
                journal.health(health)

        self._monitors.append(
            Sampler(self._plan.interval, read, lambda e: journals[0].event(EventKind.MONITOR_FAILED, e))
        )
        self._parts.callback(self._monitors[-1].stop)
        return read

    def _wait_for_load_and_drain(self) -> None:
        plan = self._plan
        early_stop = EarlyStop(plan, self._recorders) if plan.stop_early else None
        failure = None

        def load_over() -> bool:
            nonlocal failure
            if early_stop and failure is None and (failure := early_stop.failure(self._now)) is not None:
                self._tell_all(EventKind.STOPPED_EARLY, failure.check)
                self.end_load()
            return not self.under_load or self._deaths.harness_broken

        self._wait_until(load_over)
        # Whatever the test did in its block, a fault above all, the backlog gets its full time after that.
        drain = plan.drain if failure is None else 0
        await_drain(plan, self._recorders, self._generator, self._deaths, drain, self._wait_until)
        self._poll()

    def _stop(self, complete: bool) -> None:
        recorders = self._recorders
        with self._parts:
            for autoscaler in self._autoscalers.values():
                autoscaler.stop()
            self._deaths.notice()
            if proxy := self._faults.failure(recorders[0].journal.origin or 0.0):
                for recorder in recorders:
                    recorder.journal.event(EventKind.RELAY_DIED, proxy[0], recorder.journal.clock(proxy[1]))
            if not complete:
                self._tell_all(EventKind.INTERRUPTED)
            side_by_side(Sampler.stop, [recorder.sampler.thread for recorder in recorders])
            end = self._now
            self._generator.stop()
            for monitor in self._monitors:
                monitor.stop()
            # Later stages are stopped and read one by one, in their order, since messages may still move between them.
            fed = [recorder for recorder in recorders if recorder.plan.route]
            workers = [r.consumers.handle for r in fed if r.consumers.handle and r.plan.has_workers]
            side_by_side(lambda handle: handle.stop(), workers)
            logs = [*dict.fromkeys(recorder.queue.cluster.faults for recorder in recorders), self._faults]
            for recorder in recorders:
                for fault in (fault for log in logs for fault in log.faults):
                    recorder.journal.fault(fault, end)
                if complete:
                    recorder.count_acknowledgements()
                if recorder.consumers.handle:
                    recorder.consumers.handle.stop()
            later_stages = [recorder.journal.sample for recorder in recorders if recorder.plan.route is None]
            busy = any(sample is None or sample.total != 0 for sample in later_stages)
            last = dict(zip(fed, side_by_side(lambda r: r.read_last(end), fed), strict=True)) if complete else {}
            histories = [r.close(end, (last.get(r) or r.read_last(end)) if complete else None, busy) for r in recorders]
        for control in self._controls:
            for path, reason in control.handle.unsaved_logs().items():
                self._observer.not_saved(path, reason)
        self._record(across_links([recorder.queue for recorder in recorders], histories), complete)

    def _record(self, histories: Sequence[History], complete: bool) -> None:
        histories = [history.with_origin(self._observer.origin) for history in histories]
        self.untracked = Recording(*histories, on_judged=self._observer.judged)
        self._recording, self._complete = self.untracked.tracked(self._note_read), complete
        self._observer.recorded(self.untracked, self._stem)

    def _note_read(self) -> None:
        self._read = True

    def _on_progress(self, progress: Progress) -> None:
        if isinstance(self._plan.schedule, LearnedSchedule):
            self._plan.schedule.learn(progress.due_times)
        for recorder in self._recorders:
            recorder.journal.published(progress)

    def _on_sample(self) -> None:
        journal = self._recorders[0].journal
        if sample := journal.sample:
            if self._plan.on_refusal.needs_backlog and sample.total is not None:
                self._generator.tell_backlog(sample.total)
            self._observer.progress(self._plan.schedule.duration, sample, journal.sent)

    def _wait_until(self, done: Callable[[], bool]) -> None:
        """Waits, and keeps polling meanwhile. Each `done` has a deadline of its own."""
        while not done():
            time.sleep(0.01)
            self._poll()

    def _poll(self) -> None:
        """Does the work that needs the test's own thread. Every wait of the run calls it."""
        self._deaths.notice()
        for witness in self._witnesses:
            witness.poll()
        for autoscaler in self._autoscalers.values():
            autoscaler.raise_any_error()

    def _tell_all(self, kind: str, detail: str = "") -> None:
        for recorder in self._recorders:
            recorder.journal.event(kind, detail)

    def _require_running(self, method: str) -> None:
        if not self._running:
            raise UsageError(f"{method}() works inside the block of `with queuelag.start(...) as live:`")

    def _control(self, method: str, queue: Queue | None) -> ConsumerControl:
        self._require_running(method)
        found = [control for control in self._controls if queue in (None, control.queue)]
        if not found:
            raise UsageError(f"{method}() needs consumers=; Workers(0, ...) starts with none")
        if len(found) > 1:
            raise UsageError(f"several queues have consumers in this run: give {method}() a queue=")
        return found[0]
