"""What the harness does with a run for its own files changes neither the consumer nor the test's outcome."""

import sys

from pytest_queuelag import Command, checks, steady

CONSUMER = """
import os, redis
client = redis.from_url(os.environ["QUEUELAG_URL"])
while True:
    print(client.brpop(os.environ["QUEUELAG_QUEUE"]), "x" * 10_000)
"""


def test_a_consumer_outlives_a_full_disk_and_its_run_is_unread_until_judged(redis_broker, queuelag, queuelag_output):
    (log := queuelag_output.folder / "run-1-1-orders-1.log").symlink_to("/dev/full")
    try:
        orders = redis_broker.queue("orders", kind="list")
        run = queuelag.run(orders, steady(50, "1s"), Command([sys.executable, "-c", CONSUMER]))
    finally:
        log.unlink()

    assert dict(queuelag_output.rows())["error"].endswith("run-1-1-orders-1.log: No space left on device")
    assert queuelag.measures.measures
    assert queuelag.all_unread
    run.expect(checks.drains_within("5s"))
