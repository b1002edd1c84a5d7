import sys
from pathlib import Path

from pytest_queuelag import Command, checks, steady

CONSUMER = [sys.executable, Path(__file__).with_name("queuelag_consumer.py")]  # put your own command here


def test_the_consumer_keeps_up(rabbitmq_cluster, queuelag):
    run = queuelag.run(
        rabbitmq_cluster.queue("orders"),
        load=steady(25, "10s"),  # 25 messages a second
        consumers=Command(CONSUMER),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("3s"))
