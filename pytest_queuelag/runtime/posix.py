"""Refuses a load test where Python lacks fork, process groups and file locks, as on Windows.

Every module of the package must still import there, so that a suite's other tests run.
"""

import os
from contextlib import suppress
from typing import IO

from ..errors import UsageError

IS_POSIX = False
with suppress(ImportError):
    import fcntl

    IS_POSIX = hasattr(os, "fork")

NEEDS_POSIX = (
    "queuelag's load tests and reports need Linux or macOS. On Windows, run them in WSL or in a Linux container, "
    'or skip them with @pytest.mark.skipif(sys.platform == "win32", reason="needs Linux or macOS").'
)


def require_posix() -> None:
    if not IS_POSIX:
        raise UsageError(NEEDS_POSIX)


def lock(file: int | IO[str], *, wait: bool) -> None:
    """Takes an exclusive lock on an open file. Without `wait`, raises BlockingIOError if another process has it."""
    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def unlock(file: int) -> None:
    fcntl.flock(file, fcntl.LOCK_UN)
