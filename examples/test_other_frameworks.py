"""Job frameworks that pytest-queuelag does not know: their own clients publish, and a witness shows the results."""

import json
from pathlib import Path

import dramatiq
import pytest
import redis
import rq
from dramatiq.brokers.redis import RedisBroker

from pytest_queuelag import Command, checks, steady

JOBS = Path(__file__).parent / "jobs"


@pytest.fixture
def stored(tmp_path):
    (path := tmp_path / "stored").touch()
    return path


def test_rq_keeps_up(redis_broker, queuelag, stored):
    orders = redis_broker.queue("rq:queue:orders", kind="list")
    with redis.Redis.from_url(orders.url) as client:
        run = queuelag.run(
            orders,
            load=steady(5, "6s"),
            consumers=Command("rq worker orders", cwd=JOBS, env={"RQ_REDIS_URL": "${QUEUELAG_URL}", "STORED": stored}),
            messages=lambda n: {"order": n},
            publish=lambda message: rq.Queue("orders", client).enqueue("rq_app.store", **json.loads(message.body)),
            witness=lambda: stored.read_text().split(),
        )
    run.expect(checks.lag_bounded(), checks.end_to_end_below("5s"), checks.nothing_lost())


def test_dramatiq_keeps_up(redis_broker, queuelag, stored):
    orders = redis_broker.queue("dramatiq:orders", kind="list")
    worker = Command(
        "dramatiq dramatiq_app --processes 1 --threads 2",
        cwd=JOBS,
        env={"REDIS_URL": "${QUEUELAG_URL}", "STORED": stored},
        ready="Worker process is ready for action",
    )
    with redis.Redis.from_url(orders.url) as client:
        broker = RedisBroker(client=client)

        def publish(message):
            broker.enqueue(dramatiq.Message("orders", "store", args=(), kwargs=json.loads(message.body), options={}))

        run = queuelag.run(
            orders,
            load=steady(10, "6s"),
            consumers=worker,
            messages=lambda n: {"order": n},
            publish=publish,
            witness=lambda: stored.read_text().split(),
        )
    run.expect(checks.lag_bounded(), checks.end_to_end_below("5s"), checks.nothing_lost())
