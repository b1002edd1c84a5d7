"""Tells a mistake in the user's `publish=` function from a failure of the system that it calls."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from .. import arguments
from ..brokers.clients import Outcomes
from ..errors import UsageError
from ..passwords import without_passwords
from ..recording.entries import Event
from .job import Progress

# The kinds of note that carry a traceback to the run. They are not recorded.
_MISTAKE, _SUSPECT = "publish_mistake", "publish_suspect"
FIRST_CALLS, FIRST_SECONDS = 5, 2.0  # a function that fails alike so often and for so long has never worked
MOST_FRAMES = 20


def checked_function(publish: Callable[..., Any]) -> Callable[..., Any]:
    """Raises a UsageError unless `publish` can be called with one message, and would then run."""
    if not callable(publish) or inspect.isgeneratorfunction(publish) or inspect.isasyncgenfunction(publish):
        raise arguments.refuse("publish", publish, "a function of one message, plain or async, without yield")
    try:
        signature = inspect.signature(publish, follow_wrapped=False)
    except ValueError:  # some built-in functions have none
        return publish
    try:
        signature.bind(None)
    except TypeError as error:
        raise UsageError(f"publish= is called with one argument, the message: {error}") from None
    return publish


class ErrorNotes:
    """Sends the run the traceback of the first error, and of the first one that is certainly a mistake."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        self._sent: set[str] = set()

    def add(self, error: BaseException) -> None:
        if any("Timeout" in kind.__name__ for kind in type(error).__mro__):  # as when the broker blocks publishers
            return
        if (kind := _MISTAKE if _is_a_mistake(error) else _SUSPECT) not in self._sent:
            self._sent.add(kind)
            frames = error.__traceback__ and error.__traceback__.tb_next  # the first is the harness's own
            self._outcomes.note(kind, without_passwords(_formatted(error, frames)))


def _is_a_mistake(error: BaseException) -> bool:
    """Libraries raise TypeError and AttributeError also when a connection breaks, so those count only in user code."""
    if isinstance(error, NameError | ImportError | SyntaxError | UsageError) or not isinstance(error, Exception):
        return True
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    return isinstance(error, TypeError | AttributeError) and files[:1] == files[-1:]


def _formatted(error: BaseException, frames: Any) -> str:
    """The error's traceback, without its causes and without the middle of a long one."""
    stack = traceback.format_tb(frames)
    if len(stack) > MOST_FRAMES:
        stack[MOST_FRAMES // 2 : -MOST_FRAMES // 2] = ["  ...\n"]
    return "".join(["Traceback (most recent call last):\n", *stack, *traceback.format_exception_only(error)]).strip()


class Mistakes:
    """Reads the generator's reports on behalf of the run, and takes those tracebacks out of them."""

    def __init__(self) -> None:
        self._notes: dict[str, Event] = {}
        self._never_worked = self._finished = False

    def read(self, progress: Progress) -> None:
        for event in [event for event in progress.events if event.kind in (_MISTAKE, _SUSPECT)]:
            self._notes.setdefault(event.kind, event)
            progress.events.remove(event)
        if (first := self._notes.get(_SUSPECT)) and (sent := progress.sent):
            alike = len(sent.reasons) == 1 and not sent.confirmed and not sent.refusals
            enough = sent.unknown >= max(FIRST_CALLS, sent.sent / 2) and sent.at >= first.at + FIRST_SECONDS
            self._never_worked = alike and (enough or progress.finished)
            self._finished = progress.finished

    def found(self, *, faults: bool, may_fail: bool) -> str | None:
        """Describes the mistake, if any. A fault may make all calls fail, and `may_fail=` may expect the first to."""
        if note := self._notes.get(_MISTAKE):
            return f"publish= has a mistake.\n{note.detail}"
        if self._never_worked and not faults and (self._finished or not may_fail):
            return f"every call of publish= has raised the same error.\n{self._notes[_SUSPECT].detail}"
        return None
