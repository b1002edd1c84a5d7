"""Judges two weeks or more of readings by comparing the last week with the one before.

Both weeks hold the same nights and weekend, so those cancel out. A queue that gets more in a week than it can finish
does not empty, and ends the week higher than it began. A queue with spare capacity empties, or ends lower.
"""

import numpy as np

from ..wording import amount
from .floor import Series
from .growth import climbs_steadily
from .hours import Hours
from .readings import DAY, HOUR, WEEK, Array
from .result import Trend, bounded, draining, growing, inconclusive

LONGEST_GAP = 1.5 * DAY  # a longer gap between readings can hide a weekend's low point
CREEP_WEEKS = 5  # fewer weekly low points say too little about their own noise


def covers_two_weeks(times: Array) -> bool:
    """Whether readings at these times cover the last two weeks, give or take a reading, without a long gap."""
    start = times[-1] - 2 * WEEK
    gaps = np.diff(times)[times[1:] > start]
    return bool(times[0] - np.median(gaps) <= start + 3 * HOUR and gaps.max() <= LONGEST_GAP)


def judge(hours: Hours, series: Series) -> Trend:
    """Gives the verdict in the caller's unit. A "week" is the cycle of `series`, which is a week or longer."""
    week, unit = series.floor.cycle, series.unit
    lows, swings = hours.lows(week), hours.swings(week)[:-1]
    ends = np.array([hours.ago(2 * week), hours.ago(week), hours.ago(0)])
    low, end = float(lows[-1]), float(ends[-1])
    low_gains, end_gains = np.diff(lows[-3:]), np.diff(ends)
    margin = hours.margin(week)
    low_margin = margin / 2  # the lowest of many readings is steadier than any one
    low_rose, end_rose = low_gains > low_margin, end_gains > margin
    cleared = abs(low) <= low_margin or lows[:-1].min() - low_margin <= low <= np.median(lows[:-1]) + low_margin
    weekly_gain = float(low_gains[-1] + end_gains[-1]) / 2

    if low_rose[-1] and end_rose[-1]:
        return growing(weekly_gain / week * unit)
    if end_rose.all() and not cleared:
        return growing(float(end_gains[-1]) / week * unit)
    if low_rose.sum() == 2 and low_gains.min() > low_gains.max() / 4 and end_gains[-1] > -margin:
        return growing(float(low_gains[-1]) / week * unit)
    if rate := hours.stall_rate(swings.max() + margin) or _creep_rate(series):
        return growing(rate * unit)
    if low_rose[-1]:
        change = f"from {amount(lows[-2] * unit)} to {amount(low * unit)}"
        return inconclusive(f"the weekly low point rose {change}, but the backlog does not clearly end higher")
    if end_rose[-1] and (not cleared or end - low > np.median(swings) + margin):
        change = f"from {amount(low * unit)} to {amount(end * unit)}"
        return inconclusive(f"the backlog rose {change} in the last week, too late to tell a burst from growth")
    if end_gains.min() > margin / 4 and low - lows.min() > low_margin / 2:
        change = f"from {amount(ends[0] * unit)} to {amount(end * unit)}"
        return inconclusive(f"the backlog rose {change} in two weeks, too little to tell noise from growth")
    if max(low_gains[-1], end_gains[-1]) < -margin and low > margin:
        return draining(weekly_gain / week * unit)
    return bounded(float(low_gains[-1]) / week * unit)


def _creep_rate(series: Series) -> float:
    """The rise per second of weekly low points that climb over months, too slowly to show in one week; else 0."""
    if len(series.floor.lows) < CREEP_WEEKS:
        return 0.0
    rates = (series.stretch(share).slope for share in (1 / 2, 1.0) if climbs_steadily(series, share))
    return max(0.0, next(rates, 0.0))
