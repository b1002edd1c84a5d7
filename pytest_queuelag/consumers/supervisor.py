"""Runs copies of a user's program, keeps their logs, and notices when one ends."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..recording.causes import EventKind
from ..runtime.nodes.base import Program
from ..runtime.processes.child import how_it_ended
from .base import MAX_COUNT, ConsumerHandle
from .log import LogFile, lines_of
from .log_errors import LogErrors
from .membership import Membership
from .monitor import ProgramMonitor

TAIL_LINES = 15


class Version(NamedTuple):
    """How to start a copy of one version of the program, how to know that it is ready, and how long it has to stop."""

    launch: Callable[[], Program]
    ready: str | None
    stop_timeout: float


class _Copy:
    """One running copy of the program, with the thread that reads its output."""

    def __init__(
        self, number: int, program: Program, version: Version, log: LogFile, redact: Callable[[str], str]
    ) -> None:
        self.number = number
        self.program = program
        self.stop_timeout = version.stop_timeout
        self.ready = version.ready is None  # whether it has written its ready= text, if it has one
        self.frozen = False
        self.errors = LogErrors()
        self._log = log
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._reader = threading.Thread(target=self._keep_log, args=(redact, version.ready), daemon=True)
        self._reader.start()

    def log_tail(self) -> str:
        heading = "Its output ends:" if self._log.problem else f"Its log, {self._log.path.name}, ends:"
        tail, first = [*self._tail], self.errors.first
        hidden = [f"Its first error: {first}"] if first and not any(first in line for line in tail) else []
        return "\n".join([*hidden, heading, *tail]) if tail else "It wrote nothing."

    def remove(self) -> None:
        self.program.remove()
        self._reader.join(2)
        self._log.close()

    def _keep_log(self, redact: Callable[[str], str], ready: str | None) -> None:
        """Reads the output to its end: a program is blocked by a full pipe, and killed by a closed one."""
        for written, line in lines_of(self.program.output(), redact):
            self.ready |= ready is not None and ready in written
            self._tail.append(line[:500])
            self.errors.add(line[:500])
            self._log.add(line)


class Supervisor(ConsumerHandle):
    """One thread at a time may act on the copies, while another asks for `exits`."""

    def __init__(
        self,
        launch: Callable[[], Program],
        count: int,
        log_stem: Path,
        redact: Callable[[str], str],
        ready: str | None,
        stop_timeout: float,
        membership: Membership | None = None,
        monitor: ProgramMonitor | None = None,
        on_event: Callable[[str, str], None] | None = None,
        subject: str = "a consumer",
    ) -> None:
        """`subject` is what the report of an exit calls a copy."""
        self._subject = subject
        self.count = 0
        self.membership = membership
        self.monitor = monitor
        self.version = Version(launch, ready, stop_timeout)  # of the copies that start from now on
        self._log_stem = log_stem
        self._redact = redact
        self._on_event = on_event
        self._lock = threading.Lock()  # for changes to _copies and to the membership
        self._copies: list[_Copy] = []  # oldest first, without those that are shutting down
        self._shutdowns: list[Future[None]] = []
        self._shutdown_threads = ThreadPoolExecutor(MAX_COUNT, "queuelag-shutdown")
        self._kill_now = threading.Event()
        self._logs: list[LogFile] = []
        try:
            if membership and count:
                membership.await_start_offsets()
            self.scale(count)
        except BaseException:
            self.stop()
            raise

    @property
    def in_effect(self) -> bool:
        return all(shutdown.done() for shutdown in self._shutdowns)

    def attached(self, seen_by_broker: Callable[[], bool]) -> bool:
        return all(copy.ready for copy in self._copies) and (self.version.ready is not None or seen_by_broker())

    def failure(self) -> str | None:
        return self.monitor.relay.failure() if self.monitor and self.monitor.relay else None

    def exits(self) -> list[str]:
        exited = self._take([copy for copy in self._copies if copy.program.exit_code() is not None])
        _remove(exited)
        for copy in exited:
            if self.monitor:
                self.monitor.exited(copy.program, copy.errors.first, copy.errors.last)
        return [f"{self._subject} {how_it_ended(copy.program.exit_code() or 0)}\n{copy.log_tail()}" for copy in exited]

    def unsaved_logs(self) -> dict[Path, str]:
        return {log.path: log.problem for log in self._logs if log.problem}

    def log_tail(self) -> str:
        parts = []
        if self.version.ready is None and not (self.membership and self.membership.may_have_dead):
            parts.append("If the broker cannot see your program attach, set ready= to some text that it writes.")
        return "\n".join(filter(None, [*parts, self.oldest_log_tail()]))

    def oldest_log_tail(self) -> str:
        return self._copies[0].log_tail() if self._copies else ""

    def scale(self, count: int) -> None:
        with self._lock:
            self._note_keeping(count)
        self._terminate(self._copies[count:], noted=True)
        for _ in range(count - self.count):
            program, number = self.version.launch(), len(self._logs) + 1
            self._logs.append(LogFile(self._log_stem.with_name(f"{self._log_stem.name}-{number}.log")))
            with self._lock:
                self._copies = [*self._copies, _Copy(number, program, self.version, self._logs[-1], self._redact)]
                self.count = len(self._copies)

    def retire_oldest(self) -> None:
        self._terminate(self._copies[:1])

    def kill(self, count: int) -> None:
        _remove(self._take(self._copies[:count]))

    def pause(self, count: int) -> None:
        for index, copy in enumerate(self._copies):
            was_frozen, copy.frozen = copy.frozen, index < count
            if copy.frozen and not was_frozen:
                copy.program.freeze()
            elif was_frozen and not copy.frozen:
                copy.program.thaw()

    def stop(self) -> None:
        membership, self.membership, self._on_event = self.membership, None, None
        with ExitStack() as stack:
            if membership:
                stack.callback(membership.close)
            if self.monitor:
                stack.callback(self.monitor.stop)
            stack.callback(self._kill_the_rest)
            self.scale(0)
            wait(self._shutdowns)

    def _terminate(self, copies: list[_Copy], *, noted: bool = False) -> None:
        """Shuts the copies down in the background. One that has exited already has crashed, and is left for `exits`."""
        running = self._take([copy for copy in copies if copy.program.exit_code() is None], noted=noted)
        self._shutdowns = [
            *(shutdown for shutdown in self._shutdowns if not shutdown.done() or shutdown.exception()),
            *(self._shutdown_threads.submit(self._shut_down, copy) for copy in running),
        ]

    def _shut_down(self, copy: _Copy) -> None:
        try:
            copy.program.terminate()
            deadline = time.monotonic() + copy.stop_timeout
            while (code := copy.program.exit_code()) is None and time.monotonic() < deadline:
                if self._kill_now.wait(0.02):
                    return
        finally:
            copy.remove()
        if not (on_event := self._on_event):
            return
        if code is None:
            on_event(
                EventKind.STOP_TIMED_OUT,
                f"consumer {copy.number} was still running {copy.stop_timeout:g} s after SIGTERM, and was killed",
            )
        else:
            how = "was ended by SIGTERM" if code == -signal.SIGTERM else f"{how_it_ended(code)} after SIGTERM"
            on_event(EventKind.CONSUMER_STOPPED, f"consumer {copy.number} {how}")

    def _kill_the_rest(self) -> None:
        self._kill_now.set()
        _remove(self._take(self._copies))
        shutdowns, self._shutdowns = self._shutdowns, []
        self._shutdown_threads.shutdown()
        for shutdown in shutdowns:
            shutdown.result()

    def _take(self, copies: list[_Copy], *, noted: bool = False) -> list[_Copy]:
        """Takes copies off the list, and returns those that were on it. `noted` is whether the membership knows."""
        if not copies:
            return []
        with self._lock:
            taken = [copy for copy in copies if copy in self._copies]
            self._note_ending(0 if noted else len(taken))
            self._copies = [copy for copy in self._copies if copy not in taken]
            self.count = len(self._copies)
        for copy in taken:
            if self.monitor:
                self.monitor.ending(copy.program, copy.errors.counted)
        return taken


def _remove(copies: list[_Copy]) -> None:
    with ExitStack() as stack:
        for copy in copies:
            stack.callback(copy.remove)
