"""Whole services, from the publish to the row in the database."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pytest_queuelag import Command, checks, steady

from .shop.pipeline import encode

order_id = "ord-{}".format


@pytest.fixture
def source():
    return Path(__file__).with_name("shop")


@pytest.fixture
def stored(tmp_path):
    """A new database, and a function that returns the ids of its orders."""
    with closing(sqlite3.connect(tmp_path / "orders.db")) as database:
        database.executescript("pragma journal_mode = wal; create table orders (order_id text primary key)")
        yield lambda: [id for (id,) in database.execute("select order_id from orders")]


def test_the_order_service(rabbitmq_cluster, queuelag, source, stored, tmp_path):
    """Every order is stored once and soon, although one in 25 needs a retry."""
    env = {"AMQP_URL": "${QUEUELAG_URL}", "ORDERS_DB": tmp_path / "orders.db"}
    run = queuelag.run(
        rabbitmq_cluster.exchange("shop", declare=False, routing_key="order.placed"),
        steady(50, "3s"),
        Command([sys.executable, source / "order_service.py"], env=env),
        messages=lambda n: {"order_id": order_id(n), "paid": n % 25 > 0},
        ids=order_id,
        witness=stored,
        drain="6s",
    )
    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.end_to_end_below("5s"), checks.drains_within("5s"))


def test_the_pricing_pipeline(kafka_cluster, queuelag, source, stored, tmp_path):
    """Every order is priced and stored, or goes to the dead-letter topic."""
    env = {"KAFKA_BROKERS": "${QUEUELAG_BOOTSTRAP_SERVERS}", "ORDERS_DB": tmp_path / "orders.db"}
    orders = kafka_cluster.queue("orders", group="pricing", dead_letter=kafka_cluster.queue("orders.dead"))
    priced = kafka_cluster.queue("orders.priced", group="storage")
    price, store = (Command([sys.executable, source / "pipeline.py", stage], env=env) for stage in ("price", "store"))
    run = queuelag.run(
        orders,
        steady(50, "3s"),
        {orders: price, priced: store},
        messages=lambda n: encode({"order_id": order_id(n), "quantity": n % 25, "cents": 0}),
        ids=order_id,
        witness={priced: stored},
        may_fail=lambda n: n % 25 == 0,  # an order of no items
    )
    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.end_to_end_below("5s"), checks.drains_within("5s"))
