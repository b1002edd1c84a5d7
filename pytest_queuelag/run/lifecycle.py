"""The parts of one run, which it starts in order and stops in order."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack

from ..brokers.faults import FaultLog
from ..brokers.node import BaseCluster
from ..brokers.queue import Queue
from ..generator.handle import Generator, Launch
from ..generator.job import Progress
from ..load.locustfile import LearnedSchedule
from ..recording.causes import EventKind
from ..recording.history import History, spool
from .accounting.bindings import Bindings
from .accounting.bodies import BodyIndex
from .accounting.dead_letters import DeadLetterQueues
from .accounting.may_fail import MayFail
from .accounting.own_ids import with_own_ids
from .accounting.response_ids import ResponseIds
from .accounting.routed_load import got_any
from .accounting.witness import FunctionWitness, OutputWitness, start_witness
from .control.autoscaler import Autoscaler
from .control.consumer_control import ConsumerControl
from .control.declarations import await_declared
from .control.drain import await_drain
from .control.early_stop import EarlyStop
from .control.exits import Exits
from .control.proxy import Proxies
from .control.queue_consumers import QueueConsumers
from .control.tracing import Tracing
from .links import across_links
from .observer import Observer
from .plan import RunPlan
from .sampling.journal import Journal
from .sampling.other_queues import OtherQueues
from .sampling.queue_recorder import QueueRecorder
from .sampling.sampler import Sampler
from .side_by_side import side_by_side

SPOOL_INTERVAL = 2.0
POLL_INTERVAL = 0.01
RARE_POLL_INTERVAL = 0.05  # while the end of a wait is still far off


class Lifecycle:
    """Starts a run's generator, consumers, samplers and witnesses, waits for its end, and returns its histories."""

    def __init__(self, plan: RunPlan, observer: Observer, metrics: str, launch: Launch, faults: Proxies) -> None:
        self._plan, self._observer, self._metrics, self._launch, self._faults = plan, observer, metrics, launch, faults
        self._parts = ExitStack()
        self._bodies, self._bindings = BodyIndex(), Bindings(plan.target)
        self._witnesses: list[OutputWitness | FunctionWitness] = []
        self._monitors: list[Sampler] = []
        self.recorders: list[QueueRecorder] = []
        self.controls: list[ConsumerControl] = []
        self.autoscalers: dict[ConsumerControl, Autoscaler] = {}

    @property
    def now(self) -> float:
        return self.recorders[0].journal.now

    @property
    def under_load(self) -> bool:
        return self.now < self._plan.schedule.duration

    @property
    def _fault_logs(self) -> list[FaultLog]:
        return [*dict.fromkeys(recorder.queue.cluster.faults for recorder in self.recorders), self._faults]

    def start(self) -> None:
        """Starts all parts and then the load. After an error, nothing is left running."""
        __tracebackhide__ = True
        try:
            self._start()
        except BaseException:
            self._parts.close()
            raise

    @property
    def cannot_pass(self) -> bool:
        """Whether one of the user's programs or a part of the harness has died."""
        return self._exits.harness_broken or self._exits.service_exited or any(self._exits.reports.values())

    def end_load(self) -> None:
        end = self.now + 0.5
        self.generator.cut(end)
        self._plan.schedule.cut(end)

    def stop(self, complete: bool) -> list[History]:
        """Stops all parts, and returns the history of each queue. A run that is not `complete` was interrupted."""
        with self._parts:
            self._note_last_events(complete)
            end = self._stop_load_and_sampling()
            if complete:
                self._tracing.await_spans({r.queue: r.journal.confirmed for r in self.recorders})
            self._stop_consumers(end, complete)
            spans = self._tracing.close()
            for recorder in self.recorders:
                recorder.journal.spans = spans.get(recorder.queue)
            histories = self._close_recorders(end, complete)
        for control in self.controls:
            for path, reason in control.handle.unsaved_logs().items():
                self._observer.not_saved(path, reason)
        histories = across_links([recorder.queue for recorder in self.recorders], histories)
        histories = [h for r, h in zip(self.recorders, histories, strict=True) if not r.plan.fallback or got_any(h)]
        return with_own_ids(histories, self._plan.ids.name_of, self._plan.first_id) if self._plan.own_id else histories

    def _start(self) -> None:
        plan, run, parts, recorders = self._plan, secrets.token_hex(4), self._parts, self.recorders
        self.stem = self._observer.next_stem()
        plan.services = tuple(self._faults.services)
        self._tracing = Tracing(plan, run, parts)
        for stack in {each.queue.cluster.stack for each in plan.queues} | {plan.target.cluster.stack}:
            if stack:
                stack.begin_run()
        consumers = self._prepare_consumers(run)
        self.generator = Generator(plan.job(run), self._on_progress, plan.target.cluster.redact, self._launch)
        parts.callback(self.generator.stop)
        self._dead_letters = DeadLetterQueues(plan, run, self._bodies, parts)
        recorders += [QueueRecorder(plan, n, run, each, self._dead_letters, parts) for n, each in enumerate(consumers)]
        initial = side_by_side(lambda recorder: recorder.sampler.readings.take(exact=True), recorders)
        for recorder, reading in zip(recorders, initial, strict=True):
            recorder.begin(plan, reading.total)
        recorders[0].sampler.on_sample = self._on_sample
        health_readers = [self._read_health(cluster) for cluster in dict.fromkeys(r.queue.cluster for r in recorders)]
        self._start_witnesses(run)
        if self._metrics:
            from ..prometheus.exporter import serve  # few runs need its library

            parts.enter_context(serve(self._metrics, recorders))
        self.generator.prepare()
        for queue_consumers in consumers:
            queue_consumers.launch()
        for recorder in recorders:
            recorder.sampler.await_consumers()
        attached = time.monotonic()
        for start in (*(witness.start for witness in self._witnesses), *health_readers):
            start()
        self._other_queues = OtherQueues(plan, recorders, self._bindings, parts)
        self._other_queues.read()
        self._monitors.append(self._other_queues.thread)
        parts.callback(self._faults.stop_recording_in, recorders)
        self._faults.record_in(recorders)
        self._await_stacks_at_rest(attached)
        side_by_side(self._sample_first, recorders)
        origin = time.monotonic()
        for recorder in recorders:
            recorder.journal.origin = origin
            if recorder.consumers.handle:
                recorder.consumers.handle.release()
            recorder.sampler.thread.start()
        self.generator.start(origin)
        on_disk = spool(self.stem.with_suffix(".jsonl.gz"), recorders)
        self._monitors.append(Sampler(SPOOL_INTERVAL, on_disk.write, lambda _: None))
        parts.callback(self._monitors[-1].stop)
        for monitor in self._monitors:
            monitor.start()
        self._exits = Exits(self.generator, recorders, self._faults.services)
        self.controls += [
            ConsumerControl(r, self._faults, self._poll, self._exits) for r in recorders if r.consumers.handle
        ]

    def _await_stacks_at_rest(self, attached: float) -> None:
        """Lets the programs show where they wait without messages, which tells their handlers from the rest."""
        if self._plan.schedule.preloaded or any(recorder.setup.initial_backlog for recorder in self.recorders):
            return
        for handle in (recorder.consumers.handle for recorder in self.recorders):
            while handle and handle.monitor and not handle.monitor.stacks.seen_at_rest(time.monotonic() - attached):
                time.sleep(0.01)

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
                made[queue] = QueueConsumers(plan, index, run, self.stem, journal, self._parts, self._tracing)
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
        for first in self.recorders:
            if first.plan.witness is not None and not first.witness:
                sharing = [recorder for recorder in self.recorders if recorder.plan.witness == first.plan.witness]
                self._witnesses.append(
                    start_witness(first.plan.witness, run, [r.journal for r in sharing], self._parts)
                )
                for recorder in sharing:
                    recorder.witness = self._witnesses[-1]

    def _read_health(self, cluster: BaseCluster) -> Callable[[], None]:
        """Sets up the reading of a cluster's alarms, and gives the function that takes one reading."""
        monitor = cluster.monitor()
        self._parts.callback(monitor.close)
        journals = [recorder.journal for recorder in self.recorders if recorder.queue.cluster is cluster]

        def read() -> None:
            health = monitor.read()
            for journal in journals:
                journal.health(health)

        self._monitors.append(
            Sampler(self._plan.interval, read, lambda e: journals[0].event(EventKind.MONITOR_FAILED, e))
        )
        self._parts.callback(self._monitors[-1].stop)
        return read

    def await_load_and_drain(self) -> None:
        __tracebackhide__ = True
        plan = self._plan
        early_stop = EarlyStop(plan, self.recorders) if plan.stop_early else None
        failure = None

        def load_over() -> bool:
            nonlocal failure
            if early_stop and failure is None and (failure := early_stop.failure(self.now)) is not None:
                self._tell_all(EventKind.STOPPED_EARLY, failure.check)
                self.end_load()
            return not self.under_load or self._exits.harness_broken

        self.wait_until(load_over, expected=plan.schedule.duration)
        # Whatever the test did in its block, a fault above all, the backlog gets its full time after that.
        drain = plan.drain if failure is None else 0
        await_drain(plan, self.recorders, self.generator, self._exits, self._tracing, drain, self.wait_until)
        if failure is None and not self._exits.harness_broken:
            self._other_queues.await_settled(self.wait_until)
        self._poll()

    def _note_last_events(self, complete: bool) -> None:
        for autoscaler in self.autoscalers.values():
            autoscaler.stop()
        self._exits.notice()
        self._faults.stop_recording_in(self.recorders)
        if proxy := self._faults.failure():
            for recorder in self.recorders:
                recorder.journal.event(EventKind.RELAY_DIED, proxy[0], recorder.journal.clock(proxy[1]))
        if not complete:
            self._tell_all(EventKind.INTERRUPTED)

    def _stop_load_and_sampling(self) -> float:
        """Returns the moment at which the recording ends."""
        side_by_side(Sampler.stop, [recorder.sampler.thread for recorder in self.recorders])
        end = self.now
        self.generator.stop()
        for monitor in self._monitors:
            monitor.stop()
        return end

    def _stop_consumers(self, end: float, complete: bool) -> None:
        """Stops the later stages one by one, in their order, since messages may still move between them."""
        fed = [recorder for recorder in self.recorders if recorder.fed]
        workers = [r.consumers.handle for r in fed if r.consumers.handle and r.plan.has_workers]
        side_by_side(lambda handle: handle.stop(), workers)
        for recorder in self.recorders:
            for fault in (fault for log in self._fault_logs for fault in log.faults):
                recorder.journal.fault(fault, end)
            if complete:
                recorder.count_acknowledgements()
            if recorder.consumers.handle:
                recorder.consumers.handle.stop()

    def _close_recorders(self, end: float, complete: bool) -> list[History]:
        recorders, fed = self.recorders, [recorder for recorder in self.recorders if recorder.fed]
        for recorder in recorders:
            if change := self._bindings.first_change(recorder.queue.name, recorder.plan.route):
                recorder.journal.event(EventKind.REROUTED, *change)
            if fed and recorder.plan.route and not recorder.fed:
                recorder.become_a_later_stage()
        if not complete:
            return [recorder.close(end, None, (), None) for recorder in recorders]
        last = dict(zip(fed, side_by_side(lambda r: r.read_last(end), fed), strict=True))
        last |= {recorder: recorder.read_last(end) for recorder in recorders if recorder not in fed}
        dead_letters, all_read = self._dead_letters.close([recorder.setup for recorder in recorders])
        return [r.close(end, last[r], dead_letters, all_read.get(r.plan.label)) for r in recorders]

    def _on_progress(self, progress: Progress) -> None:
        if isinstance(self._plan.schedule, LearnedSchedule):
            self._plan.schedule.learn(progress.due_times)
        self._bodies.add(progress.bodies)
        self._bindings.published(progress)
        for recorder in self.recorders:
            recorder.journal.published(progress)
        if isinstance(self._plan.ids, ResponseIds):  # last, when the journals know these messages
            self._plan.ids.learn(progress.response_ids)

    def _on_sample(self) -> None:
        journal = self.recorders[0].journal
        if sample := journal.sample:
            if self._plan.on_refusal.needs_backlog and sample.total is not None:
                self.generator.tell_backlog(sample.total)
            self._observer.progress(self._plan.schedule.duration, sample, journal.sent)

    def wait_until(self, done: Callable[[], bool], expected: float = -math.inf) -> None:
        """Waits, and keeps polling meanwhile. Each `done` has a deadline of its own.

        Until the `expected` moment on the run's clock it polls less often, but calls each witness on time.
        """
        __tracebackhide__ = True
        while not done():
            turns = [witness.next_poll - time.monotonic() for witness in self._witnesses]
            time.sleep(max(POLL_INTERVAL, min(RARE_POLL_INTERVAL, expected - self.now, *turns)))
            self._poll()

    def _poll(self) -> None:
        """Does the work that needs the test's own thread. Every wait of the run calls it."""
        __tracebackhide__ = True
        self._exits.notice()
        faults = any(log.faults for log in self._fault_logs) or self._exits.service_exited
        self._plan.ids.raise_any_problem()
        self.generator.raise_any_mistake(faults=faults, may_fail=self._plan.may_fail != MayFail())
        for witness in self._witnesses:
            witness.poll()
        for autoscaler in self.autoscalers.values():
            autoscaler.raise_any_error()

    def _tell_all(self, kind: str, detail: str = "") -> None:
        for recorder in self.recorders:
            recorder.journal.event(kind, detail)
