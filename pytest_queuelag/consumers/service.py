"""`Service`: the user's web process, which puts messages in the queue."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from ..brokers.queue import Queue
from ..errors import BrokerError, HarnessError
from ..runtime.nodes.base import LOOPBACK, Program
from ..waiting import wait_for
from .supervisor import Supervisor

START_TIMEOUT = 60.0
STOP_TIMEOUT = 5.0  # from SIGTERM until it is killed


class Service:
    """A web process that `queuelag.service()` has started. It runs until the end of the test."""

    def __init__(
        self, name: str, launch: Callable[[], Program], port: int, queue: Queue, ready: str | None, log_stem: Path
    ) -> None:
        __tracebackhide__ = True
        self.name, self.port, self.url = name, port, f"http://{LOOPBACK}:{port}"
        self._exit = ""
        self._program = launch()
        self._supervisor = Supervisor(
            lambda: self._program, 1, log_stem, queue.cluster.redact, ready, STOP_TIMEOUT, subject=f"the service {name}"
        )
        try:
            self._await_start(ready)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<service {self.name} at {self.url}>"

    def exit_report(self) -> str:
        """Says how the process has ended, with its error and the end of its log. It is empty while it runs."""
        self._exit = self._exit or "".join(self._supervisor.exits())
        return self._exit

    def processes(self) -> list[psutil.Process]:
        return self._program.processes()

    def close(self) -> dict[Path, str]:
        """Ends the process and all that it has started. Returns its log with the reason, if that was not saved."""
        self._supervisor.stop()
        return self._supervisor.unsaved_logs()

    def _await_start(self, ready: str | None) -> None:
        def has_written() -> bool:
            return self._supervisor.attached(lambda: True)

        def require_running() -> None:
            if report := self.exit_report():
                how, _, log = report.partition("\n")
                raise HarnessError(f"{how} before it was ready\n{log}")

        try:
            wait_for("it", lambda: has_written() and self._listens(), timeout=START_TIMEOUT, guard=require_running)
        except BrokerError:
            missing = f"listen on {LOOPBACK}:{self.port}, its ${{PORT}}," if has_written() else f"write {ready!r}"
            raise HarnessError(
                f"the service {self.name} did not {missing} within {START_TIMEOUT:g} s\n{self._supervisor.oldest_log()}"
            ) from None

    def _listens(self) -> bool:
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port), timeout=1):
            return True
        return False
