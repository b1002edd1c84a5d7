"""Recorded traffic, an exchange, and a producer of your own."""

from pathlib import Path

import requests

from pytest_queuelag import Workers, checks, replay, steady

from .service.api import orders_api

TRAFFIC = Path(__file__).with_name("traffic.csv")


def test_half_as_much_again_as_last_years_peak(kafka_cluster, queuelag):
    load = replay(TRAFFIC, speed=60, scale=1.5)  # a minute in a second, at 1.5 times the rate
    run = queuelag.run(kafka_cluster.queue("orders"), load, Workers(4, work="10ms"))
    run.expect(checks.time_lag_below("5s"))


def test_each_subscriber_keeps_up(rabbitmq_cluster, queuelag):
    events = rabbitmq_cluster.exchange("events", "topic", routing_key="order.placed")
    orders, audit = rabbitmq_cluster.queue("orders"), rabbitmq_cluster.queue("audit")
    events.bind(orders, "order.*")
    events.bind(audit, "#")
    run = queuelag.run(events, steady(50, "2s"), {orders: Workers(2, work="10ms"), audit: Workers(1)})
    run.expect(checks.drains_within("5s"))  # on each queue
    assert run[audit].counts.processed == 100


def test_orders_come_in_through_the_api(rabbitmq_cluster, queuelag):
    orders = rabbitmq_cluster.queue("orders")
    with orders_api(orders.url, orders.name) as api:

        def publish(message):
            return requests.post(f"{api}/orders", message.body, headers=message.headers, timeout=5)

        run = queuelag.run(orders, steady(20, "2s"), Workers(2, work="10ms"), publish=publish)
    run.expect(checks.error_rate_below("1%", of="publishes"), checks.drains_within("5s"))
