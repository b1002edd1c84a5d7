"""How fast the whole product publishes and consumes, beside the other tools. See docs/performance.md."""

from contextlib import suppress
from functools import partial
from statistics import median

import numpy as np
import pytest

from pytest_queuelag import BrokerError, Workers, preload, steady
from pytest_queuelag.generator.job import DEFAULT_MAX_IN_FLIGHT
from pytest_queuelag.recording.entries import Sent
from pytest_queuelag.waiting import wait_for

from . import peers, results
from .measuring import REPEATS, cpu_seconds, quiet_queuelag

TOO_MUCH = 400_000  # msg/s
THREE_NODES = {"rabbitmq": "rabbitmq_quorum_vs_perftest", "kafka": "kafka_vs_producer_perf"}


class Enough(Exception):
    pass


def flat_out(queue, size):
    with suppress(Enough), quiet_queuelag().start(queue, steady(TOO_MUCH, "1m"), messages=size) as live:
        live.wait(peers.WARM_UP)
        first, cpu = live.sent, cpu_seconds()
        live.wait(peers.MEASURED)
        last, cpu = live.sent, cpu_seconds() - cpu
        raise Enough
    assert last.due > 1.2 * last.confirmed
    assert last.rejected == last.unknown == 0
    return (last.confirmed - first.confirmed) / (last.at - first.at), cpu / (last.confirmed - first.confirmed)


def backlog_of(queue):
    if (reading := queue.backlog()).total is None:
        raise BrokerError(reading.error)
    return reading.total


def race(key, cluster, size, rivals, **options):
    """The tools take turns, each on a new queue, and another goes first in each round."""
    tools, runs = [("ours", flat_out), *rivals.items()], {}
    for round in range(REPEATS):
        for name, tool in tools[round % len(tools) :] + tools[: round % len(tools)]:
            queue = cluster.queue("orders", **options)
            rate, cpu = tool(queue, size)
            held = wait_for("a reading", partial(backlog_of, queue), timeout=20)
            assert held >= 3 * rate  # the broker has what the tool claims
            cluster.reset()
            runs.setdefault(name, []).append((rate, cpu))
    rates = {name: [round_off(rate) for rate, _ in figures] for name, figures in runs.items()}
    cpu = {name: round_off(median(cpu for _, cpu in figures) * 1e6) for name, figures in runs.items()}
    results.record(key, median(rates["ours"]) / median(rates["peer"]), rates=rates, cpu_microseconds=cpu)


def round_off(value):
    return float(f"{value:.4g}")


def median_rate(key, tool="ours"):
    return median(results.saved()["details"][key]["rates"][tool])


def perf_test(queue, size):
    return peers.perf_test(queue, size, DEFAULT_MAX_IN_FLIGHT)


def producer_performance(queue, size):
    return peers.producer_performance(queue, size, DEFAULT_MAX_IN_FLIGHT)


def test_three_nodes(broker_cluster):
    peer = perf_test if broker_cluster.broker == "rabbitmq" else producer_performance
    race(THREE_NODES[broker_cluster.broker], broker_cluster, 1000, {"peer": peer, "plain": peers.plain_locust})


@pytest.mark.queuelag(nodes=1)
def test_classic(rabbitmq_cluster):
    race("rabbitmq_classic_vs_perftest", rabbitmq_cluster, 200, {"peer": perf_test}, type="classic")


def test_against_plain_locust():
    ratios = {broker: median_rate(key) / median_rate(key, "plain") for broker, key in THREE_NODES.items()}
    assert min(ratios.values()) > 1
    results.record("vs_plain_locust", min(ratios.values()), **ratios)


def test_the_rate_at_half_of_the_maximum(rabbitmq_cluster, kafka_cluster):
    errors = {}
    for cluster in [rabbitmq_cluster, kafka_cluster] * REPEATS:
        rate = round(median_rate(THREE_NODES[cluster.broker]) / 2)
        run = quiet_queuelag().run(cluster.queue("orders"), steady(rate, 8), messages=1000, drain=0)
        cluster.reset()
        reports = [(0, 0), *((report.at, report.sent) for report in run.history.all(Sent))]
        each_second = np.diff(np.interp(np.arange(9), *np.transpose(reports)))
        assert run.counts.confirmed > 0.9 * run.counts.planned
        errors.setdefault(cluster.broker, []).append(round_off(np.abs(each_second / rate - 1).max()))
    results.record("rate_error", max(map(median, errors.values())), **errors)


def test_consumers_keep_up(rabbitmq_cluster, kafka_cluster):
    """Three seconds of the publisher's best, taken by workers that do no work."""
    rates = {}
    for cluster in [rabbitmq_cluster, kafka_cluster] * 3:
        count = round(3 * median_rate(THREE_NODES[cluster.broker]))
        run = quiet_queuelag().run(cluster.queue("orders"), preload(count), Workers(4), messages=1000)
        cluster.reset()
        assert run.counts.processed == count
        rates.setdefault(cluster.broker, []).append(round_off(count / run.drain_time()))
    results.record("consumer_rate", {broker: median(runs) for broker, runs in rates.items()}, **rates)
