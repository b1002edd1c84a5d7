"""`Service`: the user's web process, which puts messages in the queue."""

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from .. import arguments
from ..brokers.queue import Queue
from ..errors import BrokerError, HarnessError
from ..runtime.nodes.base import LOOPBACK, free_ports
from ..runtime.processes.program import ProcessProgram
from ..waiting import wait_for
from .configuration import Files, Variables, checked_env, checked_files
from .naming import program_name, shown_command
from .programs import Argv, split_argv
from .supervisor import Supervisor

START_TIMEOUT = 60.0
STOP_TIMEOUT = 5.0  # from SIGTERM until it is killed


class Service:
    """A web process that `queuelag.service()` has started. It runs until the end of the test."""

    def __init__(
        self,
        argv: Argv,
        queue: Queue,
        next_stem: Callable[[], Path],
        *,
        env: Mapping[str, object] | None,
        files: Files | None,
        cwd: str | os.PathLike[str] | None,
        ready: str | None,
    ) -> None:
        __tracebackhide__ = True
        if not isinstance(queue, Queue):
            raise arguments.refuse("queue", queue, "a queue from a cluster fixture; for an exchange, one behind it")
        words, theirs, templates = (
            split_argv("argv", argv),
            checked_env(env),
            checked_files(files, may_be_absolute=False),
        )
        ready = None if ready is None else arguments.text("ready", ready)
        self.name, (self.port,) = program_name(words), free_ports(1)
        self.command = shown_command(words, theirs.values())
        self.url = f"http://{LOOPBACK}:{self.port}"
        self._exit = ""
        variables = Variables({**queue.environment(in_container=False), "PORT": str(self.port)})
        stem = next_stem()
        self._program = ProcessProgram(
            variables.expand_arguments(words),
            variables.ours | variables.expand_values(theirs),
            cwd,
            files=variables.expand_values(templates),
        )
        self._supervisor = Supervisor(
            lambda: self._program,
            1,
            stem.with_name(f"{stem.name}-{self.name}"),
            queue.cluster.redact,
            ready,
            STOP_TIMEOUT,
            subject=f"the service {self.name}",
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
            problem = f"the service {self.name} did not {missing} within {START_TIMEOUT:g} s"
            raise HarnessError(f"{problem}\n{self._supervisor.oldest_log_tail()}") from None

    def _listens(self) -> bool:
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port), timeout=1):
            return True
        return False
