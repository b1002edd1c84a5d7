"""An in-memory broker for tests in which the broker is not the point. It uses only `pytest_queuelag.broker_api`.

The folder above is laid out as an installed package. A subprocess finds the broker if that is on its PYTHONPATH.
"""

from pytest_queuelag.broker_api import Broker, Setting

BROKER = Broker(
    cluster="queuelag_memory.cluster:MemoryCluster",
    fixture="memory_broker",
    description="An in-memory broker. Each pytest process starts its own on first use.",
    settings={"url": Setting("use this existing in-memory broker and start none")},
    schemes=("memory",),
    shared=False,
)
