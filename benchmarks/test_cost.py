"""What the harness itself costs, in time and memory. See docs/reference/performance.md."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from itertools import product
from statistics import median

import numpy as np
import psutil

from pytest_queuelag import Queuelag, Recording, Workers, checks, steady
from pytest_queuelag.reporting.output import RunOutput
from tests.support import histories

from . import results
from .long_recordings import kafka_run
from .measuring import tree

MANY_MESSAGES = """
import os, sys
from benchmarks.measuring import quiet_queuelag
from pytest_queuelag import Workers, checks, steady
from pytest_queuelag.run.existing_queue import cluster_at

count = int(sys.argv[1])
with cluster_at(os.environ["QUEUELAG_URL"]) as cluster:
    run = quiet_queuelag().run(cluster.queue("orders"), steady(50_000, count / 50_000), Workers(1), 20, drain="15m")
    assert run.counts.processed == count, run.counts
    run.judge(checks.lag_bounded(), checks.time_lag_below("1s"), checks.nothing_lost())
"""

JUDGING = """
import resource, sys, time
from pytest_queuelag import Recording, checks

run = Recording.load(sys.argv[1])
verdicts = run.judge(checks.lag_bounded(), checks.time_lag_below(10), checks.drains_within(30), checks.nothing_lost())
findings = [finding.code for finding in run.findings]
kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)
print(time.process_time(), kibibytes / 1024, verdicts[0].status, *findings)
"""


def timed(function):
    began = time.monotonic()
    function()
    return time.monotonic() - began


def test_overhead_of_a_test(queuelag_clusters, tmp_path):
    """All that the fixtures do for one test, less its load and its drain."""
    seconds = {}
    for broker in ["rabbitmq", "kafka"] * 8:
        queuelag_clusters.get(broker)
        began = time.monotonic()
        cluster, output = queuelag_clusters.get(broker), RunOutput(tmp_path, None)
        run = Queuelag(output).run(cluster.queue("orders"), steady(100, 1), Workers(4, work="10ms"))
        run.expect(checks.nothing_lost(), checks.time_lag_below("5s"))
        output.rows()
        cluster.reset()
        seconds.setdefault(broker, []).append(round(time.monotonic() - began - 1 - run.drain_time(), 2))
    results.record("test_overhead_seconds", max(map(median, seconds.values())), **seconds)


def test_memory(kafka_cluster):
    def peak(count):
        highest, env = 0, {**os.environ, "QUEUELAG_URL": kafka_cluster.url}
        with subprocess.Popen(["timeout", "1800", sys.executable, "-c", MANY_MESSAGES, str(count)], env=env) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    highest = max(highest, sum(process.memory_full_info().pss for process in tree(run.pid)))
                time.sleep(0.25)
        assert run.returncode == 0
        return round(highest / 2**20)

    few, many = peak(10**6), peak(10**7)
    results.record("memory_growth", many / few, mebibytes={"1 million": few, "10 million": many})


def test_the_sampler(rabbitmq_cluster, kafka_cluster):
    def one_round(queues):
        with ExitStack() as stack:
            probes = [stack.enter_context(closing(queue.endpoint.probe())) for queue in queues]
            rounds = []
            for _ in range(6):
                cpu, began = time.process_time(), time.monotonic()
                assert [probe.read().total for probe in probes] == [0] * len(probes)
                rounds.append((time.monotonic() - began, time.process_time() - cpu))
        return dict(zip(("ms", "cpu_ms"), np.round(np.median(rounds[1:], axis=0) * 1000, 1).tolist(), strict=True))

    queues = [rabbitmq_cluster.queue(f"orders-{n}", type="classic") for n in range(200)]
    costs = {"1 queue": one_round(queues[:1]), "200 queues": one_round(queues)}
    for count in (1, 200):
        costs[f"{count} partitions"] = one_round([kafka_cluster.queue(f"orders-{count}", partitions=count)])
    results.record("sampler_cost", costs)


def test_many_queues(rabbitmq_cluster, queuelag):
    """A load of 2 s to an exchange, with a worker on each of its queues. Making the queues is not counted."""
    exchanges, seconds = {}, {3: [], 32: []}
    for count in seconds:
        exchange = rabbitmq_cluster.exchange(f"orders-{count}", type="fanout")
        exchanges[count] = exchange, [rabbitmq_cluster.queue(f"orders-{count}-{n}") for n in range(count)]
        for queue in exchanges[count][1]:
            exchange.bind(queue)
    for count in [3, 32] * 3:
        (exchange, queues), began = exchanges[count], time.monotonic()
        run = queuelag.run(exchange, steady(10, 2), dict.fromkeys(queues, Workers(1, work="1ms")))
        run.expect(checks.nothing_lost())
        seconds[count].append(round(time.monotonic() - began, 1))
    results.record("many_queues_extra_seconds", round(median(seconds[32]) - median(seconds[3]), 1), seconds=seconds)


def test_an_hour_on_200_partitions(tmp_path):
    """A new process opens the recording, applies four checks and diagnoses it. Its imports count."""
    costs = {}
    for workers, pace in product([True, False], [1.2, 0.9]):
        kafka_run(3600, 200, workers=workers, pace=pace).save(path := tmp_path / "hour.jsonl.gz")
        # As the child of `timeout`, the process does not inherit this one's peak of memory.
        printed = subprocess.check_output(["timeout", "300", sys.executable, "-c", JUDGING, path], text=True)
        cpu, mebibytes, status, *findings = printed.split()
        assert (status, findings) == (("pass", []) if pace > 1 else ("fail", ["under_capacity"]))
        costs[f"{'workers' if workers else 'outside'}, {status}"] = (round(float(cpu), 1), round(float(mebibytes)))
    results.record("hour_cpu_seconds", max(cpu for cpu, _ in costs.values()), **costs)
    results.record("hour_mebibytes", max(mebibytes for _, mebibytes in costs.values()))


def test_a_day(monkeypatch, tmp_path):
    """Written out as the harness would: a sample every 4.8 s, and 2,000 histograms of each of three kinds."""
    monkeypatch.setattr(histories, "STEP", 4.8)
    spread = dict.fromkeys(np.geomspace(0.001, 0.5, 400), 27)
    kinds = ("time_lag", "handling", "publish_latency")
    timings = [histories.timings(kind, spread, due=43.2 * slot) for kind in kinds for slot in range(2000)]
    day = histories.changed(histories.fluid(("steady", 250, 86_400)), histories.Setup, sample_interval=4.8)
    histories.plus(day, *timings).save(tmp_path / "day.jsonl.gz")
    output, seconds = RunOutput(tmp_path / "report", None), {}

    began = time.monotonic()
    run = Recording.load(tmp_path / "day.jsonl.gz")
    seconds["open"] = time.monotonic() - began
    wanted = (checks.lag_bounded(), checks.time_lag_below(1), checks.drains_within(30), checks.nothing_lost())
    seconds["judge"] = timed(lambda: run.expect(*wanted))
    output.recorded(run, output.next_stem())
    seconds["render"] = timed(output.rows)

    assert output.report.stat().st_size < 2 * 10**6
    results.record("day_seconds", {step: round(time, 2) for step, time in seconds.items()})
