"""Keeps what the harness's own clients log apart from the user's logging.

The user's clients share their library's loggers with ours, so a record is told by the code that caused it.
"""

import inspect
import logging
import traceback
from collections import deque
from contextlib import suppress
from functools import cache

from . import registered, urls

MOST_LINES = 1000

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
_lines: deque[str] = deque(maxlen=MOST_LINES)
_urls: set[str] = set()


def divert(url: str) -> None:
    """Keeps our records from every handler, for `take`. It covers the client libraries that are imported by now.

    `url` is that of an existing broker, whose password must not be shown, or empty.
    """
    _urls.add(url)
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and _within(name, _libraries()):
            logger.addFilter(_keep_ours)


def take() -> str:
    """The latest lines since the last call."""
    text = "".join(_lines.popleft() for _ in range(len(_lines)))
    for url in _urls:
        with suppress(ValueError):  # a URL that cannot be split was never used
            text = urls.redacted(text, url)
    return text


def is_ours(record: logging.LogRecord) -> bool:
    """Whether one of the harness's clients is logging this record. A filter calls it, on the thread that logs."""
    if not _within(record.name, _libraries()):
        return False
    if "-queuelag-" in (record.threadName or ""):  # a library's own thread, which it names after our client id
        return True
    callers = traceback.walk_stack(inspect.currentframe())
    return any(_within(frame.f_globals.get("__name__", ""), _packages()) for frame, _ in callers)


def _keep_ours(record: logging.LogRecord) -> bool:
    if not is_ours(record):
        return True
    if record.levelno > logging.DEBUG:  # those show whole requests, with their credentials
        _lines.append(f"{_FORMAT.format(record)}\n")
    return False


@cache
def _libraries() -> tuple[str, ...]:
    return ("urllib3", *(name for broker in registered().values() for name in broker.loggers))


@cache
def _packages() -> tuple[str, ...]:
    """The package of each broker's cluster. Its code calls the client library, and never the user's code."""
    modules = (broker.cluster.partition(":")[0] for broker in registered().values())
    return tuple(module.rpartition(".")[0] or module for module in modules)


def _within(name: str, parents: tuple[str, ...]) -> bool:
    return any(f"{name}.".startswith(f"{parent}.") for parent in parents)
