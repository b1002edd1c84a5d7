import socket
from pathlib import Path

import pytest
import requests

import examples.service
from examples.service.api import orders_api
from pytest_queuelag import HarnessError, UsageError, Workers, checks, locustfile, steady
from tests.support.judging import fails, statuses


@pytest.mark.parametrize("when_full", [429, 500])
def test_a_publish_function_is_driven_by_the_schedule(rabbitmq_cluster, queuelag, when_full):
    orders = rabbitmq_cluster.queue("orders", max_length=10, overflow="reject-publish", type="classic")
    with orders_api(orders.url, "orders", when_full) as host:
        run = queuelag.run(orders, steady(30, "1s"), drain=0, publish=lambda m: requests.post(host, m.body, timeout=10))

    turned_away = (20, 0) if when_full == 429 else (0, 20)  # after a 500, the message may be in the queue or not
    assert (run.counts.confirmed, run.counts.rejected, run.counts.unknown) == (10, *turned_away)
    assert statuses(run, checks.refused_with(429, 503)) == ["pass" if when_full == 429 else "fail"]


def test_messages_that_lose_their_headers_on_the_way_are_counted_and_timed(rabbitmq_cluster, queuelag):
    orders = rabbitmq_cluster.queue("orders")
    with orders_api(orders.url, "orders") as host:
        publish = lambda message: requests.post(host, message.body, timeout=10)  # noqa: E731
        run = queuelag.run(orders, steady(40, "1.5s"), Workers(1, work="50ms"), publish=publish)

    assert "by count alone" in run.expect(checks.nothing_lost())[0].message
    assert run.time_lag.max == pytest.approx(60 * 0.05 - 1.5, abs=0.5)
    assert statuses(run, checks.no_duplicates()) == ["inconclusive"]
    fails(run, checks.refused_with(429), "never answered HTTP 429")


def test_a_locustfile_whose_requests_hang_is_blocked(rabbitmq_cluster, queuelag):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        host = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        load = locustfile(Path(examples.service.__file__).with_name("locustfile.py"), 3, "0.5s", host=host)
        run = queuelag.run(rabbitmq_cluster.queue("orders"), load, Workers(1))

    assert run.counts.unknown == 3
    fails(run, checks.never_blocked(), "no confirms came")
    fails(run, checks.publish_latency_below("2s"))


def test_a_broken_producer_never_passes(rabbitmq_cluster, queuelag, tmp_path):
    orders = rabbitmq_cluster.queue("orders")
    raising = queuelag.run(orders, steady(10, "0.5s"), Workers(1), publish=lambda message: 1 / 0)
    fails(raising, checks.lag_below(10), "The producer raised ZeroDivisionError")

    (tmp_path / "quiet.py").write_text(
        "from locust import *\nclass U(User):\n  wait_time = constant(1)\n  @task\n  def t(self): [][0]\n"
    )
    quiet = queuelag.run(orders, locustfile(tmp_path / "quiet.py", 1, "0.5s"), Workers(1))
    (verdict,) = quiet.judge(checks.lag_below(10))
    assert (verdict.status, "IndexError" in verdict.message) == ("inconclusive", True)

    with socket.socket() as connection, pytest.raises(UsageError, match="cannot be copied there"):
        queuelag.run(orders, steady(10, 1), publish=lambda message: connection.send(message.body))

    (tmp_path / "broken.py").write_text("import missing\n")
    with pytest.raises(HarnessError, match="No module named 'missing'"):
        queuelag.run(orders, locustfile(tmp_path / "broken.py", 1, "1s"))
