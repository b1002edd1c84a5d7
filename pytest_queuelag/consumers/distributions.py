"""Handling times that vary from message to message."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from statistics import NormalDist, fmean

from .. import arguments
from ..arguments import Duration
from ..runtime.processes.child import send_by_value


@dataclass(frozen=True)
class Distribution:
    mean: float
    draw: Callable[[Random], float]
    always_zero: bool = False  # a mean of 0 does not show that, since a function's mean is an estimate


def exponential(mean: Duration) -> Distribution:
    """Handling times as in an M/M/c queue."""
    seconds = arguments.seconds("mean", mean)
    return Distribution(seconds, lambda random: random.expovariate(1 / seconds))


def uniform(low: Duration, high: Duration) -> Distribution:
    """Any time between these two is equally likely."""
    shortest, longest = arguments.seconds("low", low, zero=True), arguments.seconds("high", high)
    if longest < shortest:
        raise arguments.refuse("high", high, "at least low")
    return Distribution((shortest + longest) / 2, lambda random: random.uniform(shortest, longest))


def lognormal(median: Duration, p99: Duration) -> Distribution:
    """A long tail, given by two figures that a dashboard shows."""
    middle, tail = arguments.seconds("median", median), arguments.seconds("p99", p99)
    if tail < middle:
        raise arguments.refuse("p99", p99, "at least the median")
    sigma = math.log(tail / middle) / NormalDist().inv_cdf(0.99)
    return Distribution(middle * math.exp(sigma**2 / 2), lambda random: middle * random.lognormvariate(0, sigma))


WorkTime = Duration | Distribution | Callable[[], Duration]


def distribution_of(name: str, work: WorkTime) -> Distribution:
    if isinstance(work, Distribution):
        return work
    if not callable(work):
        seconds = arguments.seconds(name, work, zero=True)
        return Distribution(seconds, lambda _: seconds, always_zero=not seconds)
    send_by_value(work)

    def draw(_: Random) -> float:
        return arguments.seconds(f"the result of {name}()", work(), zero=True)

    return Distribution(fmean(draw(Random()) for _ in range(1000)), draw)
