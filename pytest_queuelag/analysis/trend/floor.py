"""Reduces raw backlog readings to their floor: the low points that commits, batches and cycles return to."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

HICCUP = 1.0  # seconds for which a healthy broker or consumer may pause
FEWEST_MESSAGES = 2.5  # a smaller change is a matter of which messages happen to be in flight
IN_FLIGHT = 0.15  # seconds of arrivals by which any two readings of a healthy queue may differ
ENOUGH_STEPS = 6  # fewer steps between low points say too little about their own noise
SWING_MARGIN = 1.5  # the next swing of a healthy backlog may be this much larger than the earlier ones

MOST_READINGS = 1500  # a longer series is thinned to this: it is still 50 readings for each low point
MOST_LOWS = 30  # enough to tell the last fifth from the rest, few enough that each hides some noise
GLITCH_STEPS = 4.0  # a real reading is never this many ordinary steps away from both of its neighbours
LONGEST_GLITCH = 3  # readings; false zeros that happen to fall side by side
REPEAT_MISMATCH = 0.45  # shifted by one cycle, a series differs from itself by less than this of the worst
FEWEST_CYCLES = 2.7  # a shape seen fewer times than about three is a coincidence
CLEAR = 2.2  # standard deviations at which a change is more than noise
JUMP = 3.5  # standard deviations at which a step is a one-off and no part of the pace


@dataclass(frozen=True)
class Stretch:
    """The last few low points of a floor."""

    times: Array
    lows: Array
    steps: Array  # from each low point to the next
    width: float  # seconds in a step
    noise: float  # standard deviation of an ordinary step

    @property
    def pace(self) -> float:
        """The mean step, leaving out one-off jumps."""
        return float(self.steps[ordinary(self.steps, self.noise)].mean())

    @property
    def chance(self) -> float:
        """How far the low points may wander over the stretch with no trend behind them."""
        return CLEAR * self.noise * float(np.sqrt(len(self.steps)))

    @property
    def slope(self) -> float:
        """Messages per second: one least-squares slope for all the pieces between one-off jumps."""
        jumps = np.flatnonzero(~ordinary(self.steps, self.noise)) + 1
        times = np.concatenate([piece - piece.mean() for piece in np.split(self.times, jumps)])
        lows = np.concatenate([piece - piece.mean() for piece in np.split(self.lows, jumps)])
        return float(times @ lows / (times @ times))


@dataclass(frozen=True)
class Floor:
    """The lowest reading of each of a row of equal blocks of time, the last of which ends with the series."""

    times: Array
    lows: Array
    width: float  # seconds in a block
    cycle: float  # seconds in which the series repeats itself; 0 if it does not

    def last(self, count: int) -> Stretch:
        """The last `count` steps, taken to be no less noisy than the floor as a whole."""
        steps = np.diff(self.lows)
        overall = float(np.median(np.abs(np.diff(steps))))
        steps = steps[-count:]
        own = 1.48 * float(np.median(np.abs(steps - np.median(steps))))  # 1.48 turns this into a deviation
        return Stretch(self.times[-count - 1 :], self.lows[-count - 1 :], steps, self.width, max(overall, own))


@dataclass(frozen=True)
class Series:
    """Cleaned readings with their floor, and the yardsticks that a rise is measured against."""

    times: Array
    values: Array
    floor: Floor
    arrival_rate: float | None

    @property
    def duration(self) -> float:
        return float(self.times[-1] - self.times[0])

    def last(self, seconds: float) -> Array:
        return self.values[int(np.searchsorted(self.times, self.times[-1] - seconds)) :]

    def stretch(self, share: float) -> Stretch:
        """The low points in this final share of the window, or as many as it takes to outlast a hiccup."""
        steps = len(self.floor.lows) - 1
        return self.floor.last(max(round(share * steps), 3, int(np.ceil(2.5 * HICCUP / self.floor.width))))

    def resolution(self, stretch: Stretch) -> float:
        """The smallest change that counts: more than the timing of a reading can cause."""
        moves = np.abs(np.diff(self.values))
        moves = moves[moves > 0] if moves.any() else moves
        in_flight = IN_FLIGHT * (self.arrival_rate or 0.0) if len(stretch.steps) < ENOUGH_STEPS else 0.0
        if len(stretch.lows) > len(self.floor.lows) * 0.6:
            return max(FEWEST_MESSAGES, in_flight, 1.2 * float(np.quantile(moves, 0.3)))
        return max(2 * FEWEST_MESSAGES, in_flight, 2.5 * float(np.median(moves)))  # brief rises come easily

    def rise(self, stretch: Stretch) -> float:
        """How far the low points rose, leaving out one-off jumps and a hiccup that makes most of the rise."""
        count, total = len(stretch.steps), float(stretch.steps.sum())
        rise = min(stretch.pace * count, total)
        paused = int(np.ceil(HICCUP / stretch.width))
        if 1 < paused < count and stretch.steps.max() > self.fill_rate * stretch.width / 2:
            hiccup = float(gains_over(stretch.steps, paused).max())
            if hiccup > 0.7 * total:
                return min(rise, (total - hiccup) * count / (count - paused))
        return rise

    def explained(self, pause: float) -> float:
        """The highest rise that the usual swing and a pause of this many seconds account for."""
        return SWING_MARGIN * self.swing + pause * self.fill_rate + 2 * FEWEST_MESSAGES

    @cached_property
    def swing(self) -> float:
        """The deepest fall that shows in at least two quarters of the series."""
        parts = np.array_split(self.values, min(4, len(self.values)))
        return sorted(float(np.max(np.maximum.accumulate(part) - part)) for part in parts)[-2]

    @cached_property
    def fill_rate(self) -> float:
        """How fast the backlog rises while nothing is consumed: the arrival rate, or the steepest rise."""
        if self.arrival_rate:
            return self.arrival_rate
        later = np.interp(self.times + HICCUP, self.times, self.values)
        between_commits = float(np.median(np.diff(self.values) / np.diff(self.times)))
        return max(float(np.max(later - self.values)) / HICCUP, between_commits)


def gains_over(steps: Array, count: int) -> Array:
    """The change over every run of `count` steps."""
    return np.convolve(steps, np.ones(count), mode="valid").astype(np.float64)


def ordinary(steps: Array, noise: float) -> NDArray[np.bool_]:
    """Which steps are not one-off jumps."""
    middle = float(np.sort(steps)[(len(steps) - 1) // 2])
    return np.abs(steps - middle) <= JUMP * noise + 1  # whole messages differ by one without any noise


def without_glitches(times: Array, values: Array) -> tuple[Array, Array]:
    """Drops false zeros and spikes: brief readings far from what comes both before and after them."""
    far = GLITCH_STEPS * float(np.quantile(np.abs(np.diff(values)), 0.7)) + 3
    starts, ends = _runs(values == 0)
    padded = np.concatenate(([np.inf], values, [np.inf]))
    false = (ends - starts <= LONGEST_GLITCH) & (np.minimum(padded[starts], padded[ends + 1]) > far)
    keep = np.ones(len(values), dtype=bool)
    for offset in range(LONGEST_GLITCH):
        keep[np.minimum(starts + offset, ends - 1)[false]] = False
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
    return _low_points(times, values, (times[-1] - times[0]) / MOST_READINGS)


def floor_of(times: Array, values: Array, commit_interval: float) -> Floor:
    """Takes low points in blocks wide enough that each holds a whole cycle."""
    half = len(times) // 2
    repeat = _period(times, values) or _period(times[half:], values[half:]) or _longest_tooth(times, values)
    cycle = max(commit_interval, repeat, _refresh_interval(times, values))
    duration = float(times[-1] - times[0])
    width = max(duration / MOST_LOWS, 2 * float(np.median(np.diff(times))))
    if cycle:
        width = cycle * float(np.ceil(width / cycle))
    return Floor(*_low_points(times, values, width), width, cycle)


def _low_points(times: Array, values: Array, width: float) -> tuple[Array, Array]:
    blocks = np.floor((times[-1] - times) / width + 1e-9)
    edges = np.concatenate(([0], np.flatnonzero(np.diff(blocks)) + 1, [len(times)]))
    lowest = [start + int(np.argmin(values[start:end])) for start, end in pairwise(edges)]
    if len(lowest) > 3 and times[lowest[1]] - times[lowest[0]] < width / 2:
        lowest = lowest[1:]  # the first block is a partial one
    return times[lowest], values[lowest]


def _period(times: Array, values: Array) -> float:
    """The shortest shift in time after which the series looks like itself again, trend aside."""
    grid, spacing = np.linspace(times[0], times[-1], len(times), retstep=True)
    even = np.interp(grid, times, values)
    shifts = range(1, int(len(even) / FEWEST_CYCLES) + 2)
    changes = (even[shift:] - even[:-shift] for shift in shifts)
    mismatch = np.array([np.abs(change - change.sum() / len(change)).sum() / len(change) for change in changes])
    worst = np.maximum.accumulate(mismatch)
    starts, ends = _runs((mismatch < REPEAT_MISMATCH * worst) & (worst > 0.1))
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
    if usual <= 0 or len(_runs(falls)[0]) < 3 or np.mean(steps > 0) < 0.75:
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


def _runs(mask: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of true values starts, and where it ends (exclusive)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]
