"""A shovel between two clusters, with the round trip of an ocean and a short outage."""

import pytest

from pytest_queuelag import Workers, checks, steady


@pytest.mark.queuelag(nodes=1)
def test_orders_cross_regions(rabbitmq_cluster, second_rabbitmq_cluster, queuelag):
    source, destination = rabbitmq_cluster.queue("orders"), second_rabbitmq_cluster.queue("orders")
    link = rabbitmq_cluster.shovel(source, destination, prefetch=100, reconnect_delay="1s")

    with link.delayed("80ms"), queuelag.start(source, steady(100, "4s"), Workers(2, work="2ms")) as live:
        live.wait("1s")
        with link.cut() as cut:
            live.wait("1s")

    live.recording.expect(checks.recovers_within("20s", after=cut), checks.nothing_lost())
