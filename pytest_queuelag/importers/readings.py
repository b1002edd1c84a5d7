"""Makes a series of readings that may be in any order, and may repeat a time."""

import numpy as np

from . import periods
from .model import Array, Rows, Series

FEWEST_REPEATS = 3  # times with several rows, before those can be told from an accident
APART = 4  # rows of one time that differ by this many usual changes belong to different series


def series(
    name: str, seconds: Array, values: Array, *, early: float, about: str = "", lines: Rows | None = None
) -> Series:
    """Puts readings in order of time. A time that has several gets their mean.

    `early` is how long before the end of its file the series stops. `about` is what the file says of its values.
    """
    moments, first, which = np.unique(seconds, return_index=True, return_inverse=True)
    good = values >= 0  # exporters write -1 for a reading that failed
    counts = np.bincount(which, good)
    means = np.where(counts > 0, np.bincount(which, np.where(good, values, 0)) / np.maximum(counts, 1), values[first])
    elapsed = np.round(moments - moments[0], 6)
    if early > np.diff(elapsed).max(initial=0):  # a series that stops before the others is unknown from there
        elapsed, means = np.append(elapsed, round(elapsed[-1] + early, 6)), np.append(means, np.nan)
        first = np.append(first, first[-1])
    per, counted = periods.stated(about), periods.names_counts(f"{name} {about}")
    return Series(name, elapsed, means, None if lines is None else lines[first], per, counted)


def first_clash(seconds: Array, values: Array) -> tuple[int, int] | None:
    """The places of two readings of one time, if the readings are those of several series that have no labels.

    A time that repeats by accident, or that has lost its seconds, has readings as alike as those of the next time.
    """
    order = np.argsort(seconds, kind="stable")
    order = order[values[order] >= 0]
    again = np.diff(seconds[order], prepend=-np.inf) == 0
    firsts = values[order[~again]]
    if np.count_nonzero(again[1:] & ~again[:-1]) < max(FEWEST_REPEATS, len(firsts) / 4):
        return None
    differences = np.abs(np.diff(values[order], prepend=0)) * again
    spreads = np.maximum.reduceat(differences, np.flatnonzero(~again))
    if np.count_nonzero(spreads > APART * np.abs(np.diff(firsts)).mean()) < max(FEWEST_REPEATS, len(firsts) / 4):
        return None
    place = int(np.argmax(differences))
    return int(order[place - 1]), int(order[place])
