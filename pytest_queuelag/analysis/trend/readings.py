"""Prepares raw backlog readings: checks that there are enough, drops glitches and thins long series."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

HOUR = 3600.0
DAY = 24 * HOUR
WEEK = 7 * DAY
HICCUP = 1.0  # seconds for which a healthy broker or consumer may pause

FEWEST_SECONDS = 4.0  # in less, one hiccup is most of the later part
FEWEST_READINGS = 12  # fewer leave too few low points to compare
FEWEST_COMMITS = 3.5  # commit intervals; any fewer may hold only two low points after the start
LONGEST_BLIND_END = 0.1  # of the window; a stall could hide in a longer run of failed readings

MOST_READINGS = 1500  # a longer series is thinned to this: it is still 50 readings for each low point
GLITCH_STEPS = 4.0  # a real reading is never this many ordinary steps away from both of its neighbours
LONGEST_GLITCH = 3  # readings; false zeros that happen to fall side by side


def fewest_seconds(commit_interval: float, sample_interval: float) -> float:
    """The length of the shortest window that is sure to hold enough readings for a verdict."""
    return (
        max(FEWEST_SECONDS, FEWEST_COMMITS * commit_interval, FEWEST_READINGS * sample_interval) + 2 * sample_interval
    )


def missing_evidence(times: Array, known: NDArray[np.bool_], commit_interval: float) -> str:
    """Says why these readings cannot support any verdict; empty if they can."""
    seen = times[known]
    duration = float(seen[-1] - seen[0]) if len(seen) else 0.0
    if len(seen) and duration < FEWEST_SECONDS:
        return f"{duration:.1f} s of readings is too short to tell ({FEWEST_SECONDS:g} s at least)"
    if len(seen) < FEWEST_READINGS:
        return f"{len(seen)} good readings are too few to tell ({FEWEST_READINGS} at least)"
    if duration < FEWEST_COMMITS * commit_interval:
        return (
            f"{duration:.1f} s of readings is too short to tell with commits {round(commit_interval, 1):g} s apart "
            f"({round(FEWEST_COMMITS * commit_interval, 1):g} s at least)"
        )
    window = float(times[-1] - times[0])
    middle = times[0] + window / 2
    later = known[times >= middle]
    if later.mean() < 1 / 2:
        return f"{np.count_nonzero(~later)} of the last {len(later)} readings failed"
    gaps = np.diff(np.concatenate(([middle], seen[seen >= middle], [times[-1]])))
    if gaps.max() > window / 4:
        return f"the later half has no reading for {gaps.max():.1f} s of its {window / 2:.1f} s"
    if gaps[-1] > max(LONGEST_BLIND_END * window, HICCUP):
        return f"the last {gaps[-1]:.1f} s of {window:.1f} s have no reading"
    return ""


def without_glitches(times: Array, values: Array) -> tuple[Array, Array]:
    """Drops false zeros and spikes: brief readings far from what comes both before and after them."""
    far = GLITCH_STEPS * float(np.quantile(np.abs(np.diff(values)), 0.7)) + 3
    starts, ends = runs(values == 0)
    padded = np.concatenate(([np.inf], values, [np.inf]))
    false_zeros = (ends - starts <= LONGEST_GLITCH) & (np.minimum(padded[starts], padded[ends + 1]) > far)
    keep = np.ones(len(values), dtype=bool)
    for offset in range(LONGEST_GLITCH):
        keep[np.minimum(starts + offset, ends - 1)[false_zeros]] = False
    times, values = times[keep], values[keep]

    padded = np.pad(values, 1, mode="reflect")
    before, after = values - padded[:-2], values - padded[2:]
    keep = (np.minimum(before, after) <= far) & (np.maximum(before, after) >= -far)
    keep[-1] |= abs(before[-1]) <= 2 * abs(before[-2]) and before[-1] * before[-2] > 0  # part of a slope
    return (times[keep], values[keep]) if keep.sum() > len(keep) / 2 else (times, values)


def thinned(times: Array, values: Array) -> tuple[Array, Array]:
    """Keeps only the low points of a series too long to look at whole."""
    if len(times) <= 2 * MOST_READINGS:
        return times, values
    return low_points(times, values, (times[-1] - times[0]) / MOST_READINGS)


def low_points(times: Array, values: Array, width: float) -> tuple[Array, Array]:
    """Returns the lowest reading of each block of `width` seconds, with the blocks counted back from the end."""
    blocks = np.floor((times[-1] - times) / width + 1e-9)
    edges = np.concatenate(([0], np.flatnonzero(np.diff(blocks)) + 1, [len(times)]))
    lowest = [start + int(np.argmin(values[start:end])) for start, end in pairwise(edges)]
    if len(lowest) > 3 and times[lowest[1]] - times[lowest[0]] < width / 2:
        lowest = lowest[1:]  # the first block is a partial one
    return times[lowest], values[lowest]


def runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of true values starts, and where it ends (exclusive)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]
