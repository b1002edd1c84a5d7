"""A queue model that makes backlog series whose right verdict follows from the parameters."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from pytest_queuelag.analysis.trend import assess

CAPACITY = 400
DAY = 86_400


@dataclass(frozen=True)
class Case:
    times: np.ndarray
    values: np.ndarray
    right: tuple[str, ...]  # the verdicts that count as right
    growth: float  # arrivals minus capacity at the end
    arrival_rate: float
    commit_interval: float = 0.0


def simulate(
    rng,
    seconds,
    rate,
    capacity=CAPACITY,
    *,
    every=0.2,
    preload=0,
    poisson=False,
    hiccups=True,
    warm_up=0.0,
    in_flight=0.0,
    commits=(),
    cycle=0.0,
):
    """Runs one queue and reads its backlog about `every` seconds.

    `rate` and `capacity` are numbers or functions of time. `in_flight` is the most seconds of arrivals that
    wait for an ack, `commits` holds each consumer's commit times, and `cycle` is the period of the load.
    """
    tick = every / 5
    clock = np.arange(0, seconds + every, tick)
    offered, able = (f(clock) if callable(f) else np.full(len(clock), float(f)) for f in (rate, capacity))
    due = np.cumsum(rng.poisson(offered * tick)) if poisson else np.floor(np.cumsum(offered * tick))
    accepted = preload + due
    working = clock >= warm_up
    for _ in range(rng.poisson(seconds / 25) if hiccups else 0):
        start = rng.uniform(0, seconds)
        paused = (clock >= start) & (clock < start + 10 ** rng.uniform(-1, 0))
        working &= ~paused
        if paused.any() and rng.random() < 0.5:  # the broker paused, so what was due arrives afterwards
            accepted[paused] = accepted[paused][0]
    possible = np.cumsum(able * working * tick)
    finished = np.floor(possible + np.minimum(0, np.minimum.accumulate(accepted - possible)) + 1e-6)
    if len(commits):
        finished = np.mean([_as_of(clock, finished, moments) for moments in commits], axis=0)

    times = np.arange(0, seconds, every)
    times = times + rng.uniform(0, 0.3 * every, len(times))
    ticks = (times / tick).astype(int)
    unacknowledged = rng.uniform(0, 1, len(times)) ** 2 * in_flight * offered[ticks]
    values = np.round((accepted - finished)[ticks] + unacknowledged)

    ending = clock >= seconds - max(cycle, every)
    surplus = float(np.mean(offered[ending] - able[ending]))
    return Case(times, values, _verdicts(surplus, preload, offered, able, tick), surplus, offered.mean())


def _verdicts(surplus, preload, offered, able, tick):
    """Growing if more arrives than can be finished; else it depends on what the load alone leaves waiting."""
    if surplus > 1e-6:
        return ("growing",)
    net = preload + np.cumsum((offered - able) * tick)
    waiting = net - np.minimum(0, np.minimum.accumulate(net))
    if surplus > -1e-6:
        return ("bounded",)
    if waiting[-1] > 0 and preload:
        return ("draining",)
    cleared_early = not waiting[int(0.8 * len(waiting)) :].any()
    return ("bounded",) if cleared_early else ("bounded", "draining")


def _as_of(clock, counter, moments):
    """What `counter` stood at at the latest of `moments`."""
    stood = np.concatenate(([0], np.interp(moments, clock, counter)))
    return stood[np.searchsorted(moments, clock, side="right")]


def steps(*levels_and_ends):
    """A function of time: steps(200, 10, 1000, 15, 200) is 200 until 10 s, 1000 until 15 s, then 200."""
    levels, ends = np.array(levels_and_ends[::2], dtype=float), levels_and_ends[1::2]
    return lambda clock: levels[np.searchsorted(ends, clock, side="right")]


def live(rng, rate, capacity=CAPACITY, *, shortest=5, seconds=None, **options):
    options.setdefault("in_flight", rng.uniform(0.01, 0.1))
    return simulate(rng, seconds or rng.uniform(shortest, 60), rate, capacity, **options)


def committing(rng, rate, consumers=1, capacity=CAPACITY, seconds=None, **options):
    seconds = seconds or rng.uniform(20, 90)
    commits = [rng.uniform(-5, 0) + np.cumsum(5 + rng.uniform(0, 0.05, int(seconds / 5) + 2)) for _ in range(consumers)]
    case = live(rng, rate, capacity, seconds=seconds, commits=commits, in_flight=0.01, **options)
    return replace(case, commit_interval=5.0)


def uneven_batches(rng, rate):
    commits = [np.cumsum(rng.uniform(1, 4, 100))]
    return live(rng, rate, seconds=rng.uniform(45, 90), commits=commits, in_flight=0.01)


def burst(rng, seconds, after=200, **options):
    return live(rng, steps(200, 10, 1000, 15, after), seconds=seconds, **options)


def repeated_bursts(rng, load):
    period = rng.uniform(4, 8)
    quiet = rng.uniform(100, 250)
    peak = (load - 0.75 * quiet) * 4
    case = live(rng, lambda clock: np.where(clock % period < period / 4, peak, quiet), shortest=40, cycle=period)
    return case if load > CAPACITY else replace(case, right=("bounded",))


def irregular_bursts(rng, load):
    """Bursts of 1 s, from 3 to 7 s apart, that bring the mean rate up to `load`."""
    starts = np.cumsum(rng.uniform(3, 7, 40))

    def rate(clock):
        bursting = np.searchsorted(starts, clock) > np.searchsorted(starts + 1, clock)
        return 200 + bursting * (load - 200) / bursting.mean()

    case = live(rng, rate, seconds=rng.uniform(60, 90), cycle=90)
    return case if load > CAPACITY else replace(case, right=("bounded",))


def plateau(rng):
    """A backlog that fills early and is then held level, with noise in every reading."""
    case = simulate(rng, 90, steps(rng.uniform(500, 1500), rng.uniform(5, 40), CAPACITY), every=0.5, hiccups=False)
    noise = rng.normal(0, rng.uniform(0.002, 0.03) * case.values.max(), len(case.values))
    return replace(case, values=np.maximum(0, np.round(case.values + noise)))


def pausing_publisher(rng, rate):
    """The publisher pauses once and then sends what it owes, so the backlog dips."""
    seconds, pause = rng.uniform(10, 60), rng.uniform(0.1, 1)
    start = rng.uniform(0, seconds)
    load = steps(rate, start, 0, start + pause, rate * (1 + pause / 0.2), start + pause + 0.2, rate)
    case = live(rng, load, seconds=seconds)
    return replace(case, right=("growing" if rate > CAPACITY else "bounded",), growth=rate - CAPACITY)


def stall(rng, share, shortest):
    seconds = rng.uniform(shortest, 60)
    return live(rng, rng.uniform(100, 360), steps(CAPACITY, share * seconds, 0), seconds=seconds)


def stall_between_commits(rng):
    seconds = rng.uniform(45, 90)
    return committing(rng, 300, capacity=steps(CAPACITY, rng.uniform(0.5, 0.75) * seconds, 0), seconds=seconds)


def ramp(rng):
    seconds, start, share = rng.uniform(15, 60), rng.uniform(0, 200), rng.uniform(0.6, 0.7)
    return live(rng, lambda clock: start + (CAPACITY - start) * clock / (share * seconds), seconds=seconds)


def daily(rng, creep):
    mean, depth, phase = rng.uniform(2, 50), rng.uniform(0.3, 0.9), rng.uniform(0, 2 * np.pi)
    case = simulate(
        rng,
        rng.uniform(7, 28) * DAY,
        lambda clock: mean * (1 + depth * np.sin(2 * np.pi * clock / DAY + phase)),
        mean * (1 - creep),
        every=3600,
        poisson=True,
        hiccups=False,
    )
    return replace(case, right=("growing" if creep > 0 else "bounded",), growth=mean * creep)


def exported(rng, load, preload_share=0):
    """A dashboard's export: 120 to 400 readings, from half a second to a minute apart."""
    every = rng.choice([0.5, 2, 15, 60])
    capacity = rng.uniform(200, 2000) / every
    seconds = every * rng.integers(120, 400)
    preload = preload_share * capacity * seconds
    return simulate(rng, seconds, load * capacity, capacity, every=every, preload=preload, poisson=True, hiccups=False)


def slow_creep(rng):
    capacity = rng.uniform(0.05, 0.15)
    return simulate(rng, 10_800, capacity + 0.03, capacity, every=60, poisson=True, hiccups=False)


def with_bad_readings(rng, case):
    values, luck = case.values.copy(), rng.random(len(case.values))
    values[luck < 0.02] = 0
    values[(luck > 0.02) & (luck < 0.03)] += rng.uniform(2, 20) * (values.max() + 100)
    values[luck > 0.9] = np.nan
    return replace(case, values=values)


def with_stale_readings(rng, case):
    refreshes = (case.times + rng.uniform(0, 5)) // 5
    return replace(case, values=case.values[np.searchsorted(refreshes, refreshes)])


SHAPES = {
    "75% load, noisy": lambda rng: live(rng, 300, in_flight=0.2),
    "90% load": lambda rng: live(rng, 360),
    "90% load, Poisson": lambda rng: live(rng, 360, poisson=True),
    "warm-up": lambda rng: live(rng, rng.uniform(200, 300), warm_up=rng.uniform(0.3, 2)),
    "5% short": lambda rng: live(rng, 420),
    "5% short, Poisson": lambda rng: live(rng, 420, poisson=True, shortest=30),
    "10% short": lambda rng: live(rng, 440),
    "10% short, warm-up": lambda rng: live(rng, 440, warm_up=rng.uniform(0.3, 2), shortest=6),
    "5% short, preloaded": lambda rng: live(rng, 420, preload=100_000),
    "burst, cleared": lambda rng: burst(rng, rng.uniform(40, 60)),
    "burst, clearing": lambda rng: burst(rng, rng.uniform(16.5, 32)),
    "burst, plateau": lambda rng: burst(rng, rng.uniform(22, 60), after=400),
    "burst, then 5% short": lambda rng: burst(rng, rng.uniform(25, 60), after=420),
    "repeated bursts": lambda rng: repeated_bursts(rng, rng.uniform(300, 340)),
    "repeated bursts, short": lambda rng: repeated_bursts(rng, rng.uniform(420, 460)),
    "irregular bursts": lambda rng: irregular_bursts(rng, rng.uniform(260, 310)),
    "irregular bursts, short": lambda rng: irregular_bursts(rng, rng.uniform(480, 520)),
    "noisy plateau": plateau,
    "publisher pauses": lambda rng: pausing_publisher(rng, 300),
    "publisher pauses, short": lambda rng: pausing_publisher(rng, 440),
    "preload draining": lambda rng: live(rng, 300, preload=10_000),
    "stall halfway": lambda rng: stall(rng, 0.5, shortest=5),
    "stall in last quarter": lambda rng: stall(rng, 0.75, shortest=10),
    "ramp past capacity": ramp,
    "no consumers": lambda rng: live(rng, rng.uniform(2, 1000), 0),
    "5 msg/s against 4": lambda rng: live(rng, 5, 4, in_flight=0.2),
    "2 msg/s against 4": lambda rng: live(rng, 2, 4, in_flight=0.5, poisson=rng.random() < 0.5),
    "commits": lambda rng: committing(rng, rng.uniform(200, 360)),
    "commits, short": lambda rng: committing(rng, rng.uniform(420, 440)),
    "staggered commits": lambda rng: committing(rng, rng.uniform(200, 360), rng.integers(2, 5)),
    "staggered commits, short": lambda rng: committing(rng, rng.uniform(420, 440), rng.integers(2, 5)),
    "commits, draining": lambda rng: committing(rng, 300, preload=20_000),
    "commits, stall": stall_between_commits,
    "uneven batches": lambda rng: uneven_batches(rng, rng.uniform(200, 340)),
    "uneven batches, short": lambda rng: uneven_batches(rng, rng.uniform(420, 440)),
    "bad readings": lambda rng: with_bad_readings(rng, live(rng, 300)),
    "bad readings, short": lambda rng: with_bad_readings(rng, live(rng, 420, shortest=8)),
    "bad readings, commits, short": lambda rng: with_bad_readings(rng, committing(rng, 440)),
    "stale readings": lambda rng: with_stale_readings(rng, live(rng, 300, shortest=25)),
    "stale readings, short": lambda rng: with_stale_readings(rng, live(rng, 420, shortest=25)),
    "daily cycle": lambda rng: daily(rng, -rng.uniform(0.05, 0.3)),
    "daily cycle, creeping": lambda rng: daily(rng, rng.uniform(0.01, 0.05)),
    "export, steady": lambda rng: exported(rng, rng.uniform(0.5, 0.97)),
    "export, 5% short": lambda rng: exported(rng, 1.05),
    "export, draining": lambda rng: exported(rng, 0.9, preload_share=rng.uniform(0.2, 2)),
    "slow creep": slow_creep,
}


def make(shape, seed):
    return SHAPES[shape](np.random.default_rng([zlib.crc32(shape.encode()), seed]))


def judge(case, *, hints):
    """Assesses a case as a live run does (with hints), or as a bare CSV file is."""
    if not hints:
        return assess(case.times, case.values)
    return assess(case.times, case.values, arrival_rate=case.arrival_rate, commit_interval=case.commit_interval)


def mistakes(shape, seeds):
    """Counts the wrong verdicts by kind. Odd seeds are judged with hints, even ones without."""
    wrong = Counter()
    for seed in seeds:
        case = make(shape, seed)
        kind = judge(case, hints=seed % 2 == 1).kind
        if kind not in case.right:
            wrong[kind] += 1
    return wrong
