"""One load from several of locust's workers. Those in containers are in test_compose.py."""

import re

import psutil
from pytest import approx  # noqa: PT013

from pytest_queuelag import Workers, checks, preload, remote, steady
from pytest_queuelag.runtime.nodes.base import free_ports
from tests.support import plain_clients
from tests.support.judging import statuses
from tests.support.locust_command import Locust


def test_three_processes_send_each_message_once_and_their_figures_merge(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")
    load = [preload(10), steady(101, "1s")]
    run = queuelag.run(orders, load, drain=0, messages=lambda n: str(psutil.Process().pid), processes=3)

    seen = plain_clients.read(orders, 111)
    assert sorted(int(headers["queuelag-id"]) for _, headers, _ in seen) == list(range(111))
    assert [[body for body, _, _ in seen].count(pid) for pid in {body for body, _, _ in seen}] == [37] * 3
    assert (run.counts.planned, run.counts.confirmed, run.publish_latency.count) == (111, 111, 101)


def test_a_lost_worker_makes_the_run_inconclusive(rabbitmq_cluster, queuelag):
    load = [steady(50, "3s", name="first"), steady(50, "1m")]  # the first is over before the loss is noticed
    with queuelag.start(rabbitmq_cluster.queue("orders"), load, Workers(1), processes=2) as live:
        live.wait("0.5s")
        psutil.Process(live.generator_pid).children()[0].kill()

    wanted = (checks.lag_below(1000, during="first"), checks.nothing_lost(), checks.error_rate_below("90%"))
    assert statuses(live.recording, *wanted) == ["inconclusive"] * 3
    assert "lost a worker" in live.recording.judge(wanted[0])[0].message


def test_a_worker_whose_clock_is_an_hour_ahead_keeps_the_schedule(rabbitmq_cluster, queuelag, tmp_path):
    (tmp_path / "ahead.py").write_text(
        "import time\nreal = time.monotonic\ntime.monotonic = lambda: real() + 3600\n"
        "from pytest_queuelag import QueueUser\nclass Any(QueueUser): pass\n"
    )
    (port,) = free_ports(1)
    with Locust(tmp_path, tmp_path / "ahead.py", f"--worker --master-port {port}") as worker:
        orders = rabbitmq_cluster.queue("orders")
        run = queuelag.run(orders, steady(50, "1s"), Workers(1), processes=remote(1, port=port))
        assert worker.exit_code() == 0

    run.expect(checks.nothing_lost(), checks.time_lag_below("5s"), checks.publish_latency_below("5s"))
    assert run.time_lag.percentile(1) > 1e-4  # none went out before it was due
    (joined,) = [event.detail for event in run.events if event.kind == "generator_joined"]
    offset, error = map(float, re.findall(r"([\d.]+) s", joined))
    assert offset == approx(3600, abs=error + 1e-4)
