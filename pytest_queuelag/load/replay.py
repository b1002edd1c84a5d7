"""A phase that follows recorded traffic."""

import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import arguments, importers
from ..arguments import Duration
from ..errors import UsageError
from ..importers.model import Array, Hints, Series, listed
from .phases import MAX_RATE, Phase, checked_name, is_poisson

MAX_INTERPOLATED_STEPS = 5  # a gap of more than this many usual steps between rows needs gaps=


def replay(
    path: str | os.PathLike[str],
    speed: float = 1,
    name: str | None = None,
    *,
    scale: float = 1,
    column: str | None = None,
    per: Duration | None = None,
    gaps: str | None = None,
    arrivals: str = "even",
    time_column: str | None = None,
    time_unit: str | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    timezone: str | None = None,
) -> Phase:
    """The rates in a CSV file or a monitoring system's JSON, in straight lines from its first row to its last.

    `speed=60` plays an hour in a minute at the same rates, and `scale=2` doubles the rates. `per="5m"` says that the
    values are counts for that much time. `gaps` is "line" or "zero": what to send where readings are missing.
    """
    if not isinstance(path, str | os.PathLike):
        raise arguments.refuse("path", path, "the path of a CSV or JSON file")
    speed, scale = _factor("speed", speed), _factor("scale", scale)
    name, poisson = checked_name(name), is_poisson(arrivals)
    period = None if per is None else arguments.seconds("per", per)
    if gaps is not None:
        arguments.choice("gaps", gaps, ("line", "zero"))
    columns = () if column is None else (arguments.text("column", column),)
    found = importers.read("path", Path(path), Hints(columns, time_column, time_unit, dates, decimal, timezone))
    try:
        traffic = _only_series(found)
        times, values = _points(traffic, gaps)
        period = period or _period_of(traffic)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    rates = values * scale / period
    if rates.max() > MAX_RATE:
        raise UsageError(
            f"{path} reaches {rates.max():,.0f} msg/s, and at most {MAX_RATE:,} can be sent: lower it with scale=, "
            "or give per= if the values are counts for more than a second"
        )
    phase = Phase("replay", name, tuple((times / speed).tolist()), tuple(rates.tolist()), poisson)
    if not phase.messages:
        raise UsageError(f"{path} gives no messages in {phase.duration:g} s: check its rates, speed= and scale=")
    return phase


def _factor(name: str, value: float) -> float:
    return arguments.number(name, value, low=1e-6, high=1_000_000)


def _only_series(found: list[Series]) -> Series:
    if len(found) > 1:
        raise UsageError(f"there are {len(found)} series: choose with column= from {listed([s.name for s in found])}")
    return found[0]


def _period_of(traffic: Series) -> float:
    """The seconds that each value is for. Counts must state that, since rows of 0 may have been left out."""
    step = float(np.median(np.diff(traffic.times)))
    if traffic.counted and traffic.per is None and not math.isclose(step, 1, rel_tol=0.05):
        raise UsageError(
            f"{traffic.name!r} seems to hold counts, and the file does not say for how much time. "
            f'Add per="{step:g}s" if each is for the time between two rows, or per="1s" if they are rates'
        )
    return traffic.per or 1


def _points(traffic: Series, gaps: str | None) -> tuple[Array, Array]:
    """Returns the times and values to interpolate between, with missing readings treated as `gaps` says."""
    known = np.flatnonzero(~np.isnan(traffic.values))
    if len(known) < 2:
        raise UsageError(
            f"a replay needs rates at two times or more, and {traffic.name!r} has {len(known)}. "
            "For a single rate, use steady(rate, duration)"
        )
    if len(negative := np.flatnonzero(traffic.values < 0)):
        raise UsageError(
            f"the rate {traffic.values[negative[0]]:g} ({traffic.place(negative[0])}) is negative: "
            "correct it, or leave it empty if it stands for no reading"
        )
    if traffic.name.partition("{")[0].endswith("_total") and np.mean(np.diff(traffic.values[known]) >= 0) > 0.9:
        raise UsageError(f"{traffic.name!r} is a counter and not a rate: export rate(...[5m]) of it")
    steps = np.diff(traffic.times)
    usual = float(np.median(steps))
    # A long step between regular readings means missing rows. In a table of a few chosen points it is deliberate.
    regular = len(steps) >= 10 and np.mean(np.abs(steps - usual) < usual / 4) >= 0.8
    if gaps == "zero":
        return _zero_filled(traffic, np.flatnonzero(regular & (steps > 1.5 * usual)), usual)
    times = traffic.times[known]
    missing = (np.diff(times) > MAX_INTERPOLATED_STEPS * usual) & (regular | (np.diff(known) > 1))
    if gaps is None and missing.any():
        at = int(np.argmax(missing))
        raise UsageError(
            f"there is no rate for {times[at + 1] - times[at]:,g} s after {traffic.place(known[at])}, where readings "
            f'are {usual:,g} s apart. Add gaps="line" to draw a line across, or gaps="zero" to send nothing there'
        )
    return times - times[0], traffic.values[known]


def _zero_filled(traffic: Series, holes: NDArray[np.intp], usual: float) -> tuple[Array, Array]:
    """Returns the points with a rate of 0 in empty cells and across the missing rows after each of `holes`."""
    before, after = traffic.times[holes], traffic.times[holes + 1]
    step = np.minimum(usual, (after - before) / 2)
    times = np.concatenate((traffic.times, before + step, after - step))
    _, kept = np.unique(np.round(times, 6), return_index=True)
    return times[kept], np.concatenate((np.nan_to_num(traffic.values), np.zeros(2 * len(holes))))[kept]
