"""Keeps a measure for as long as the curves that it was computed from, since each check and finding may ask for it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

Subject = TypeVar("Subject")
Result = TypeVar("Result")


def cached(measure: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """The result must not refer to its argument, or neither is ever freed."""
    results: WeakKeyDictionary[Subject, Result] = WeakKeyDictionary()

    @wraps(measure)
    def cached_measure(subject: Subject) -> Result:
        if subject not in results:
            results[subject] = measure(subject)
        return results[subject]

    return cached_measure
