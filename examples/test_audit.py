"""The audit of a worker, with a witness and with a proxy in front of the API that the worker calls."""

import sys
from pathlib import Path

import pytest

from pytest_queuelag import Command

from .service.warehouse import Warehouse

WORKER = [sys.executable, Path(__file__).parent / "service/worker.py"]


@pytest.fixture
def warehouse():
    with Warehouse() as server:
        yield server


# These three are quick. Give it pytest_queuelag.SCENARIOS for all, or leave out scenarios= to have them in one test.
@pytest.mark.parametrize("scenario", ["duplicates", "malformed", "dependency_down"])
def test_the_worker_passes_the_audit(rabbitmq_cluster, queuelag, warehouse, scenario):
    proxy = queuelag.proxy("127.0.0.1", warehouse.port, name="the warehouse")
    queuelag.audit(
        rabbitmq_cluster.queue("orders"),
        Command(WORKER, env={"AMQP_URL": "${QUEUELAG_URL}", "WAREHOUSE_PORT": proxy.port}),
        rate=40,
        scenarios=scenario,
        messages=lambda n: {"order": n},
        witness=lambda: list(warehouse.reserved),
    )
