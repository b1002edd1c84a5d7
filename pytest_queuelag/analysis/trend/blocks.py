"""Judges a series by the low points of its blocks, with no regard to the calendar."""

import numpy as np

from ..wording import amount
from .floor import Series
from .growth import (
    PILE_UP,
    climbs_steadily,
    growth_rate,
    has_levelled_off,
    misses_a_fall,
    rises_throughout,
    seconds_falling,
)
from .readings import HICCUP
from .result import Trend, bounded, draining, growing, inconclusive

LAST_MOMENTS = (1 / 7, 1 / 10)  # final shares too brief to tell growth from a burst
LEAN = 0.45  # a rise over this share of what chance explains is inconclusive: not growth, but not level either


def judge(series: Series) -> Trend:
    """Gives the verdict of the first rule that fits, in the caller's unit."""
    unit = series.unit
    if len(series.floor.lows) < 3:
        return inconclusive(f"{len(series.floor.lows)} low points are too few (3 at least)")
    if growth := growth_rate(series):
        return growing(growth * unit)
    if _ends_on_a_rise(series):
        recent = series.last(max(series.duration * LAST_MOMENTS[0], series.floor.cycle)) * unit
        reason = f"the backlog rose from {amount(recent.min())} to {amount(recent[-1])} at the very end"
        return inconclusive(f"{reason}, too late to tell a burst from growth")
    if _leans_upward(series):
        reason = f"the low points rose by {amount(series.rise(series.stretch(1.0)) * unit)} in {series.duration:,.1f} s"
        return inconclusive(f"{reason}, too little to tell noise from growth")
    for share in (1 / 2, 1 / 5):
        if _drains(series, share) and (growth := series.stretch(share).slope) < 0:
            return draining(growth * unit)
    return bounded(series.stretch(1 / 2).slope * unit)


def _ends_on_a_rise(series: Series) -> bool:
    """The last moments hold a climb that is too long or too high for a hiccup, and is not clearing."""
    if seconds_falling(series) > HICCUP:
        return False
    if misses_a_fall(series, clearly=False) or any(climbs_steadily(series, share) for share in LAST_MOMENTS):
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
        and not has_levelled_off(whole)
        and seconds_falling(series) <= HICCUP
    )


def _drains(series: Series, share: float) -> bool:
    """The low points fall to the very end, from a backlog larger than a warm-up or hiccups leave behind."""
    stretch = series.stretch(share)
    count = len(stretch.steps)
    fall, resolution = -stretch.pace * count, series.resolution(stretch)
    return bool(
        fall > resolution
        and (fall > stretch.chance or rises_throughout(-stretch.steps, stretch.noise, resolution))
        and np.median(stretch.steps[-max(2, count // 3) :]) < stretch.pace / 4
        and series.floor.lows.max() > PILE_UP * series.fill_rate
    )
