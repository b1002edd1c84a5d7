"""One run, from starting its parts in order to stopping them in order."""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, Self

from .. import arguments
from ..analysis.conclusion import Conclusion
from ..analysis.evidence.load import PRODUCER_DELAY
from ..analysis.verdict import Verdict
from ..arguments import Duration
from ..brokers.faults import Fault, FaultLog
from ..brokers.node import BaseCluster
from ..brokers.queue import Queue
from ..consumers.base import ConsumerHandle, checked_count
from ..errors import BrokerError, UsageError
from ..generator.handle import Generator, Launch, in_a_child
from ..generator.job import Progress
from ..load.locustfile import LearnedSchedule
from ..recording.causes import EventKind, FaultKind
from ..recording.entries import Sample, Sent
from ..recording.feed import Feed
from ..recording.history import History, spool
from ..recording.recording import Recording
from ..relay.handle import Relay
from .drain import LONGEST, DrainDeadline, WitnessDeadline, outstanding
from .early_stop import EarlyStop
from .journal import Journal
from .links import across_links, longest_transit
from .plan import RunPlan
from .proxy import checked_delay
from .queue_consumers import QueueConsumers
from .queue_recorder import QueueRecorder
from .sampler import Sampler
from .witness import FunctionWitness, OutputWitness, start_witness

IN_TRANSIT = 0.5
SPOOL_INTERVAL = 2.0
CONFIRM_GRACE = 5.0  # how long after the load its last confirms may take, however short `drain` is


class Observer(Protocol):
    """The front that started a run. It shows the run's progress, and keeps its results."""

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
        faults: FaultLog | None = None,
    ) -> None:
        self._launch = launch
        self._metrics = metrics
        self._plan = plan
        self._observer = observer
        self._parts = ExitStack()
        self._recorders: list[QueueRecorder] = []
        self._witnesses: list[OutputWitness | FunctionWitness] = []
        self._monitors: list[Sampler] = []
        self._faults = faults or FaultLog()  # those of the consumers and their dependencies; each cluster keeps its own
        self._recording: Recording | None = None
        self.untracked: Recording | None = None  # the same, for the plugin, whose reading is not the test's
        self._read = self._complete = False
        self._broken: set[str] = set()
        self._entered = self._running = False

    @property
    def recording(self) -> Recording:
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
        recorder, consumers = self._consumers("scale", queue)
        recorder.journal.event(EventKind.SCALED, str(count))
        _scale(recorder, consumers, count)

    def consumers_killed(self, count: int | None = None, queue: Queue | None = None) -> Fault:
        """This many consumers, by default all, vanish without acknowledging. Afterwards new ones replace them."""
        recorder, consumers = self._consumers("consumers_killed", queue)
        victims = _some(consumers, count)
        return self._fault(
            FaultKind.CONSUMERS_KILLED.value,
            consumers,
            lambda: consumers.kill(victims),
            lambda: _scale(recorder, consumers, consumers.count + victims),
        )

    def consumers_paused(self, count: int | None = None, queue: Queue | None = None) -> Fault:
        """This many consumers, by default all, stay attached and finish nothing."""
        _, consumers = self._consumers("consumers_paused", queue)
        victims = _some(consumers, count)
        return self._fault(
            FaultKind.CONSUMERS_PAUSED.value, consumers, lambda: consumers.pause(victims), lambda: consumers.pause(0)
        )

    def network_delay(self, round_trip: Duration, queue: Queue | None = None) -> Fault:
        """Each round trip between the consumers and the broker takes this much longer."""
        seconds = checked_delay(round_trip)
        return self._network_fault(FaultKind.NETWORK_DELAY, queue, lambda relay, on: relay.delay(seconds if on else 0))

    def connections_cut(self, queue: Queue | None = None) -> Fault:
        """The consumers' connections to the broker are reset, and so is each new one until the block ends."""
        return self._network_fault(FaultKind.CONNECTIONS_CUT, queue, Relay.cut)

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

    @property
    def _handles(self) -> dict[QueueRecorder, ConsumerHandle]:
        return {r: r.consumers.handle for r in self._recorders if r.consumers.handle}

    def _start(self) -> None:
        plan, run, parts, recorders = self._plan, secrets.token_hex(4), self._parts, self._recorders
        self._stem = self._observer.next_stem()
        journals = [Journal(plan.schedule, n, plan.interval, q.queue.cluster.redact) for n, q in enumerate(plan.queues)]
        # Workers and the generator take a while to start, and do so while the queues are first read.
        consumers = [QueueConsumers(plan, n, run, self._stem, journal, parts) for n, journal in enumerate(journals)]
        self._generator = Generator(plan.job(run), self._on_progress, plan.target.cluster.redact, self._launch)
        parts.callback(self._generator.stop)
        recorders += [QueueRecorder(plan, n, run, journal, consumers[n], parts) for n, journal in enumerate(journals)]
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
        for recorder in recorders:  # any other consumer than our workers is at work already, and the clock must start
            filled = bool(plan.schedule.preloaded or recorder.setup.initial_backlog)
            recorder.sampler.sample(exact=filled and recorder.plan.has_workers)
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
            return not self.under_load or bool(self._broken - {EventKind.CONSUMER_EXITED})

        self._wait_until(load_over)
        drain = plan.drain if failure is None else 0
        # Whatever the test did in its block, a fault above all, the backlog gets its full time after that.
        end = self._now
        # A message may be between two stages, or between the user's API and the queue, while all read as empty.
        out_of_sight = not all(recorder.queue.traits.shows_taken for recorder in self._recorders)
        in_transit = IN_TRANSIT if len(plan.queues) > 1 or out_of_sight else 0
        if plan.producer != "harness":
            in_transit = PRODUCER_DELAY
        in_transit += longest_transit([queue.queue for queue in plan.queues])
        drains = {r: DrainDeadline(end, drain, plan.checks, r.queue.staleness + in_transit) for r in self._recorders}

        def drained() -> bool:
            now, finished = self._now, self._generator.finished
            if self._broken or not (finished or now >= end + CONFIRM_GRACE):
                return bool(self._broken)
            # Each is asked every time: a queue that was empty may be filled again by the stage before it.
            answers = [drain.over(now, outstanding(r), r.journal.sent, finished) for r, drain in drains.items()]
            return all(answers)

        self._wait_until(drained)
        latest, witnesses = self._now + LONGEST, [WitnessDeadline(recorder) for recorder in self._recorders]
        self._wait_until(lambda: False not in [witness.over(self._now) for witness in witnesses] or self._now >= latest)

    def _stop(self, complete: bool) -> None:
        recorders = self._recorders
        with self._parts:
            self._notice_deaths()
            if not complete:
                self._tell_all(EventKind.INTERRUPTED)
            for recorder in recorders:
                recorder.sampler.thread.stop()
            end = self._now
            self._generator.stop()
            for monitor in self._monitors:
                monitor.stop()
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
            histories = [recorder.close(end, complete, busy) for recorder in recorders]
        for consumers in self._handles.values():
            for path, reason in consumers.unsaved_logs().items():
                self._observer.not_saved(path, reason)
        self._record(across_links([recorder.queue for recorder in recorders], histories), complete)

    def _record(self, histories: Sequence[History], complete: bool) -> None:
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
        """Waits, while polling witnesses and noticing deaths. Each `done` has a deadline of its own."""
        while not done():
            time.sleep(0.01)
            self._notice_deaths()
            for witness in self._witnesses:
                witness.poll()

    def _notice_deaths(self) -> None:
        handles = self._handles
        parts: list[tuple[str, Generator | ConsumerHandle]] = [(EventKind.GENERATOR_DIED, self._generator)]
        parts += [(EventKind.RELAY_DIED if h.monitor else EventKind.WORKERS_DIED, h) for h in handles.values()]
        for kind, part in parts:
            if kind not in self._broken and (failure := part.failure()):
                self._broken.add(kind)
                sent = self._recorders[0].journal.sent
                last_report = sent.at if sent else 0.0  # a lost worker is noticed seconds after it
                self._tell_all(kind, failure, last_report if part is self._generator else None)
        for recorder, consumers in handles.items():
            for report in consumers.exits():
                if consumers.failure():  # a program that loses the relay is not at fault
                    continue
                recorder.journal.event(EventKind.CONSUMER_EXITED, report)
                if not consumers.count:
                    self._broken.add(EventKind.CONSUMER_EXITED)

    def _tell_all(self, kind: str, detail: str = "", at: float | None = None) -> None:
        for recorder in self._recorders:
            recorder.journal.event(kind, detail, at)

    def _fault(
        self, kind: str, consumers: ConsumerHandle, apply: Callable[[], None], undo: Callable[[], None]
    ) -> Fault:
        return Fault(self._faults, kind, None, apply, lambda: consumers.in_effect, undo)

    def _network_fault(self, kind: FaultKind, queue: Queue | None, switch: Callable[[Relay, bool], None]) -> Fault:
        recorder, consumers = self._consumers(kind, queue)
        if not (monitor := consumers.monitor) or not (relay := monitor.relay):
            why = recorder.setup.consumers.not_relayed or "Workers connect directly"
            raise UsageError(
                f"{kind}() needs a Command or a Container that reaches the broker through the relay: {why}"
            )

        def in_effect() -> bool:
            if not monitor.all_connected():
                raise BrokerError("a consumer has made no connection through the relay; give it QUEUELAG_URL")
            return True

        def undo() -> None:
            if not relay.failure():
                switch(relay, False)

        return Fault(self._faults, kind.value, None, lambda: switch(relay, True), in_effect, undo)

    def _require_running(self, method: str) -> None:
        if not self._running:
            raise UsageError(f"{method}() works inside the block of `with queuelag.start(...) as live:`")

    def _consumers(self, method: str, queue: Queue | None) -> tuple[QueueRecorder, ConsumerHandle]:
        self._require_running(method)
        found = [pair for pair in self._handles.items() if queue in (None, pair[0].queue)]
        if not found:
            raise UsageError(f"{method}() needs consumers=; Workers(0, ...) starts with none")
        if len(found) > 1:
            raise UsageError(f"several queues have consumers in this run: give {method}() a queue=")
        return found[0]


def _scale(recorder: QueueRecorder, consumers: ConsumerHandle, count: int) -> None:
    consumers.scale(count)
    recorder.sampler.await_consumers()


def _some(consumers: ConsumerHandle, count: int | None) -> int:
    return arguments.whole("count", consumers.count if count is None else count, low=1, high=consumers.count)
