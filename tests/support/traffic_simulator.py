"""Makes weeks of backlog from traffic counts, with a capacity that settles the right verdict."""

import numpy as np

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY


def backlog(arrivals, capacity, preload=0):
    """The messages waiting after each interval, in which `arrivals` come and up to `capacity` are finished."""
    net = preload + np.cumsum(arrivals - capacity)
    return np.round(net - np.minimum(0, np.minimum.accumulate(net)))


def capacity_for(arrivals, per_week, load):
    """The capacity per interval at which the quietest week has a `load` above 1, or the busiest one below 1.

    Weeks count from the start. A partial week at the end is left out.
    """
    weeks = arrivals[: len(arrivals) // per_week * per_week].reshape(-1, per_week).mean(axis=1)
    return (weeks.min() if load > 1 else weeks.max()) / load


def bursty_traffic(rng, weeks):
    """Hourly arrivals on a daily and a weekly cycle, with busy days and heavy-tailed bursts."""
    hours = np.arange(weeks * 168) + rng.integers(168)
    daily = 1 + rng.uniform(0.3, 0.8) * np.sin(2 * np.pi * hours / 24)
    weekly = np.where(hours % 168 >= 120, rng.uniform(0.4, 1.2), 1)
    busy = rng.lognormal(0, 0.15, hours[-1] // 24 + 1)[hours // 24]
    bursts = (rng.random(len(hours)) < 0.02) * 2 * rng.pareto(2, len(hours))
    return rng.poisson(10 ** rng.uniform(1.5, 4) * (daily * weekly * busy + bursts))


def weekday_backlog(days, load, first_day=0):
    """Hourly readings under 1,200 messages an hour on weekdays and 500 at weekends, so 1,000 on average."""
    hours = np.arange(round(days * 24))
    arrivals = np.where((hours // 24 + first_day) % 7 < 5, 1200, 500)
    return hours * HOUR, backlog(arrivals, 1000 / load)
