"""Saves a consumer's output to a file, without ever making the consumer wait for the disk."""

import codecs
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

MAX_UNWRITTEN = 16 * 2**20  # bytes that may wait for a slow disk
CLOSE_TIMEOUT = 2.0
LONGEST_LINE = 2**20  # characters; a longer line is broken into several
CARRIED_OVER = 2**14  # characters of a broken line that wait for the next part; more than any password has


def lines_of(chunks: Iterable[bytes], redact: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """Regroups output into lines, and gives each as it was written and as it may be logged.

    A password that is cut in two would escape redaction, so a long line is redacted before it is broken.
    """
    line = ""
    for text in codecs.iterdecode(chunks, "utf-8", errors="replace"):
        *ends, rest = text.split("\n")
        for end in ends:
            whole, line = (line + end).rstrip(), ""
            yield whole, redact(whole)
        line += rest
        if len(line) > LONGEST_LINE:
            safe = redact(line)
            yield line, safe[:-CARRIED_OVER]
            line = safe[-CARRIED_OVER:]
    if line := line.rstrip():
        yield line, redact(line)


class LogFile:
    """A log file that a background thread writes. After a failure it drops lines, and `problem` says why."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem = ""
        self._lines: deque[bytes] = deque()
        self._added = self._written = 0  # in bytes; each is changed by one thread only
        self._closed = False
        self._wakeup = threading.Event()
        self._writer = threading.Thread(target=self._write, name="queuelag-log", daemon=True)
        self._writer.start()

    def add(self, line: str) -> None:
        if not self.problem and self._added - self._written > MAX_UNWRITTEN:
            self.problem = "the consumer wrote faster than the disk"
        if not self.problem:
            self._lines.append(data := f"{line}\n".encode())
            self._added += len(data)
            self._wakeup.set()

    def close(self) -> None:
        self._closed = True
        self._wakeup.set()
        self._writer.join(CLOSE_TIMEOUT)
        if self._writer.is_alive():
            self.problem = self.problem or f"the disk did not take the last lines within {CLOSE_TIMEOUT:g} s"

    def _write(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("wb") as file:
                while not self._closed or self._lines:
                    self._wakeup.wait(1)
                    self._wakeup.clear()
                    self._written += file.write(b"".join([self._lines.popleft() for _ in range(len(self._lines))]))
                    file.flush()
        except OSError as error:
            self.problem = error.strerror or str(error)
            self._lines.clear()
