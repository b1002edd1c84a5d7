"""Checks and cleans a backlog series, and picks the method that suits its length."""

import numpy as np
from numpy.typing import ArrayLike

from .blocks import judge
from .cycles import cycle_of
from .floor import Series, floor_of
from .readings import missing_evidence, thinned, without_glitches
from .result import Trend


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
    if lack := missing_evidence(at, known, commit_interval):
        return Trend("inconclusive", None, lack)

    at, backlog = thinned(*without_glitches(at[known] - at[0], backlog[known]))
    series = Series(at, backlog, floor_of(at, backlog, cycle_of(at, backlog, commit_interval)), arrival_rate or None)
    if len(series.floor.lows) < 3:
        return Trend("inconclusive", None, f"{len(series.floor.lows)} low points are too few (3 at least)")
    return judge(series)
