"""Does the same thing for each queue of a run at once, so that their waits overlap."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Returns the results in order, or raises the first error, once all calls have ended."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(len(items), "queuelag-queue") as threads:
        calls = [threads.submit(function, item) for item in items]
    return [call.result() for call in calls]
