"""A user's own producer that hangs or is broken."""

import socket
from pathlib import Path

import pytest

import examples.service
from pytest_queuelag import HarnessError, UsageError, Workers, checks, locustfile, steady
from tests.support.judging import fails


def test_a_locustfile_whose_requests_hang_is_blocked(memory_broker, queuelag):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        host = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        load = locustfile(Path(examples.service.__file__).with_name("locustfile.py"), 3, "0.5s", host=host)
        run = queuelag.run(memory_broker.queue("orders"), load, Workers(1))

    assert run.counts.unknown == 3
    fails(run, checks.never_blocked())
    assert "confirms" in run.blocked[0].reason
    fails(run, checks.publish_latency_below("2s"))


def test_a_broken_producer_never_passes(memory_broker, queuelag, tmp_path):
    orders = memory_broker.queue("orders")
    (tmp_path / "quiet.py").write_text(
        "from locust import *\nclass U(User):\n  wait_time = constant(1)\n  @task\n  def t(self): [][0]\n"
    )
    quiet = queuelag.run(orders, locustfile(tmp_path / "quiet.py", 1, "0.5s"), Workers(1))
    (verdict,) = quiet.judge(checks.lag_below(10))
    assert (verdict.status, "IndexError" in verdict.message) == ("inconclusive", True)

    with socket.socket() as connection, pytest.raises(UsageError, match="copied"):
        queuelag.run(orders, steady(10, 1), publish=lambda message: connection.send(message.body), processes=2)

    (tmp_path / "broken.py").write_text("import missing\n")
    with pytest.raises(HarnessError, match="No module named 'missing'"):
        queuelag.run(orders, locustfile(tmp_path / "broken.py", 1, "1s"))


USERS = """
import itertools
from locust import User, constant, task
from locust.exception import StopUser

class Customer(User):
    wait_time, numbers = constant(0), itertools.count()

    @task
    def order(self):
        if (n := next(self.numbers)) == 10:
            raise StopUser
        if n == 2:
            raise KeyError("before its request")
        error = OSError() if n == 5 else None
        self.environment.events.request.fire(name="order", response_time=1, response_length=0, exception=error)
        if error:
            raise error
"""


def test_a_failed_request_and_a_task_that_raises_each_count_once(memory_broker, queuelag, tmp_path):
    (tmp_path / "users.py").write_text(USERS)
    load = locustfile(tmp_path / "users.py", 1, "0.5s", enqueues="order")
    run = queuelag.run(memory_broker.queue("orders"), load, drain=0)
    assert (run.counts.confirmed, run.counts.unknown) == (8, 2)
    assert {finding.code: finding.numbers for finding in run.findings}["enqueue_failed"] == {"messages": 2}
