"""What the relay changes for a consumer on RabbitMQ. See docs/reference/performance.md."""

import sys
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import pytest

from pytest_queuelag import Command, preload
from pytest_queuelag.recording.entries import Relayed
from pytest_queuelag.relay.handle import Relay
from pytest_queuelag.relay.job import RelayJob
from tests.support.plain_clients import amqp_channel

from . import results
from .measuring import REPEATS, quiet_queuelag

pytestmark = pytest.mark.queuelag(nodes=1)


def in_turns(rounds):
    """Whether to use the relay, in an order that favours neither."""
    return [observe for round in range(rounds) for observe in ((True, False), (False, True))[round % 2]]


def consume(cluster, folder, count, work, prefetch, observe):
    """The consumer's rate by its own clock, and the run."""
    argv = [sys.executable, Path(__file__).parent / "peers/timed_consumer.py", *map(str, (count, work, prefetch))]
    consumer = Command(argv, cwd=folder, observe=observe)
    run = quiet_queuelag().run(cluster.queue("orders", type="classic"), preload(count), consumer, 200, drain="2m")
    cluster.reset()
    assert run.consumers[0].acknowledged == (count if observe else None)
    return round(float((folder / "rate").read_text()), 1), run


def test_the_rate_of_a_consumer(rabbitmq_cluster, tmp_path):
    for prefetch in (1, 10):
        rates = {True: [], False: []}
        for observe in in_turns(REPEATS):
            rates[observe].append(consume(rabbitmq_cluster, tmp_path, 300, 0.005, prefetch, observe)[0])
        loss = 1 - median(rates[True]) / median(rates[False])
        results.record(f"relay_rate_loss_prefetch_{prefetch}", loss, relayed=rates[True], direct=rates[False])


def test_a_round_trip(rabbitmq_cluster):
    orders, seconds = rabbitmq_cluster.queue("orders", type="classic"), {True: [], False: []}
    url = urlsplit(orders.url)
    relay = Relay(RelayJob(((url.hostname, url.port),), orders.wire_protocol("run"), 0.2))
    try:
        through = orders.url.replace(f":{url.port}", f":{relay.listen(1)[0]}")
        with amqp_channel(orders.url) as direct, amqp_channel(through) as relayed:
            for observe in in_turns(500):
                time.sleep(0.005)
                began = time.perf_counter()
                (relayed if observe else direct).basic_qos(prefetch_count=1)
                seconds[observe].append(time.perf_counter() - began)
    finally:
        relay.stop()
    relayed, direct = (round(1000 * median(seconds[observe]), 3) for observe in (True, False))
    results.record("relay_round_trip_ms", relayed - direct, relayed=relayed, direct=direct)


def test_flat_out(rabbitmq_cluster, tmp_path):
    rates, cpu, count = {True: [], False: []}, [], 40_000
    for observe in in_turns(3):
        rate, run = consume(rabbitmq_cluster, tmp_path, count, 0, 500, observe)
        rates[observe].append(rate)
        cpu += [round(report.cpu / count * 1e6, 1) for report in run.history.all(Relayed)[-1:]]
    results.record("relay_rate", median(rates[True]), relayed=rates[True], direct=rates[False], cpu_microseconds=cpu)
