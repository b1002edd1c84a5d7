"""`queuelag.service()`, on the in-memory broker."""

import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from pytest_queuelag import ChecksFailed, HarnessError, UsageError, Workers, checks, steady
from pytest_queuelag.consumers import service
from pytest_queuelag.waiting import wait_for
from tests.support.locust_command import listens
from tests.support.paths import MEMORY_BROKER, PROGRAMS
from tests.support.tcp import LOOPBACK, echo_server
from tests.support.wording import snapshot

API = [sys.executable, "-B", PROGRAMS / "memory_api.py"]


@pytest.fixture
def orders(memory_broker):
    return memory_broker.queue("orders")


@pytest.fixture(autouse=True)
def short_drain(monkeypatch):
    monkeypatch.setattr("pytest_queuelag.run.control.drain.PRODUCER_DELAY", 0.0)


def test_it_gets_its_port_takes_the_load_and_ends_with_the_test(orders, queuelag, queuelag_output):
    api = queuelag.service(
        [*API, "--port=${PORT}", "${QUEUELAG_QUEUE}"], orders, env={"ADDRESS": ":${PORT}"}, ready="serving"
    )
    run = queuelag.run(orders, steady(20, "0.5s"), Workers(1), publish=lambda _: requests.post(api.url, timeout=30))
    queuelag.close()

    (log,) = queuelag_output.folder.glob("service-*.log")
    assert log.read_text().split()[2:] == [f"--port={api.port}", "orders", f":{api.port}"]
    assert (api.url, listens(api.port)) == (f"http://127.0.0.1:{api.port}", False)
    assert (run.counts.processed, run.setup.services) == (10, ("memory_api.py",))
    queuelag_output.rows()
    assert f'href="{log.name}"' in queuelag_output.report.read_text()


def test_its_exit_fails_every_check_with_its_code_and_error_and_no_password(orders, queuelag, queuelag_output):
    api = queuelag.service(API, orders)
    run = queuelag.run(
        orders, steady(20, "0.5s"), Workers(1), publish=lambda _: requests.post(f"{api.url}/crash", timeout=30)
    )
    for verdict in run.judge(checks.lag_below(100), checks.no_alarms(), checks.nothing_lost()):
        assert verdict.status == "fail"
        assert "memory_api.py exited with 7" in verdict.message.splitlines()[0]
        assert "RuntimeError: lost memory://" in verdict.message
    assert [finding.code for finding in run.findings] == ["service_exited"]
    (log,) = queuelag_output.folder.glob("service-*.log")
    assert urlsplit(orders.url).password not in verdict.message + log.read_text()


def test_its_exit_ends_a_capacity_search_as_a_failure(orders, queuelag, monkeypatch):
    monkeypatch.setattr("pytest_queuelag.run.capacity.steady", lambda rate, _: steady(rate, "0.3s"))
    api = queuelag.service(API, orders)
    with pytest.raises(ChecksFailed, match="exited with 7"):
        queuelag.capacity(orders, Workers(1), start=10, publish=lambda _: requests.post(f"{api.url}/crash", timeout=30))


def test_an_exit_at_the_start_is_an_error_at_once(orders, queuelag):
    with pytest.raises(HarnessError) as error:
        queuelag.service(["sh", "-c", "echo 'KeyError: SECRET_KEY'; exit 3"], orders)
    snapshot(str(error.value))


@pytest.mark.parametrize(("ready", "missing"), [(None, "did not listen on 127.0.0.1:"), ("up", "did not write 'up'")])
def test_the_wait_has_a_deadline_after_which_the_process_is_ended(orders, queuelag, monkeypatch, ready, missing):
    monkeypatch.setattr(service, "START_TIMEOUT", 0.1)
    with pytest.raises(HarnessError, match=missing):
        queuelag.service("sleep 601", orders, ready=ready)
    assert not [child for child in psutil.Process().children() if child.name() == "sleep"]


def test_the_queue_is_checked(queuelag):
    with pytest.raises(UsageError, match="queue"):
        queuelag.service(API, "orders")


CALLING = """
import os, socket, time
with socket.create_server(("127.0.0.1", int(os.environ["PORT"]))):
    database = socket.create_connection(("127.0.0.1", int(os.environ["DATABASE"])))
    while database.send(b"ping\\n") and database.recv(100):
        time.sleep(0.05)
"""


def test_its_calls_through_a_proxy_are_not_the_consumers(orders, queuelag):
    with echo_server() as port:
        proxy = queuelag.proxy(LOOPBACK, port)
        queuelag.service([sys.executable, "-c", CALLING], orders, env={"DATABASE": proxy.port})
        run = queuelag.run(orders, steady(10, "0.8s"), Workers(1, handler=lambda _: None))
        queuelag.close()
    assert (run.counts.processed, run.dependencies) == (8, [])


OWNER = """
import sys, time
from pathlib import Path
from pytest_queuelag import Queuelag, cluster_at
from pytest_queuelag.reporting.output import RunOutput
with cluster_at(sys.stdin.readline().strip()) as cluster:
    print(Queuelag(RunOutput(Path("output"), None)).service(sys.argv[1:], cluster.attach("orders")).port, flush=True)
    time.sleep(600)
"""


def test_it_ends_when_pytest_is_killed(orders, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(MEMORY_BROKER), prepend=":")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWNER, *API], cwd=tmp_path, **pipes) as owner:
        print(orders.url, file=owner.stdin, flush=True)
        port = int(owner.stdout.readline())
        listened = listens(port)
        owner.kill()
    assert listened
    wait_for("the service to end", lambda: not listens(port), timeout=30)
