"""The `locust` command with a witness, the ids of an API's responses, and two requests that enqueue."""

import sys
import threading
import time

import pytest
from queuelag_memory.connection import Connection

from tests.support.locust_command import Locust
from tests.support.paths import PROGRAMS

USERS = """
from pathlib import Path

from locust import HttpUser, constant, task

import pytest_queuelag.headless
from pytest_queuelag import from_response


class Customer(HttpUser):
    wait_time = constant(0.1)
    ids = from_response(lambda response: response.json()["id"])

    @staticmethod
    def witness():
        return Path("rows").read_text().split()

    @task
    def shop(self):
        for path in ("/orders", "/browse", "/reorder"):
            self.client.post(path)
"""


@pytest.fixture
def orders(memory_broker, tmp_path):
    """A queue whose consumer writes each body to the file `rows`, and takes 2 s for the first."""
    queue, stop = memory_broker.queue("orders"), threading.Event()
    broker = Connection(queue.url, timeout=30)
    broker.call("subscribe", "orders")

    def consume(rows):
        while not stop.is_set():
            if taken := broker.call("take", 0.1):
                time.sleep(0 if rows.tell() else 2)
                print(taken[1]["body"], file=rows, flush=True)
                broker.send("ack", taken[0])

    with (tmp_path / "rows").open("w") as rows:
        (thread := threading.Thread(target=consume, args=(rows,))).start()
        yield queue
        stop.set()
        thread.join()
    broker.close()


def test_it_gates_on_end_to_end_lag_and_counts_both_requests(orders, queuelag, tmp_path):
    api = queuelag.service([sys.executable, "-B", PROGRAMS / "memory_api.py"], orders)
    (tmp_path / "users.py").write_text(USERS)
    arguments = f"--headless -H {api.url} -t 1s --queue orders --enqueues /orders --enqueues /reorder"
    arguments += " --expect end_to_end_below=30s --expect nothing_lost --expect end_to_end_below=100ms"
    with Locust(tmp_path, tmp_path / "users.py", arguments, QUEUELAG_URL=orders.url) as locust:
        assert locust.exit_code() == 1

    run = locust.recording()
    assert [verdict.status for verdict in run.verdicts] == ["pass", "pass", "fail"]
    assert run.counts.confirmed == run.counts.processed == len((tmp_path / "rows").read_text().split())


def test_a_witness_that_is_a_method_exits_2(memory_broker, tmp_path):
    (tmp_path / "users.py").write_text(USERS.replace("@staticmethod\n    def witness()", "def witness(self)"))
    arguments = "--headless -t 1s --queue orders --enqueues /orders"
    with Locust(tmp_path, tmp_path / "users.py", arguments, QUEUELAG_URL=memory_broker.url) as locust:
        assert locust.exit_code() == 2
    assert "@staticmethod" in locust.output
