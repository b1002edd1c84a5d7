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
