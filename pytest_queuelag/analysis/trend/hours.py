"""Reduces days or weeks of readings to the lowest of each hour, and measures changes in them."""

from dataclasses import dataclass

import numpy as np

from .floor import FEWEST_MESSAGES
from .readings import DAY, WEEK, Array

NOISE_MARGIN = 2.5  # a change counts when it is this many times the noise
NOISE_SPAN = 1 / 56  # of a period, so 3 hours of a week: changes over this time are taken for noise
STALL_SECONDS = 2 * DAY  # real bursts last up to a day or so
STALL_HEIGHT = 3.0  # times the largest earlier swing


@dataclass(frozen=True)
class Hours:
    """The lowest reading of each hour, or every reading if they are further apart."""

    times: Array
    values: Array

    def ago(self, seconds: float) -> float:
        """The backlog this long before the end."""
        return float(np.interp(self.times[-1] - seconds, self.times, self.values))

    def lows(self, period: float) -> Array:
        """The lowest value in each `period`, counted back from the end."""
        return np.minimum.reduceat(self.values, self._starts(period))

    def swings(self, period: float) -> Array:
        """The range of the values in each `period`, counted back from the end."""
        return np.maximum.reduceat(self.values, self._starts(period)) - self.lows(period)

    def margin(self, period: float) -> float:
        """The smallest change over a `period` that is more than noise. What repeats in every period is no noise."""
        gains = self.values - np.interp(self.times - period, self.times, self.values)
        gains = gains[self.times >= self.times[0] + period]
        lag = max(1, round(NOISE_SPAN * period / float(np.median(np.diff(self.times)))))
        jitter = np.abs(gains[lag:] - gains[:-lag])
        return NOISE_MARGIN * (float(np.median(jitter)) if len(jitter) else 0.0) + 2 * FEWEST_MESSAGES

    def stall_rate(self, swing: float) -> float:
        """The rise per second of the last two days, if it went on day and night to far above `swing`; else 0."""
        rises = np.diff([self.ago(seconds) for seconds in np.linspace(STALL_SECONDS, 0, 5)])
        height = self.values[-1] - self.values[self.times >= self.times[-1] - WEEK].min()
        stalled = rises.min() > max(rises.mean() / 4, FEWEST_MESSAGES) and height > STALL_HEIGHT * swing
        return float(rises.sum()) / STALL_SECONDS if stalled else 0.0

    def _starts(self, period: float) -> list[int]:
        """Where each period starts. The first is left out if much of it is before the first reading."""
        back = np.floor((self.times[-1] - self.times) / period + 1e-9)
        starts: list[int] = np.flatnonzero(np.diff(back, prepend=np.inf)).tolist()
        short = self.times[-1] - self.times[0] < (back[0] + 0.7) * period
        return starts[1:] if short and len(starts) > 2 else starts
