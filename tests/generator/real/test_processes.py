"""One load from several of locust's workers. Those in containers are in test_compose.py."""

import psutil

from pytest_queuelag import preload, steady
from tests.support import plain_clients


def test_three_processes_send_each_message_once_and_their_figures_merge(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")
    load = [preload(10), steady(101, "1s")]
    run = queuelag.run(orders, load, drain=0, messages=lambda n: str(psutil.Process().pid), processes=3)

    seen = plain_clients.read(orders, 111)
    assert sorted(int(headers["queuelag-id"]) for _, headers, _ in seen) == list(range(111))
    assert [[body for body, _, _ in seen].count(pid) for pid in {body for body, _, _ in seen}] == [37] * 3
    assert (run.counts.planned, run.counts.confirmed, run.publish_latency.count) == (111, 111, 101)
