"""Prints how often the trend verdict is right: on simulated backlogs, or on queues fed with recorded traffic."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from pytest_queuelag import importers as series
from pytest_queuelag.analysis.trend import assess
from tests.support.backlog_simulator import SHAPES, make, mistakes
from tests.support.traffic_simulator import HOUR, WEEK, backlog, capacity_for

FIRST_SEED = 1_000_000  # far from the seeds that the tests use
STEPS = {"5 to 30 min": 0, "1 h": HOUR, "6 h": 6 * HOUR, "24 h": 24 * HOUR}  # 0 keeps the traffic's own step
LOADS = {"5% short or 10% spare": (1.05, 0.9), "25% short or 30% spare": (1.25, 0.7)}
OUTCOMES = ("right", "inconclusive", "wrong green", "wrong red")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=500, help="per shape or traffic file (default: %(default)s)")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED, help="default: %(default)s")
    parser.add_argument("--traffic", type=Path, metavar="FOLDER", help="CSV files of arrivals per interval")
    options = parser.parse_args()
    if options.series < 1 or options.first_seed < 0:
        parser.error("--series must be 1 or more, and --first-seed 0 or more")
    seeds = range(options.first_seed, options.first_seed + options.series)
    if options.traffic is None:
        score_shapes(seeds)
        return
    traffic = [
        one for path in sorted(options.traffic.glob("*.csv")) for one in series.read("--traffic", path, series.Hints())
    ]
    if not traffic or any(one.times[-1] < 6 * WEEK or np.isnan(one.values).any() for one in traffic):
        parser.error("--traffic must hold CSV files of six weeks or more, with no value missing")
    score_traffic(traffic, seeds)


def score_shapes(seeds: range) -> None:
    wrong_greens = wrong_reds = inconclusive = all_wrong = 0
    for shape in SHAPES:
        wrong = mistakes(shape, seeds)
        all_wrong += wrong.total()
        inconclusive += wrong["inconclusive"]
        wrong_reds += wrong["growing"]
        if "growing" in make(shape, seeds[0]).right:
            wrong_greens += wrong["bounded"] + wrong["draining"]
        details = ", ".join(f"{count} {kind}" for kind, count in wrong.most_common())
        print(f"{shape:30}{1 - wrong.total() / len(seeds):7.1%}  {details}".rstrip())

    total = len(SHAPES) * len(seeds)
    print(f"\n{1 - all_wrong / total:.2%} of {total:,} series in {len(SHAPES)} shapes are right")
    print(f"{wrong_greens} wrong greens, {wrong_reds} wrong reds, {inconclusive} inconclusive")


def score_traffic(traffic: list[series.Series], seeds: range) -> None:
    for margins, loads in LOADS.items():
        for label, step in STEPS.items():
            found = Counter(outcome(one, seed, load, step) for one in traffic for seed in seeds for load in loads)
            shares = (f"{found[kind] / found.total():6.1%} {kind}" for kind in OUTCOMES)
            print(f"{margins:24}{label:13}{found.total():7,} series", *shares)


def outcome(traffic: series.Series, seed: int, load: float, step: float) -> str:
    """Feeds a queue with 2 to 6 weeks of `traffic` from a random offset, and judges a reading every `step` seconds."""
    rng = np.random.default_rng(seed)
    interval = float(np.median(np.diff(traffic.times)))
    per_week = round(WEEK / interval)
    count = rng.integers(2, 7) * per_week
    arrivals = traffic.values[rng.integers(len(traffic.values) - count + 1) :][:count]
    waiting = backlog(arrivals, capacity_for(arrivals, per_week, load))
    every = max(1, round(step / interval))
    kind = assess(np.arange(0, count, every) * interval, waiting[::every]).kind
    if kind == "inconclusive":
        return kind
    return "right" if (kind == "growing") == (load > 1) else "wrong green" if load > 1 else "wrong red"


if __name__ == "__main__":
    main()
