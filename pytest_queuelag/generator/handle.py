"""Starts and controls the load generator, on behalf of a run."""

import os
import time
from collections.abc import Callable
from typing import Any, Protocol

from ..errors import BrokerError, HarnessError, UsageError
from ..load.processes import Processes
from ..runtime.processes.child import Child
from ..waiting import wait_for
from .in_process import PacerThread
from .job import Job, LoadJob, Progress
from .mistakes import Mistakes

CONNECT_TIMEOUT = 60.0
PRELOAD_STALL_TIMEOUT = 10.0


class Sender(Protocol):
    """What sends the load: a Child process, a PacerThread, or the Master of locust workers."""

    @property
    def ended(self) -> bool: ...

    def exit_report(self) -> str: ...

    def send(self, command: tuple[Any, ...], /) -> None: ...

    def close(self, grace: float) -> None: ...


Launch = Callable[[Job, Callable[[Progress], None]], Sender]


def in_a_child(job: Job, on_progress: Callable[[Progress], None]) -> Sender:
    """Starts the generator's process, unless the job needs the test's own."""
    if isinstance(job, LoadJob) and job.in_process:
        return PacerThread(job, on_progress)
    module = "child" if job.planned and job.processes == Processes() else "master_child"
    return Child(f"{__package__}.locust.{module}", job, on_progress)


class Generator:
    def __init__(
        self, job: Job, on_progress: Callable[[Progress], None], redact: Callable[[str], str], launch: Launch
    ) -> None:
        self._redact = redact
        self._job = job
        self._on_progress = on_progress
        self._latest = Progress()
        self._mistakes = Mistakes()
        self._sender = launch(job, self._receive)

    @property
    def pid(self) -> int:
        return self._sender.pid if isinstance(self._sender, Child) else os.getpid()

    @property
    def finished(self) -> bool:
        return self._latest.finished

    def failure(self) -> str | None:
        """Describes how the generator ended, if it did so unexpectedly."""
        return f"the load generator {self._sender.exit_report()}" if self._sender.ended else None

    def raise_any_mistake(self, *, faults: bool, may_fail: bool) -> None:
        """Raises a UsageError if the user's `publish=` function is at fault."""
        __tracebackhide__ = True
        if mistake := self._mistakes.found(faults=faults, may_fail=may_fail):
            raise UsageError(self._redact(mistake))

    def prepare(self) -> None:
        """Connects, and publishes the preload. What the broker does not accept yet is sent once the clock starts."""
        wait_for("the load generator to connect", self._connected, timeout=CONNECT_TIMEOUT, guard=self._require_alive)
        self._sender.send(("preload",))
        settled, since = 0, time.monotonic()
        while settled < self._job.preloaded and time.monotonic() - since < PRELOAD_STALL_TIMEOUT:
            self._require_alive()
            time.sleep(0.01)
            if self._latest.settled > settled:
                settled, since = self._latest.settled, time.monotonic()

    def start(self, origin: float) -> None:
        self._sender.send(("start", origin))

    def cut(self, time: float) -> None:
        self._sender.send(("cut", time))

    def tell_backlog(self, total: int) -> None:
        self._sender.send(("backlog", total))

    def stop(self) -> None:
        self._sender.send(("stop",))
        self._sender.close(grace=5)

    def _receive(self, progress: Progress) -> None:
        self._mistakes.read(progress)
        self._on_progress(progress)
        self._latest = progress

    def _connected(self) -> bool:
        if not self._latest.connected and self._latest.problem:
            raise BrokerError(self._latest.problem)
        return self._latest.connected

    def _require_alive(self) -> None:
        if failure := self.failure():
            raise HarnessError(self._redact(failure))
