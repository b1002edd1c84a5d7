"""Checks a verdict on three days to two weeks of readings, which is too little to show a weekly cycle twice."""

import numpy as np

from .hours import Hours
from .readings import DAY, HOUR
from .result import Trend, growing, inconclusive

FEWEST_DAYS = 3  # fewer daily low points cannot show a change of direction


def checked(trend: Trend, hours: Hours, unit: float) -> Trend:
    """Returns `trend`, or inconclusive if the daily low points move as part of a weekly cycle would."""
    duration = float(hours.times[-1] - hours.times[0])
    if trend.kind == "inconclusive" or duration < FEWEST_DAYS * DAY - 2 * HOUR or len(hours.lows(DAY)) < FEWEST_DAYS:
        return trend
    lows, margin = hours.lows(DAY)[-8:], hours.margin(DAY)
    rose = np.max(lows - np.minimum.accumulate(lows)) > margin
    fell = np.max(np.maximum.accumulate(lows) - lows) > margin
    if trend.kind == "growing":
        steps = np.diff(lows)
        confirmed = not fell and steps.min() > min(0, steps.mean() - margin)  # the low points rose every day
        early_swing = float(np.ptp(hours.values[hours.times <= hours.times[0] + 2 / 3 * duration]))
        if not confirmed and (rate := hours.stall_rate(early_swing + margin)):
            return growing(rate * unit)
    else:
        confirmed = not rose or (trend.kind == "bounded" and lows[-1] <= hours.values.min() + margin)
    if confirmed:
        return trend
    return inconclusive(
        "the daily low points rise on some days and not on others; "
        "it takes two weeks of readings without a long gap to tell a weekly cycle from growth"
    )
