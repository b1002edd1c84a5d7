"""The harness's handle on the load generator's process."""

import os
import time
from collections.abc import Callable
from typing import Any, Protocol

from ..errors import BrokerError, HarnessError
from ..load.processes import Processes
from ..runtime.processes.child import Child
from ..waiting import wait_for
from .job import Job, Progress

CONNECT_TIMEOUT = 60.0
PRELOAD_PATIENCE = 10.0


class Sender(Protocol):
    """Whoever sends the load: a Child, or a Fleet."""

    @property
    def ended(self) -> bool: ...

    def exit_report(self) -> str: ...

    def send(self, order: tuple[Any, ...], /) -> None: ...

    def close(self, grace: float) -> None: ...


Launch = Callable[[Job, Callable[[Progress], None]], Sender]


def in_a_child(job: Job, on_progress: Callable[[Progress], None]) -> Child:
    alone = job.planned and job.processes == Processes()
    return Child(f"{__package__}.locust.{'child' if alone else 'master_child'}", job, on_progress)


class Generator:
    def __init__(
        self, job: Job, on_progress: Callable[[Progress], None], redact: Callable[[str], str], launch: Launch
    ) -> None:
        self._redact = redact
        self._job = job
        self._on_progress = on_progress
        self._latest = Progress()
        self._child = launch(job, self._hear)

    @property
    def pid(self) -> int:
        return self._child.pid if isinstance(self._child, Child) else os.getpid()

    @property
    def finished(self) -> bool:
        return self._latest.finished

    def failure(self) -> str | None:
        """How the process ended, if it did so unasked."""
        return f"the load generator {self._child.exit_report()}" if self._child.ended else None

    def prepare(self) -> None:
        """Connect, and publish the preload. What the broker will not take yet is owed when the clock starts."""
        wait_for("the load generator to connect", self._connected, timeout=CONNECT_TIMEOUT, guard=self._alive)
        self._child.send(("preload",))
        settled, since = 0, time.monotonic()
        while settled < self._job.preloaded and time.monotonic() - since < PRELOAD_PATIENCE:
            self._alive()
            time.sleep(0.01)
            if self._latest.settled > settled:
                settled, since = self._latest.settled, time.monotonic()

    def start(self, origin: float) -> None:
        self._child.send(("start", origin))

    def cut(self, time: float) -> None:
        self._child.send(("cut", time))

    def tell_backlog(self, total: int) -> None:
        self._child.send(("backlog", total))

    def stop(self) -> None:
        self._child.send(("stop",))
        self._child.close(grace=5)

    def _hear(self, progress: Progress) -> None:
        self._on_progress(progress)
        self._latest = progress

    def _connected(self) -> bool:
        if not self._latest.connected and self._latest.problem:
            raise BrokerError(self._latest.problem)
        return self._latest.connected

    def _alive(self) -> None:
        if failure := self.failure():
            raise HarnessError(self._redact(failure))
