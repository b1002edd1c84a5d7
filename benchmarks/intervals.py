"""Estimates with 95% intervals, from figures that were taken side by side in each round."""

import math
from statistics import fmean, stdev
from typing import NamedTuple

# Student's t for 2 to 15 rounds
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145)
FEWEST_ROUNDS, MOST_ROUNDS = 3, len(_T) + 1
PRECISION = 0.1


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def precise(self):
        return self.high - self.value <= PRECISION * abs(self.value)


def mean(figures):
    middle, margin = fmean(figures), _T[len(figures) - 2] * stdev(figures) / math.sqrt(len(figures))
    return Estimate(middle, middle - margin, middle + margin)


def ratio(ours, theirs):
    """The geometric mean of each round's ratio, so that a slow spell of the machine counts against neither."""
    return Estimate(*map(math.exp, mean([math.log(a / b) for a, b in zip(ours, theirs, strict=True)])))
