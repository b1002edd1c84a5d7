"""Finds the errors in a consumer's log: the first, the last and the most frequent."""

import re
import threading

from ..frameworks.job_errors import JobErrors, shortened
from ..recording.entries import JobError

# How Python, the JVM, Node, Ruby, .NET, Go and Rust begin to report an error that nothing caught.
_ERROR = re.compile(r"(Error|Exception)\b(?! in thread [^\"]*:$)|^panic: |^fatal error: |panicked at")
_PANIC = re.compile(r"^panic: |^fatal error: |panicked at")
_LEVEL = re.compile(r"\b(?:(TRACE|DEBUG|INFO)|WARN|WARNING|ERROR|SEVERE|FATAL|CRITICAL)\b")
_FRAME = re.compile(r"\s+(at|from) ")  # of the JVM, Node, .NET and Ruby
_GO_FRAME = re.compile(r"[\w./-]+\.[\w.()*\[\]]+\(.*\)$|created by ")
_CAUSE = "Caused by: "


class LogErrors:
    """Reads the lines of a log that name an error. A Java exception stands for its innermost cause."""

    def __init__(self) -> None:
        self.last = ""
        self._first = self._first_traced = ""
        self._traces = 0  # errors so far that had a stack trace
        self._traced = False  # whether the last one had
        self._errors, self._lock = JobErrors(), threading.Lock()
        self._in_traceback = self._in_goroutines = self._follows_error = False

    @property
    def first(self) -> str:
        """The first error with a stack trace, or else the first of all. Clients log harmless ones while they start."""
        return self._first_traced or self._first

    @property
    def counted(self) -> tuple[JobError, ...]:
        """The most frequent first. Lines that differ only in numbers, such as their time, count as one."""
        with self._lock:
            return self._errors.counted

    def add(self, line: str) -> None:
        if not line[:1].strip():
            if self._follows_error and _FRAME.match(line):
                self._note_trace()
            return
        self._in_goroutines |= line.startswith("goroutine ")
        if line.startswith(_CAUSE) and self._traced:
            self._note_cause(line.removeprefix(_CAUSE))
        elif self._in_traceback or self._names_an_error(line):
            self._note_error(line)
        else:
            self._follows_error = False
        self._in_traceback = line.endswith("Traceback (most recent call last):")

    def _names_an_error(self, line: str) -> bool:
        if not (error := _ERROR.search(line)) or (self._in_goroutines and _GO_FRAME.match(line)):
            return False
        level = _LEVEL.search(line, 0, error.start())
        return not (level and level[1])

    def _note_error(self, line: str) -> None:
        self.last, self._first, self._traced = line, self._first or line, False
        self._follows_error = True
        with self._lock:
            self._errors.add(line)
        if self._in_traceback or _PANIC.search(line):
            self._note_trace()

    def _note_trace(self) -> None:
        self._traces += not self._traced
        self._traced, self._first_traced = True, self._first_traced or self.last

    def _note_cause(self, cause: str) -> None:
        with self._lock:
            self._errors.change(shortened(self.last), -1, task=None, given_up=False, known=None)
            self._errors.add(cause)
        self.last = cause
        if self._traces == 1:
            self._first_traced = cause
