"""Finds the cycle of a backlog series: commits, batches, days or stale statistics."""

import numpy as np

from .readings import Array, runs

REPEAT_MISMATCH = 0.45  # shifted by one cycle, a series differs from itself by under this share of the worst shift
FEWEST_CYCLES = 2.7  # a shape seen fewer times than about three is a coincidence


def cycle_of(times: Array, values: Array, commit_interval: float) -> float:
    """The seconds after which the series repeats itself, `commit_interval` at least; 0 if it does not."""
    half = len(times) // 2
    repeat = _period(times, values) or _period(times[half:], values[half:]) or _longest_tooth(times, values)
    return max(commit_interval, repeat, _refresh_interval(times, values))


def _period(times: Array, values: Array) -> float:
    """The shortest shift in time after which the series looks like itself again, trend aside."""
    grid, spacing = np.linspace(times[0], times[-1], len(times), retstep=True)
    even = np.interp(grid, times, values)
    shifts = range(1, int(len(even) / FEWEST_CYCLES) + 2)
    changes = (even[shift:] - even[:-shift] for shift in shifts)
    mismatch = np.array([np.abs(change - change.sum() / len(change)).sum() / len(change) for change in changes])
    worst = np.maximum.accumulate(mismatch)
    starts, ends = runs((mismatch < REPEAT_MISMATCH * worst) & (worst > 0.1))
    if not len(starts):
        return 0.0
    best = [start + int(np.argmin(mismatch[start:end])) for start, end in zip(starts, ends, strict=True)]
    good_enough = mismatch[best].min() + 0.15 * worst[best[0]]  # multiples of the period fit as well
    return float(spacing * shifts[next(index for index in best if mismatch[index] <= good_enough)])


def _longest_tooth(times: Array, values: Array) -> float:
    """The longest wait between the falls of an irregular sawtooth, which rises slowly and falls at once."""
    steps = np.diff(values)
    usual = float(np.median(steps))
    falls = steps < min(-2 * usual, steps.min() / 4)
    if usual <= 0 or len(runs(falls)[0]) < 3 or np.mean(steps > 0) < 0.75:
        return 0.0
    fall_times = times[1:][falls]
    climbed = steps[(steps > 0) & (times[1:] <= fall_times[-1])].sum()
    if -steps[falls].sum() < climbed / 2:
        return 0.0
    return min(float(np.diff(fall_times).max()), float(times[-1] - times[0]) / 4)


def _refresh_interval(times: Array, values: Array) -> float:
    """How long each reading is repeated, where statistics are refreshed less often than they are read."""
    held = np.diff(times[1:][np.diff(values) != 0])
    if len(held) < 2:
        return 0.0
    usual = float(np.median(held))
    stale = usual > 2.5 * np.median(np.diff(times)) and held.min() > 0.7 * usual
    return usual if stale and usual < (times[-1] - times[0]) / FEWEST_CYCLES else 0.0
