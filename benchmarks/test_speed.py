"""How fast the whole product publishes, beside the other tools. See docs/reference/performance.md."""

import time
from contextlib import suppress
from functools import partial
from statistics import median

import numpy as np
import pytest

from pytest_queuelag import BrokerError, Message, keyed, steady
from pytest_queuelag.brokers.clients import DUE_HEADER, ID_HEADER, RUN_HEADER
from pytest_queuelag.generator.job import DEFAULT_MAX_IN_FLIGHT
from pytest_queuelag.recording.entries import Sent
from pytest_queuelag.waiting import wait_for

from . import intervals, peers, results
from .measuring import REPEATS, cpu_seconds, quiet_queuelag
from .rounds import SHORT, compare, round_off

TOO_MUCH = 1_000_000  # msg/s
THREE_NODES = {"rabbitmq": "rabbitmq_quorum_vs_perftest", "kafka": "kafka_vs_producer_perf"}
NOTE = "x" * 950


class Enough(Exception):
    pass


def order(n):
    """About 1 kB of JSON, with a key and a header."""
    customer = f"customer-{n % 50_000}"
    return Message({"order": n, "customer": customer, "note": NOTE}, key=customer, headers={"trace": f"trace-{n}"})


def cpu_of_order(count=100_000):
    began = time.process_time()
    for n in range(count):
        order(n)
    return (time.process_time() - began) / count


def flat_out(queue, messages):
    with suppress(Enough), quiet_queuelag().start(queue, steady(TOO_MUCH, "20s"), messages=messages) as live:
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


def race(key, cluster, size, peer, ours, **options):
    """`ours` gives the messages for each suffix of `key`. Returns the CPU seconds a message of each, by round."""
    tools = {suffix: partial(measured, flat_out, messages, cluster, **options) for suffix, messages in ours.items()}
    figures = compare(key, partial(measured, peer, size, cluster, **options), tools)
    return {name: [run["_cpu"] for run in runs] for name, runs in figures.items()}


def measured(tool, messages, cluster, **options):
    """A tool's rate and its CPU for a message, on a new queue."""
    queue = cluster.queue("orders", **options)
    rate, cpu = tool(queue, messages)
    held = wait_for("a reading", partial(backlog_of, queue), timeout=20)
    assert held >= 3 * rate  # the broker has what the tool claims
    cluster.reset()
    return {"": rate, "_cpu": cpu}


def median_rate(key):
    return median(results.saved()["details"][key]["ours"])


def perf_test(queue, size):
    return peers.perf_test(queue, size, DEFAULT_MAX_IN_FLIGHT)


def producer_performance(queue, size):
    return peers.producer_performance(queue, size, DEFAULT_MAX_IN_FLIGHT)


def test_three_nodes(broker_cluster):
    peer = perf_test if broker_cluster.broker == "rabbitmq" else producer_performance
    key = THREE_NODES[broker_cluster.broker]
    if SHORT:
        race(key, broker_cluster, 1000, peer, {"": 1000})
        return
    ours = {"": 1000, "_keyed": keyed(1000, keys=50_000, skew=0.8), "_function": order}
    cpus = race(key, broker_cluster, 1000, peer, ours)
    own = cpu_of_order()
    extra = intervals.mean([(a - own - b) * 1e6 for a, b in zip(cpus["_function"], cpus[""], strict=True)])
    details = {"interval": extra[1:], "rounds": len(cpus[""]), "function_us": round_off(own * 1e6)}
    results.record(f"{key}_function_extra_us", extra.value, **details)


def test_what_our_headers_cost_a_quorum_queue(rabbitmq_cluster):
    """A plain socket writes one ready-made message over and over, so any difference is the broker's."""

    def rate(headers):
        return {"": measured(partial(peers.plain_socket, headers=headers), 1000, rabbitmq_cluster)[""]}

    ours = {RUN_HEADER: "0a1b2c3d", ID_HEADER: 2**40, DUE_HEADER: 2**40}
    compare("rabbitmq_quorum_with_vs_without_headers", partial(rate, None), {"": partial(rate, ours)})


@pytest.mark.queuelag(nodes=1)
def test_classic(rabbitmq_cluster):
    race("rabbitmq_classic_vs_perftest", rabbitmq_cluster, 200, perf_test, {"": 200}, type="classic")


def test_against_plain_locust(rabbitmq_cluster, kafka_cluster):
    ratios = {}
    for cluster in rabbitmq_cluster, kafka_cluster:
        plain = median(measured(peers.plain_locust, 1000, cluster)[""] for _ in range(REPEATS))
        ratios[cluster.broker] = median_rate(THREE_NODES[cluster.broker]) / plain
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
