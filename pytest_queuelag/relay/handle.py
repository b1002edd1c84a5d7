"""Controls a relay, which runs in a child process."""

import queue
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import BrokerError
from ..runtime.processes.child import Child
from ..waiting import wait_for
from .job import RelayJob, RelayReport
from .reading import WireProtocol

START_TIMEOUT = 60.0
ANSWER_TIMEOUT = 10.0


class Relay:
    """Its methods raise a BrokerError if the relay has died. One that does not answer is killed."""

    def __init__(self, job: RelayJob, on_report: Callable[[RelayReport], None] = lambda _: None) -> None:
        self.job = job
        self._on_report = on_report
        self._answers: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._timeout = START_TIMEOUT
        self._why_killed = ""
        self._child = Child(f"{__package__}.child", job, self._receive)

    @property
    def pid(self) -> int:
        return self._child.pid

    def listen(self, consumer: int) -> list[int]:
        """Opens a port for each server, whose traffic counts as this consumer's."""
        return list(self._call("listen", consumer))

    def read_as(self, protocol: WireProtocol) -> None:
        """Replaces the job's protocol, once the service has declared the queue whose traffic counts."""
        self._call("read_as", protocol)

    def delay(self, round_trip: float) -> None:
        self._call("delay", round_trip)

    def cut(self, cut: bool) -> None:
        """Resets every connection, and each new one until this is called with False."""
        self._call("cut", cut)

    def connects(self) -> dict[int, int]:
        """How many connections each consumer has made through the relay."""
        return dict(self._call("connects"))

    def failure(self) -> str | None:
        return f"the relay {self._why_killed or self._child.exit_report()}" if self._child.ended else None

    def report(self) -> None:
        """Returns once `on_report` has had all that the relay has seen so far."""
        self._call("report")

    def stop(self) -> None:
        try:
            with suppress(BrokerError):
                self.report()
        finally:
            self._kill("was stopped")

    def _kill(self, why: str) -> None:
        if not self._child.ended:
            self._why_killed = why
        self._child.close(grace=0)

    def _call(self, *command: object) -> Any:
        def answer() -> list[Any] | None:
            with suppress(queue.Empty):
                return self._answers.get(timeout=0.05)
            return None

        def alive() -> None:
            if failure := self.failure():
                raise BrokerError(failure)

        self._child.send(command)
        try:
            (result,) = wait_for("the relay to answer", answer, timeout=self._timeout, guard=alive, interval=0)
        except BrokerError:
            self._kill(f"did not answer for {self._timeout:g} s")
            raise
        self._timeout = ANSWER_TIMEOUT
        return result

    def _receive(self, message: RelayReport | list[Any]) -> None:
        if isinstance(message, RelayReport):
            self._on_report(message)
        else:
            self._answers.put(message)
