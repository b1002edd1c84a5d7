"""The rules that find growth in the low points of a series."""

import numpy as np

from .floor import CLEAR, ENOUGH_STEPS, FEWEST_MESSAGES, SWING_MARGIN, Series, Stretch, gains_over, ordinary
from .readings import HICCUP, Array

PILE_UP = 3.0  # seconds of arrivals that a warm-up or a few hiccups in a row may leave waiting

STRETCHES = (1 / 2, 2 / 3, 1.0, 1 / 3, 1 / 4, 1 / 5)  # final shares of the window that may show growth
LONG = 2 / 3  # a climb through this share of the window outweighs noise and a dip at its end
SPEED_UP = 1.6  # a climb that gets this much steeper is reported at its latest rate
TROUGH_SHARE = 1 / 5  # four such parts leave out the first fifth, where the warm-up is


def growth_rate(series: Series) -> float:
    """Messages per second by the first rule that finds growth; 0 if none does."""
    for share in STRETCHES:
        if climbs_steadily(series, share) and (slope := series.stretch(share).slope) > 0:
            return series.stretch(min(STRETCHES)).slope if _has_sped_up(series, slope) else slope
    for share in sorted(STRETCHES):
        if _piles_up(series, share):
            seconds = share * series.duration
            before = np.interp(series.times[-1] - seconds, series.times, series.values)
            return float(series.values[-1] - before) / seconds
    ending = series.floor.last(max(4, int(np.ceil(1.5 * HICCUP / series.floor.width))))
    if _outlasts_a_hiccup(series, ending):
        return float(ending.steps.mean()) / ending.width
    if misses_a_fall(series, clearly=True):
        recent = series.last(series.floor.width)
        return float(recent[-1] - recent.min()) / series.floor.width
    if _never_recovers(series):
        troughs = _troughs(series)
        return float(troughs[-1] - troughs[0]) / (len(troughs) - 1) / (series.duration * TROUGH_SHARE)
    return 0.0


def climbs_steadily(series: Series, share: float) -> bool:
    """The low points rise by more than chance, one-off jumps aside, and have not stopped rising."""
    stretch = series.stretch(share)
    rise, resolution = series.rise(stretch), series.resolution(stretch)
    if rise <= resolution or has_levelled_off(stretch):
        return False
    if rise > stretch.chance and not seconds_falling(series):
        return True
    return share >= LONG and rises_throughout(stretch.steps, stretch.noise, resolution)


def rises_throughout(steps: Array, noise: float, resolution: float) -> bool:
    """Leaving out a few jumps, every low point is well above the one a third of the way back."""
    kept = steps[ordinary(steps, noise)]
    if len(kept) < max(3, 2 / 3 * len(steps)):
        return False
    gains = gains_over(kept, (len(kept) + 1) // 3)
    return bool(gains.min() > max(np.median(gains) / 4, resolution / 3))


def has_levelled_off(stretch: Stretch) -> bool:
    """The last half, third or quarter of the stretch has lost most of its pace, and not through noise."""
    for parts in (2, 3, 4):
        count = len(stretch.steps) // parts
        if count < 2 or count * stretch.width <= HICCUP:
            continue
        lately = float(np.median(gains_over(stretch.steps[-count:], count // 2))) / (count // 2)
        doubt = 0.0 if count >= 2 * ENOUGH_STEPS else CLEAR * stretch.noise / np.sqrt(count)
        if lately < min(stretch.pace / 3, stretch.pace - doubt):
            return True
    return False


def _has_sped_up(series: Series, slope: float) -> bool:
    """The latest stretch climbs much faster than `slope`, and not through one hiccup between two commits."""
    latest = series.stretch(min(STRETCHES))
    extra = (latest.slope - slope) * latest.width * len(latest.steps)
    hiccup = HICCUP * series.fill_rate if series.floor.cycle else 0.0
    return latest.slope > SPEED_UP * slope and extra > hiccup and climbs_steadily(series, min(STRETCHES))


def _outlasts_a_hiccup(series: Series, stretch: Stretch) -> bool:
    """In a window so short that one hiccup could fill its last fifth, the final rise has lasted longer."""
    return (
        series.duration * min(STRETCHES) <= len(stretch.steps) * stretch.width < 3 * HICCUP
        and _evenly_spread(stretch.steps)
        and bool(stretch.steps.sum() > series.resolution(stretch))
        and not seconds_falling(series)
    )


def _piles_up(series: Series, share: float) -> bool:
    """Every quarter of the stretch adds to the backlog, in all more than its swings and hiccups explain."""
    seconds = share * series.duration
    if seconds < max(2 * HICCUP, series.floor.cycle) or seconds_falling(series):
        return False
    marks = np.linspace(series.times[-1] - seconds, series.times[-1], 5)
    gains = np.diff(np.interp(marks, series.times, series.values))
    return _evenly_spread(gains) and bool(gains.sum() > series.explained(min(PILE_UP, 0.75 * seconds)))


def _never_recovers(series: Series) -> bool:
    """The backlog swings, but each trough is above the one before, in all by more than hiccups explain."""
    gains = np.diff(_troughs(series))
    rise = float(gains.sum())
    return (
        _evenly_spread(gains)
        and series.swing > rise / 20
        and rise > series.explained(PILE_UP)
        and not seconds_falling(series)
    )


def misses_a_fall(series: Series, *, clearly: bool) -> bool:
    """The last cycle came down far less than those before it, and the series ends on a new high."""
    floor = series.floor
    if not floor.cycle or seconds_falling(series):
        return False
    earlier = series.values[series.times < series.times[-1] - floor.width]
    above_peaks = float(series.values[-1] - earlier[len(earlier) // 2 :].max())
    above_lows = float(floor.lows[-1] - floor.lows[-3:].min())
    hiccup = 1.25 * HICCUP * series.fill_rate + 2 * FEWEST_MESSAGES
    if clearly:
        return min(above_peaks, above_lows) > hiccup + series.swing / 3
    return above_peaks > 0 and above_lows > hiccup


def seconds_falling(series: Series) -> float:
    """How long the backlog has been falling from a recent peak, further than it usually swings; else 0."""
    recent = series.last(series.duration / 5)
    since_peak = recent[int(np.argmax(recent)) :]
    if len(since_peak) < 3:
        return 0.0
    fallen = float(since_peak[0] - since_peak[-2:].max())
    usual = SWING_MARGIN * series.swing + FEWEST_MESSAGES
    if fallen <= usual or fallen < 0.75 * np.ptp(since_peak[:-1]):
        return 0.0
    return float(series.times[-1] - series.times[-len(since_peak)])


def _troughs(series: Series) -> Array:
    """The lowest reading in each of the last four equal parts of the window."""
    part = (series.times[-1] - series.times) // (series.duration * TROUGH_SHARE)
    return np.array([series.values[part == back].min() for back in (3, 2, 1, 0) if (part == back).any()])


def _evenly_spread(gains: Array) -> bool:
    """Each of three or more gains is at least a third of their mean, so no single event made the rise."""
    return len(gains) >= 3 and bool(gains.min() > abs(gains.mean()) / 3)
