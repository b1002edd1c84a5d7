"""A run in progress, with the controls that a test has over it."""

import time
from collections.abc import Callable, Sequence
from typing import Self

from .. import arguments
from ..analysis.windows import Stretch
from ..arguments import Duration
from ..brokers.faults import Fault
from ..brokers.queue import Queue
from ..brokers.relay_faults import checked_delay
from ..consumers.base import Consumers, checked_count
from ..errors import UsageError
from ..generator.handle import Launch, in_a_child
from ..recording.causes import EventKind, FaultKind
from ..recording.entries import Sample, Sent
from ..recording.feed import Feed
from ..recording.history import History
from ..recording.recording import Recording
from ..relay.handle import Relay
from .control.autoscaler import SYNC_PERIOD, Autoscaler, Policy
from .control.consumer_control import ConsumerControl
from .control.proxy import Proxies
from .control.recovery import Recovery
from .lifecycle import Lifecycle
from .observer import Observer
from .plan import RunPlan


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
        self._plan = plan
        self._observer = observer
        self._faults = faults or Proxies()  # those of the consumers and their dependencies; each cluster keeps its own
        self._lifecycle = Lifecycle(plan, observer, metrics, launch, self._faults)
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
        return self._running and self._lifecycle.under_load

    @property
    def feeds(self) -> Sequence[Feed]:
        return self._lifecycle.recorders

    @property
    def generator_pid(self) -> int:
        return self._lifecycle.generator.pid

    @property
    def sent(self) -> Sent | None:
        """The generator's latest report."""
        self._note_read()
        return self._lifecycle.recorders[0].journal.sent

    @property
    def sample(self) -> Sample | None:
        """The latest reading of the first queue."""
        self._note_read()
        return self._lifecycle.recorders[0].journal.sample

    def wait(self, duration: Duration) -> None:
        """Let the run go on for this long."""
        seconds = arguments.seconds("duration", duration, zero=True)
        self._require_running("wait")
        until = time.monotonic() + seconds
        self._lifecycle.wait_until(lambda: time.monotonic() >= until, expected=self._lifecycle.now + seconds)

    def wait_until(self, condition: Callable[[], object], timeout: Duration) -> bool:
        """Let the run go on until the function returns true. False if the time ran out, or a consumer has exited."""
        until = time.monotonic() + arguments.seconds("timeout", timeout, zero=True)
        self._require_running("wait_until")
        held = False

        def over() -> bool:
            nonlocal held
            return self._lifecycle.cannot_pass or (held := bool(condition())) or time.monotonic() >= until

        self._lifecycle.wait_until(over)
        return held

    def wait_for_recovery(self, after: Stretch, timeout: Duration) -> bool:
        """Wait until the backlog and the consumers are back. The timeout counts from the phase's or fault's end."""
        self._require_running("wait_for_recovery")
        recovery = Recovery(self._plan, self._lifecycle.recorders, after)
        until = recovery.window.end + arguments.seconds("timeout", timeout, zero=True)
        return self.wait_until(recovery.is_over, max(0, until - self._lifecycle.now))

    def end_load(self, drain: Duration | None = None) -> None:
        """End the load half a second from now. `drain` replaces the run's own."""
        self._require_running("end_load")
        if drain is not None:
            self._plan.drain = arguments.seconds("drain", drain, zero=True)
        self._lifecycle.end_load()

    def scale(self, count: int, queue: Queue | None = None) -> None:
        """Change the number of consumers, and return when they are attached."""
        count = checked_count(count)
        self._control("scale", queue).scale(count)

    def deploy(self, consumers: Consumers | None = None, queue: Queue | None = None, *, surge: bool = False) -> Fault:
        """Replaces the consumers one at a time, oldest first, with `consumers` or else with new ones like them.

        With `surge`, each replacement is attached before the old one is stopped.
        It returns when the last is attached. The result is for `during=` and `after=`.
        """
        control = self._control("deploy", queue)
        if not control.handle.count and control not in self._lifecycle.autoscalers:
            raise UsageError("deploy() needs a running consumer to replace")
        if not isinstance(surge, bool):
            raise arguments.refuse("surge", surge, "True or False")
        return control.deploy(consumers, surge=surge)

    def autoscale(self, policy: Policy, every: Duration = SYNC_PERIOD, queue: Queue | None = None) -> None:
        """Until the run ends, calls `policy` with the latest reading, and runs as many consumers as it returns."""
        control = self._control("autoscale", queue)
        if control in self._lifecycle.autoscalers:
            raise UsageError(f"{control.queue.name!r} has an autoscaling policy already")
        self._lifecycle.autoscalers[control] = Autoscaler(control, policy, every)
        control.journal.event(EventKind.AUTOSCALING)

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
        self._lifecycle.start()
        self._running = True
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        __tracebackhide__ = True
        complete = False
        try:
            if error is None:
                self._faults.require_all_used()
                self._lifecycle.await_load_and_drain()
                complete = True
        finally:
            self._running = False
            self._record(self._lifecycle.stop(complete), complete)
        if complete and self._plan.checks:
            self.recording.expect(*self._plan.checks)

    def _record(self, histories: Sequence[History], complete: bool) -> None:
        histories = [history.with_origin(self._observer.origin) for history in histories]
        self.untracked = Recording(*histories, on_judged=self._observer.judged)
        self._recording, self._complete = self.untracked.tracked(self._note_read), complete
        self._observer.recorded(self.untracked, self._lifecycle.stem)

    def _note_read(self) -> None:
        self._read = True

    def _require_running(self, method: str) -> None:
        if not self._running:
            raise UsageError(f"{method}() works inside the block of `with queuelag.start(...) as live:`")

    def _control(self, method: str, queue: Queue | None) -> ConsumerControl:
        self._require_running(method)
        found = [control for control in self._lifecycle.controls if queue in (None, control.queue)]
        if not found:
            raise UsageError(f"{method}() needs consumers=; Workers(0, ...) starts with none")
        if len(found) > 1:
            raise UsageError(f"several queues have consumers in this run: give {method}() a queue=")
        return found[0]
