"""The processes that send a load: a single one, and several of which one is lost or has another clock."""

import os
import re
import socket

import psutil
from pytest import approx  # noqa: PT013

from pytest_queuelag import Workers, checks, remote, steady
from pytest_queuelag.runtime.nodes.base import free_ports
from tests.support.judging import statuses
from tests.support.locust_command import Locust


def test_a_lost_worker_makes_the_run_inconclusive(memory_broker, queuelag):
    load = [steady(50, "3s", name="first"), steady(50, "1m")]  # the first is over before the loss is noticed
    with queuelag.start(memory_broker.queue("orders"), load, Workers(1), processes=2) as live:
        live.wait("0.5s")
        psutil.Process(live.generator_pid).children()[0].kill()

    wanted = (checks.lag_below(1000, during="first"), checks.nothing_lost(), checks.error_rate_below("90%"))
    assert statuses(live.recording, *wanted) == ["inconclusive"] * 3
    (verdict,) = live.recording.judge(wanted[0])
    assert (verdict.flaw, "worker" in verdict.message) == ("broken_load", True)
    assert "generator_died" in {event.kind for event in live.recording.events}


def test_a_worker_whose_clock_is_an_hour_ahead_keeps_the_schedule(memory_broker, queuelag, tmp_path):
    (tmp_path / "ahead.py").write_text(
        "import time\nreal = time.monotonic\ntime.monotonic = lambda: real() + 3600\n"
        "from pytest_queuelag import QueueUser\nclass Any(QueueUser): pass\n"
    )
    (port,) = free_ports(1)
    with Locust(tmp_path, tmp_path / "ahead.py", f"--worker --master-port {port}") as worker:
        orders = memory_broker.queue("orders")
        run = queuelag.run(orders, steady(50, "1s"), Workers(1), processes=remote(1, port=port))
        assert worker.exit_code() == 0

    run.expect(checks.nothing_lost(), checks.time_lag_below("5s"), checks.publish_latency_below("5s"))
    assert run.time_lag.percentile(1) > 1e-4  # none went out before it was due
    (joined,) = [event.detail for event in run.events if event.kind == "generator_joined"]
    offset, error = map(float, re.findall(r"([\d.]+) s", joined))
    assert offset == approx(3600, abs=error + 1e-4)


def test_a_single_generator_is_another_process_that_gevent_has_not_patched(memory_broker, queuelag, tmp_path):
    def noting(n):
        (tmp_path / "seen").write_text(f"{socket.socket.__module__} {os.getpid()}")
        return "an order"

    with queuelag.start(memory_broker.queue("orders"), steady(20, "0.5s"), Workers(1), noting) as live:
        pid = live.generator_pid

    live.recording.expect(checks.nothing_lost())
    assert (tmp_path / "seen").read_text() == f"socket {pid}"
    assert pid != os.getpid()
