"""What a test does to the running consumers of one queue: it scales, replaces, kills, pauses or disconnects them."""

import math
import threading
import time
from contextlib import suppress

from ... import arguments
from ...brokers.faults import Action, Condition, Fault, FaultLog
from ...brokers.relay_faults import RelayFault, Switch
from ...consumers.base import Consumers
from ...errors import BrokerError, HarnessError, UsageError
from ...recording.causes import EventKind, FaultKind
from ..sampling.queue_recorder import QueueRecorder
from .attach import ConsumerExited
from .exits import Exits


class ConsumerControl:
    """`resize` is for an autoscaler's thread, and all else for the test's. `poll` is called during every wait."""

    def __init__(self, recorder: QueueRecorder, faults: FaultLog, poll: Action, exits: Exits) -> None:
        assert recorder.consumers.handle
        self.queue, self.journal, self.handle = recorder.queue, recorder.journal, recorder.consumers.handle
        self.lock = threading.RLock()  # held by the thread that is acting on the consumers
        self._recorder, self._faults, self._poll = recorder, faults, poll
        self._exits = exits.reports[recorder]
        self._kept_dead = 0  # the consumers that a fault has killed and not yet replaced
        self._all_attached = True

    def scale(self, count: int) -> None:
        with self.lock:
            self._resize(count)
            self._await_attached(self._guard())

    def resize(self, count: int) -> None:
        """Changes the number of consumers without waiting for them, unless the test is keeping some dead."""
        with self.lock:
            if count != self.handle.count and not self._kept_dead:
                self._resize(count)

    def deploy(self, consumers: Consumers | None, *, surge: bool = False) -> Fault:
        with self.lock:
            if consumers is not None:
                self._recorder.consumers.switch_to(consumers)
            fault = Fault(self._faults, FaultKind.DEPLOY.value, None, lambda: None, lambda: True, lambda: None)
            # An exit halts the deploy. It is on the timeline, where it fails every check.
            with fault, suppress(ConsumerExited):
                self._replace_each(self._guard(), surge)
        return fault

    def killed(self, count: int | None) -> Fault:
        victims = self._some(count)

        def replace() -> None:
            self._kept_dead -= victims
            self.handle.scale(self.handle.count + victims)
            self._await_attached(self._guard())

        def kill() -> None:
            self._kept_dead += victims
            self.handle.kill(min(victims, self.handle.count))

        return self._fault(FaultKind.CONSUMERS_KILLED, kill, lambda: self.handle.in_effect, replace)

    def paused(self, count: int | None) -> Fault:
        victims, handle = self._some(count), self.handle
        return self._fault(
            FaultKind.CONSUMERS_PAUSED, lambda: handle.pause(victims), lambda: handle.in_effect, lambda: handle.pause(0)
        )

    def network_fault(self, kind: FaultKind, switch: Switch) -> Fault:
        if not (monitor := self.handle.monitor) or not (relay := monitor.relay):
            why = self._recorder.setup.consumers.not_observed or "Workers connect directly"
            raise UsageError(
                f"{kind}() needs a Command or a Container that reaches the broker through the relay: {why}"
            )

        def in_effect() -> bool:
            with self.lock:
                if not monitor.all_connected():
                    raise BrokerError("a consumer has made no connection through the relay; give it QUEUELAG_URL")
            return True

        return RelayFault(self._faults, kind, None, relay, switch, in_effect)

    def _resize(self, count: int) -> None:
        self.journal.event(EventKind.SCALED, str(count))
        self._all_attached = False
        self.handle.scale(count)

    def _replace_each(self, guard: Action, surge: bool) -> None:
        guard()
        if not self._all_attached:
            self._await_attached(guard)
        count = self.handle.count
        # A broker may count several consumers for each copy of a program, and so enough of them while one is missing.
        each = math.ceil(self._counted() / max(1, count))
        for _ in range(count):
            others = self._counted() - each
            if surge:
                self.handle.scale(count + 1)
                self._await_attached(guard, subscriptions=others + each + 1)
            self.handle.retire_oldest()
            _wait_until(lambda: self.handle.in_effect, guard)
            self.handle.scale(count)  # which starts none after a surge
            _pause(self.journal.interval, guard)  # a reading that is under way may still count the old one
            self._await_attached(guard, subscriptions=others + 1)

    def _counted(self) -> int:
        sample = self.journal.sample
        return (sample and sample.consumers) or 0

    def _await_attached(self, guard: Action, subscriptions: int = 0) -> None:
        if self.handle.monitor:  # programs may have a stop_timeout that is longer than the time allowed for attaching
            _wait_until(lambda: self.handle.in_effect, guard)
        self._recorder.sampler.await_consumers(guard, subscriptions)
        self._all_attached = True

    def _guard(self) -> Action:
        """Returns a function that polls the run, and raises once one of the consumers dies from now on."""
        earlier = len(self._exits)

        def guard() -> None:
            self._poll()
            if failure := self.handle.failure():
                raise HarnessError(self.queue.cluster.redact(failure))
            if len(self._exits) > earlier:
                raise ConsumerExited(self.queue.cluster.redact(self._exits[earlier]))

        return guard

    def _fault(self, kind: FaultKind, apply: Action, in_effect: Condition, undo: Action) -> Fault:
        def locked(action: Action) -> None:
            with self.lock:
                action()

        return Fault(self._faults, kind.value, None, lambda: locked(apply), in_effect, lambda: locked(undo))

    def _some(self, count: int | None) -> int:
        return arguments.whole("count", self.handle.count if count is None else count, low=1, high=self.handle.count)


def _wait_until(done: Condition, guard: Action) -> None:
    """Each `done` has a deadline of its own. That of a consumer's shutdown is its stop_timeout."""
    while not done():
        time.sleep(0.01)
        guard()


def _pause(seconds: float, guard: Action) -> None:
    until = time.monotonic() + seconds
    _wait_until(lambda: time.monotonic() >= until, guard)
