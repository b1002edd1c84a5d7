"""Compares tools in rounds, in which they take turns, until each ratio is known within 10%."""

import os

from . import intervals, results

SHORT = bool(os.environ.get("BENCH_SHORT"))  # set by `make bench-short`
ROUNDS = max(2, min(int(os.environ.get("BENCH_ROUNDS", 4 if SHORT else intervals.MOST_ROUNDS)), intervals.MOST_ROUNDS))


def compare(key, reference, others):
    """Records the ratio of each of `others` to `reference`, under `key` with that tool's suffix.

    A tool is a function that returns its figures, each under a further suffix. Returns them all, by tool and round.
    """
    tools = [("reference", reference), *others.items()]
    figures = {name: [] for name, _ in tools}
    for rounds in range(1, ROUNDS + 1):
        for name, tool in tools:
            figures[name].append(tool())
        tools.append(tools.pop(0))
        if rounds >= min(intervals.FEWEST_ROUNDS, ROUNDS):
            ratios = [
                _record(key + name + suffix, *([run[suffix] for run in figures[each]] for each in (name, "reference")))
                for name in others
                for suffix in figures[name][0]
            ]
            if all(ratio.precise for ratio in ratios):
                break
    return figures


def _record(key, ours, reference):
    ratio, runs = intervals.ratio(ours, reference), {"ours": ours, "reference": reference}
    runs = {name: list(map(round_off, figures)) for name, figures in runs.items()}
    results.record(key, ratio.value, interval=ratio[1:], rounds=len(ours), **runs)
    return ratio


def round_off(value):
    return float(f"{value:.4g}")
