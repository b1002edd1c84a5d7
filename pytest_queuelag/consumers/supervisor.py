"""Runs copies of a user's program, keeps their logs, and notices when one ends."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..runtime.nodes.base import Program
from ..runtime.processes.child import how_it_ended
from .base import ConsumerHandle
from .log import LogFile, lines_of
from .membership import Membership
from .monitor import ProgramMonitor

TAIL_LINES = 15


class _Copy:
    """One running copy of the program, with the thread that reads its output."""

    def __init__(self, program: Program, log: LogFile, redact: Callable[[str], str], ready: str | None) -> None:
        self.program = program
        self.said_ready = False
        self.frozen = False
        self._log = log
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._reader = threading.Thread(target=self._keep_log, args=(redact, ready), daemon=True)
        self._reader.start()

    def log_tail(self) -> str:
        heading = "Its output ends:" if self._log.problem else f"Its log, {self._log.path.name}, ends:"
        return "\n".join([heading, *self._tail]) if self._tail else "It wrote nothing."

    def remove(self) -> None:
        self.program.remove()
        self._reader.join(2)
        self._log.close()

    def _keep_log(self, redact: Callable[[str], str], ready: str | None) -> None:
        """Reads the output to its end: a program is blocked by a full pipe, and killed by a closed one."""
        for written, line in lines_of(self.program.output(), redact):
            self.said_ready |= ready is not None and ready in written
            self._tail.append(line[:500])
            self._log.add(line)


class Supervisor(ConsumerHandle):
    in_effect = True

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
    ) -> None:
        self.count = 0
        self.membership = membership
        self.monitor = monitor
        self._launch = launch
        self._log_stem = log_stem
        self._redact = redact
        self._ready = ready
        self._stop_timeout = stop_timeout
        self._copies: list[_Copy] = []
        self._logs: list[LogFile] = []
        try:
            if membership and count:
                membership.await_start_offsets()
            self.scale(count)
        except BaseException:
            self.stop()
            raise

    def attached(self, seen_by_broker: Callable[[], bool]) -> bool:
        return seen_by_broker() if self._ready is None else all(copy.said_ready for copy in self._copies)

    def failure(self) -> str | None:
        return self.monitor.relay.failure() if self.monitor and self.monitor.relay else None

    def exits(self) -> list[str]:
        reports = []
        for copy in list(self._copies):
            if (code := copy.program.exit_code()) is not None:
                self._note_ending(1)
                self._remove([copy])
                reports.append(f"a consumer {how_it_ended(code)}\n{copy.log_tail()}")
        return reports

    def unsaved_logs(self) -> dict[Path, str]:
        return {log.path: log.problem for log in self._logs if log.problem}

    def log_tail(self) -> str:
        parts = []
        if self._ready is None and not (self.membership and self.membership.may_have_dead):
            parts.append("If the broker cannot see your program attach, set ready= to some text that it writes.")
        if self._copies:
            parts.append(self._copies[0].log_tail())
        return "\n".join(parts)

    def scale(self, count: int) -> None:
        self._note_ending(len(self._copies[count:]))
        self._terminate(self._copies[count:])
        while len(self._copies) < count:
            program = self._launch()
            self._logs.append(LogFile(self._log_stem.with_name(f"{self._log_stem.name}-{len(self._logs) + 1}.log")))
            self._copies.append(_Copy(program, self._logs[-1], self._redact, self._ready))
        self.count = count

    def kill(self, count: int) -> None:
        self._note_ending(count)
        self._remove(self._copies[:count])

    def pause(self, count: int) -> None:
        for index, copy in enumerate(self._copies):
            was_frozen, copy.frozen = copy.frozen, index < count
            if copy.frozen and not was_frozen:
                copy.program.freeze()
            elif was_frozen and not copy.frozen:
                copy.program.thaw()

    def stop(self) -> None:
        membership, self.membership = self.membership, None
        with ExitStack() as stack:
            if membership:
                stack.callback(membership.close)
            if self.monitor:
                stack.callback(self.monitor.stop)
            self.scale(0)

    def _terminate(self, copies: list[_Copy]) -> None:
        self._note_stopping(copies)
        try:
            for copy in copies:
                copy.program.terminate()
            deadline = time.monotonic() + self._stop_timeout
            while time.monotonic() < deadline and any(copy.program.exit_code() is None for copy in copies):
                time.sleep(0.02)
        finally:
            self._remove(copies)

    def _note_stopping(self, copies: list[_Copy]) -> None:
        for copy in copies:
            if self.monitor:
                self.monitor.ending(copy.program)

    def _remove(self, copies: list[_Copy]) -> None:
        self._note_stopping(copies)
        self._copies = [copy for copy in self._copies if copy not in copies]
        self.count = len(self._copies)
        with ExitStack() as stack:
            for copy in copies:
                stack.callback(copy.remove)
