import subprocess
from pathlib import Path

import pytest

from pytest_queuelag import Command, checks, steady

pytestmark = pytest.mark.queuelag(nodes=1)


@pytest.fixture(scope="session")
def consumer(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "consumer"
    subprocess.run(["go", "build", "-o", program], cwd=Path(__file__).parent / "go", check=True)
    return program


def test_the_go_consumer_keeps_up(consumer, kafka_cluster, queuelag):
    run = queuelag.run(
        kafka_cluster.queue("orders", group="shop"),
        load=steady(20, "10s"),
        messages=lambda id: {"order": id},
        consumers=Command([consumer], env={"KAFKA_BROKERS": "${QUEUELAG_BOOTSTRAP_SERVERS}"}),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("5s"), checks.drains_within("5s"))
