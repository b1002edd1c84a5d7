"""A broker that something else has started, and the queue on it that a command line names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..brokers import broker_at, client_logs, cluster_class, provisioning
from ..brokers.cluster import Cluster
from ..brokers.queue import Queue
from ..brokers.shape import Shape
from ..brokers.urls import Url
from ..settings import Settings


@contextmanager
def cluster_at(url: str, management_url: str = "", *, allow_faults: bool = False) -> Iterator[Cluster]:
    """A cluster for a broker that is running already. On exit, only the queues made through it are removed."""
    url = Url(url)  # a traceback shows the arguments
    broker = broker_at(url)
    settings = {**Settings().of(broker), "management_url": management_url}
    cluster_class(broker)  # imports the client library, and so makes its loggers
    client_logs.divert(url)
    cluster = provisioning.connect(broker, Shape.existing(url, settings, allow_faults))
    try:
        yield cluster
    finally:
        cluster.reset()


def queue_on(cluster: Cluster, name: str, options: Mapping[str, Any], *, simulated: bool = False) -> Queue:
    """The named queue. A missing one is made for simulated consumers, and is an error otherwise."""
    return cluster.borrow(name, **options) if simulated else cluster.attach(name, **options)
