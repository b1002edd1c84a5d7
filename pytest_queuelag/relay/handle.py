"""Controls a relay, which runs in a child process."""

import queue
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..errors import HarnessError
from ..runtime.processes.child import Child
from ..waiting import wait_for
from .job import RelayJob, RelayReport

ANSWER_TIMEOUT = 60.0


class Relay:
    def __init__(self, job: RelayJob, on_report: Callable[[RelayReport], None] = lambda _: None) -> None:
        self.job = job
        self._on_report = on_report
        self._answers: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        self._child = Child(f"{__package__}.child", job, self._receive)

    @property
    def pid(self) -> int:
        return self._child.pid

    def listen(self, consumer: int) -> list[int]:
        """Opens a port for each server, whose traffic counts as this consumer's."""
        return list(self._call("listen", consumer))

    def delay(self, round_trip: float) -> None:
        self._call("delay", round_trip)

    def cut(self, cut: bool) -> None:
        """Resets every connection, and each new one until this is called with False."""
        self._call("cut", cut)

    def connects(self) -> dict[int, int]:
        """How many connections each consumer has made through the relay."""
        return dict(self._call("connects"))

    def failure(self) -> str | None:
        return f"the relay {self._child.exit_report()}" if self._child.ended else None

    def stop(self) -> None:
        with suppress(HarnessError):
            self._call("report")
        self._child.close(grace=0)

    def _call(self, *command: object) -> Any:
        def answer() -> list[Any] | None:
            with suppress(queue.Empty):
                return self._answers.get(timeout=0.05)
            if failure := self.failure():
                raise HarnessError(failure)
            return None

        self._child.send(command)
        return wait_for("the relay to answer", answer, timeout=ANSWER_TIMEOUT, interval=0)[0]

    def _receive(self, message: RelayReport | list[Any]) -> None:
        if isinstance(message, RelayReport):
            self._on_report(message)
        else:
            self._answers.put(message)
