"""The queue that a command line names, on a broker that exists."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from ..brokers import broker_at
from ..brokers.cluster import Cluster
from ..brokers.queue import Queue
from ..settings import Settings
from .clusters import Clusters


@contextmanager
def cluster_at(url: str, management_url: str = "") -> Iterator[Cluster]:
    """Whatever is made on it is removed afterwards."""
    broker = broker_at(url)
    settings = Settings(**{f"{broker}_url": url, "rabbitmq_management_url": management_url})
    with closing(Clusters(settings)) as clusters:
        cluster = clusters.get(broker)
        try:
            yield cluster
        finally:
            cluster.reset()


def queue_on(cluster: Cluster, name: str, options: Mapping[str, object], *, simulated: bool = False) -> Queue:
    """For simulated consumers it is made if it is missing. Otherwise it must exist, and is only published to."""
    return cluster.borrow(name, **options) if simulated else cluster.attach(name, **options)
