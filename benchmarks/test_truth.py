"""Measures against independent consumers' own logs, and verdicts against arithmetic.

See docs/reference/performance.md.
"""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from random import Random
from statistics import median

import numpy as np

from pytest_queuelag import Command, Workers, checks, steady
from tests.support.paths import PROGRAMS

from . import results
from .measuring import quiet_queuelag

CONSUMERS = {"rabbitmq": ["aio_pika_consumer.py"], "kafka": ["confluent_consumer.py", "classic", "5000"]}
PACE, LOAD = 90, 10  # about what those finish a second, and the seconds of load
DRAINS = (12, 21, 34, 56)
CAPACITY = 200


def on_both(function, *clusters):
    """Side by side: it halves the time, and makes neither run easier."""
    with ThreadPoolExecutor() as pool:
        return dict(zip((cluster.broker for cluster in clusters), pool.map(function, clusters), strict=True))


def test_drain_time_and_time_lag(rabbitmq_cluster, kafka_cluster, tmp_path):
    rabbitmq_cluster.queue("shipped", type="classic")

    def measure(cluster):
        runs, (program, *arguments) = [], CONSUMERS[cluster.broker]
        for drain in DRAINS:
            rate, log = round(PACE * (1 + drain / LOAD)), tmp_path / f"{cluster.broker}-{drain}.log"
            consumer = Command([sys.executable, PROGRAMS / program, *arguments], env={"OWN_LOG": log})
            queue = cluster.queue(f"orders-{drain}")
            with quiet_queuelag().start(queue, steady(rate, LOAD), consumer, lambda n: {"order": n}) as live:
                began = time.monotonic()
            numbers, taken = np.loadtxt(log).T
            assert len(numbers) == rate * LOAD
            own = (taken.max() + 0.01 - began - LOAD, np.percentile(taken - began - numbers / rate, 99))
            runs.append(
                list(zip((live.recording.drain_time(), live.recording.time_lag.percentile(99)), own, strict=True))
            )
        return runs

    runs = on_both(measure, rabbitmq_cluster, kafka_cluster)
    for index, key in enumerate(("drain_error", "time_lag_error")):
        pairs = {broker: [run[index] for run in figures] for broker, figures in runs.items()}
        errors = [median(abs(ours / own - 1) for ours, own in figures) for figures in pairs.values()]
        results.record(key, max(errors), ours_and_own=pairs)


def test_100_verdicts(rabbitmq_cluster, kafka_cluster):
    def judge(cluster, seed):
        random, outcomes = Random(f"{cluster.broker} {seed}"), []
        for number in range(25):
            over = (number + seed) % 2
            share = random.uniform(1.1, 1.2) if over else random.uniform(0.8, 0.9)
            load, workers = steady(share * CAPACITY, LOAD), Workers(4, work=4 / CAPACITY)
            run = quiet_queuelag().run(cluster.queue("orders"), load, workers, drain=0)
            cluster.reset()
            (verdict,) = run.judge(checks.lag_bounded())
            right = verdict.status == ("fail" if over else "pass")
            outcomes.append("right" if right else f"{verdict.status} at {share:.3f}: {verdict.message}")
        return outcomes

    outcomes = {}
    for busy in (0, 1):
        with ExitStack() as stack:
            if busy:
                spin = "import time\nend = time.time() + 1800\nwhile time.time() < end: pass"
                stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
            found = on_both(lambda cluster, busy=busy: judge(cluster, busy), rabbitmq_cluster, kafka_cluster)
        outcomes |= {f"{broker}{', busy core' * busy}": Counter(runs) for broker, runs in found.items()}

    kinds = Counter(outcome.split()[0] for runs in outcomes.values() for outcome in runs.elements())
    assert kinds.total() == 100
    results.record("wrong_verdicts", kinds["pass"] + kinds["fail"], **outcomes)
    results.record("inconclusive_verdicts", kinds["inconclusive"])
