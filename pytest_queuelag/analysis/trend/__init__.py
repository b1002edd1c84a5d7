"""Tells whether a backlog keeps growing, by comparing the low points of the later part of a series."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .floor import (
    CLEAR,
    ENOUGH_STEPS,
    FEWEST_MESSAGES,
    HICCUP,
    SWING_MARGIN,
    Array,
    Series,
    Stretch,
    floor_of,
    gains_over,
    ordinary,
    thinned,
    without_glitches,
)

FEWEST_SECONDS = 4.0  # in less, one hiccup is most of the later part
FEWEST_READINGS = 12  # fewer leave too few low points to compare
FEWEST_COMMITS = 3.5  # commit intervals; any fewer may hold only two low points after the start
LONGEST_BLIND_END = 0.1  # of the window; a stall could hide in a longer run of failed readings

PILE_UP = 3.0  # seconds of arrivals that a warm-up or a few hiccups in a row may leave waiting

STRETCHES = (1 / 2, 2 / 3, 1.0, 1 / 3, 1 / 4, 1 / 5)  # final shares of the window that may show growth
LAST_MOMENTS = (1 / 7, 1 / 10)  # final shares too brief to tell growth from a burst
LONG = 2 / 3  # a climb through this share of the window outweighs noise and a dip at its end
LEAN = 0.45  # a rise of this share of what chance allows is no proof of growth, but no pass either
SPEED_UP = 1.6  # a climb that gets this much steeper is reported at its latest rate
TROUGH_SHARE = 1 / 5  # four such parts leave out the first fifth, where the warm-up is

DAY = 86400.0
FEWEST_DAYS = 18  # in fewer, one jump lifts nearly every day above the same day of the week before


@dataclass(frozen=True)
class Trend:
    """What a backlog is doing by the end of a series."""

    kind: Literal["growing", "bounded", "draining", "inconclusive"]
    growth: float | None  # messages per second in the later part; None when inconclusive
    reason: str  # a lower-case clause with the numbers behind the verdict


def assess(
    times: ArrayLike, values: ArrayLike, *, arrival_rate: float | None = None, commit_interval: float = 0.0
) -> Trend:
    """Judges a backlog from readings at ascending `times`, in seconds. A failed reading is NaN.

    `arrival_rate` is the mean offered messages per second, if known. `commit_interval` is the time between
    the consumer's commits: 0 if unknown or continuous.
    """
    at, backlog = np.asarray(times, dtype=np.float64), np.asarray(values, dtype=np.float64)
    if at.ndim != 1 or at.shape != backlog.shape:
        raise ValueError(f"times and values must be equally long, not {at.shape} and {backlog.shape}")
    if not np.isfinite(at).all() or (np.diff(at) < 0).any():
        raise ValueError("times must be finite and ascending")
    distinct = np.diff(at, append=np.inf) > 0
    at, backlog = at[distinct], backlog[distinct]
    known = np.isfinite(backlog)
    if lack := _missing_evidence(at, known, commit_interval):
        return Trend("inconclusive", None, lack)

    at, backlog = thinned(*without_glitches(at[known] - at[0], backlog[known]))
    series = Series(at, backlog, floor_of(at, backlog, commit_interval), arrival_rate or None)
    if len(series.floor.lows) < 3:
        return Trend("inconclusive", None, f"{len(series.floor.lows)} low points are too few (3 at least)")
    return _judge(series)


def _judge(series: Series) -> Trend:
    if growth := _growth(series):
        return Trend("growing", growth, f"the backlog keeps rising, by {growth:.3g} msg/s")
    if _ends_on_a_rise(series):
        recent = series.last(max(series.duration * LAST_MOMENTS[0], series.floor.cycle))
        reason = f"the backlog rose from {recent.min():,.0f} to {recent[-1]:,.0f} at the very end"
        return Trend("inconclusive", None, f"{reason}, too late to tell a burst from growth")
    if _leans_upward(series):
        reason = f"the low points rose by {series.rise(series.stretch(1.0)):,.0f} in {series.duration:,.1f} s"
        return Trend("inconclusive", None, f"{reason}, too little to tell noise from growth")
    for share in (1 / 2, 1 / 5):
        if _drains(series, share) and (growth := series.stretch(share).slope) < 0:
            return Trend("draining", growth, f"the backlog keeps falling, by {-growth:.3g} msg/s")
    return Trend("bounded", series.stretch(1 / 2).slope, "the low points do not keep rising")


def _growth(series: Series) -> float:
    """Messages per second by the first rule that finds growth; 0 if none does."""
    for share in STRETCHES:
        if _climbs_steadily(series, share) and (slope := series.stretch(share).slope) > 0:
            return series.stretch(min(STRETCHES)).slope if _has_sped_up(series, slope) else slope
    for share in sorted(STRETCHES):
        if _piles_up(series, share):
            seconds = share * series.duration
            before = np.interp(series.times[-1] - seconds, series.times, series.values)
            return float(series.values[-1] - before) / seconds
    ending = series.floor.last(max(4, int(np.ceil(1.5 * HICCUP / series.floor.width))))
    if _outlasts_a_hiccup(series, ending):
        return float(ending.steps.mean()) / ending.width
    if _misses_a_fall(series, clearly=True):
        recent = series.last(series.floor.width)
        return float(recent[-1] - recent.min()) / series.floor.width
    if _never_recovers(series):
        troughs = _troughs(series)
        return float(troughs[-1] - troughs[0]) / (len(troughs) - 1) / (series.duration * TROUGH_SHARE)
    weekly = _weekly_gains(series)
    return float(np.median(weekly)) / (7 * DAY) if _creeps(weekly) else 0.0


def _missing_evidence(times: Array, known: NDArray[np.bool_], commit_interval: float) -> str:
    """Says why these readings cannot support any verdict; empty if they can."""
    seen = times[known]
    duration = float(seen[-1] - seen[0]) if len(seen) else 0.0
    if len(seen) and duration < FEWEST_SECONDS:
        return f"{duration:.1f} s of readings is too short to tell ({FEWEST_SECONDS:g} s at least)"
    if len(seen) < FEWEST_READINGS:
        return f"{len(seen)} good readings are too few to tell ({FEWEST_READINGS} at least)"
    if duration < FEWEST_COMMITS * commit_interval:
        return (
            f"{duration:.1f} s of readings is too short to tell with commits {commit_interval:g} s apart "
            f"({FEWEST_COMMITS * commit_interval:g} s at least)"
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


def _climbs_steadily(series: Series, share: float) -> bool:
    """The low points rise by more than chance, one-off jumps aside, and have not stopped rising."""
    stretch = series.stretch(share)
    rise, resolution = series.rise(stretch), series.resolution(stretch)
    if rise <= resolution or _has_levelled_off(stretch):
        return False
    if rise > stretch.chance and not _seconds_falling(series):
        return True
    return share >= LONG and _rises_throughout(stretch.steps, stretch.noise, resolution)


def _rises_throughout(steps: Array, noise: float, resolution: float) -> bool:
    """Leaving out a few jumps, every low point is well above the one a third of the way back."""
    kept = steps[ordinary(steps, noise)]
    if len(kept) < max(3, 2 / 3 * len(steps)):
        return False
    gains = gains_over(kept, (len(kept) + 1) // 3)
    return bool(gains.min() > max(np.median(gains) / 4, resolution / 3))


def _has_levelled_off(stretch: Stretch) -> bool:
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
    return latest.slope > SPEED_UP * slope and extra > hiccup and _climbs_steadily(series, min(STRETCHES))


def _outlasts_a_hiccup(series: Series, stretch: Stretch) -> bool:
    """In a window so short that one hiccup could fill its last fifth, the final rise has lasted longer."""
    return (
        series.duration * min(STRETCHES) <= len(stretch.steps) * stretch.width < 3 * HICCUP
        and _shared_out(stretch.steps)
        and bool(stretch.steps.sum() > series.resolution(stretch))
        and not _seconds_falling(series)
    )


def _piles_up(series: Series, share: float) -> bool:
    """Every quarter of the stretch adds to the backlog, in all more than its swings and hiccups explain."""
    seconds = share * series.duration
    if seconds < max(2 * HICCUP, series.floor.cycle) or _seconds_falling(series):
        return False
    marks = np.linspace(series.times[-1] - seconds, series.times[-1], 5)
    gains = np.diff(np.interp(marks, series.times, series.values))
    return _shared_out(gains) and bool(gains.sum() > series.explained(min(PILE_UP, 0.75 * seconds)))


def _never_recovers(series: Series) -> bool:
    """The backlog swings, but each trough is above the one before, in all by more than hiccups explain."""
    gains = np.diff(_troughs(series))
    rise = float(gains.sum())
    return (
        _shared_out(gains)
        and series.swing > rise / 20
        and rise > series.explained(PILE_UP)
        and not _seconds_falling(series)
    )


def _creeps(gains: Array) -> bool:
    """Nearly every day's low point is above that of a week before, by a like amount, up to the last days."""
    if len(gains) < FEWEST_DAYS - 7:
        return False
    usual = float(np.median(gains))
    return bool(
        usual > 2 * FEWEST_MESSAGES
        and np.mean(gains > usual / 3) >= 0.85
        and np.median(gains[-3:]) > usual / 3
        and gains[-1] > -usual
    )


def _misses_a_fall(series: Series, *, clearly: bool) -> bool:
    """The last cycle came down far less than those before it, and the series ends on a new high."""
    floor = series.floor
    if not floor.cycle or _seconds_falling(series):
        return False
    earlier = series.values[series.times < series.times[-1] - floor.width]
    above_peaks = float(series.values[-1] - earlier[len(earlier) // 2 :].max())
    above_lows = float(floor.lows[-1] - floor.lows[-3:].min())
    hiccup = 1.25 * HICCUP * series.fill_rate + 2 * FEWEST_MESSAGES
    if clearly:
        return min(above_peaks, above_lows) > hiccup + series.swing / 3
    return above_peaks > 0 and above_lows > hiccup


def _ends_on_a_rise(series: Series) -> bool:
    """The last moments hold a climb that is too long or too high for a hiccup, and is not clearing."""
    if _seconds_falling(series) > HICCUP:
        return False
    if _misses_a_fall(series, clearly=False) or any(_climbs_steadily(series, share) for share in LAST_MOMENTS):
        return True
    recent = series.last(max(series.duration * LAST_MOMENTS[0], series.floor.cycle))
    higher_than_two_hiccups = recent[-1] - recent.min() > series.explained(2 * HICCUP)
    just_now = series.last(2 * max(HICCUP, series.floor.cycle))
    longer_than_one = just_now[-1] - just_now.min() > series.explained(1.35 * HICCUP)
    return bool(higher_than_two_hiccups or longer_than_one)


def _leans_upward(series: Series) -> bool:
    """The low points rise, early and late, by too little to rule out chance but too much to call level."""
    whole, later = series.stretch(1.0), series.stretch(1 / 2)
    return (
        series.rise(whole) > max(series.resolution(whole), LEAN * whole.chance)
        and later.lows[-1] - later.lows[0] > max(series.resolution(whole), series.rise(whole) / 5)
        and not _has_levelled_off(whole)
        and _seconds_falling(series) <= HICCUP
    )


def _drains(series: Series, share: float) -> bool:
    """The low points fall to the very end, from a backlog larger than a warm-up or hiccups leave behind."""
    stretch = series.stretch(share)
    count = len(stretch.steps)
    fall, resolution = -stretch.pace * count, series.resolution(stretch)
    return bool(
        fall > resolution
        and (fall > stretch.chance or _rises_throughout(-stretch.steps, stretch.noise, resolution))
        and np.median(stretch.steps[-max(2, count // 3) :]) < stretch.pace / 4
        and series.floor.lows.max() > PILE_UP * series.fill_rate
    )


def _seconds_falling(series: Series) -> float:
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


def _weekly_gains(series: Series) -> Array:
    """From each whole day's lowest reading to that of a week later, which weekends and the daily swing leave alone."""
    back = ((series.times[-1] - series.times) // DAY).astype(np.intp)
    lows = np.full(back[0] + 1, np.inf)
    np.minimum.at(lows, back, series.values)
    lows = np.where(np.isinf(lows), np.nan, lows)[: round(series.duration / DAY - 0.4)][::-1]
    gains: Array = lows[7:] - lows[:-7]
    return gains[~np.isnan(gains)]


def _shared_out(gains: Array) -> bool:
    """Each of three or more gains is at least a third of their mean, so no single event made the rise."""
    return len(gains) >= 3 and bool(gains.min() > abs(gains.mean()) / 3)
