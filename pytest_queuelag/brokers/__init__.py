"""One folder per broker, behind the interface in cluster.py, queue.py and clients.py."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ..errors import UsageError

if TYPE_CHECKING:
    from .cluster import Cluster


class Listing(NamedTuple):
    """What is known of a broker before its clients are imported."""

    fixture: str
    url: str  # a pattern for the start of its URLs
    loggers: tuple[str, ...]  # of its clients
    optional: str = ""  # the module that comes with the extra of the broker's name


LISTINGS = {
    "rabbitmq": Listing("rabbitmq_cluster", "amqps?://", ("pika",)),
    "kafka": Listing("kafka_cluster", "kafkas?://", ("kafka",)),
    "redis": Listing("redis_broker", "rediss?://", ("redis",), optional="redis"),
    # The account's number tells it from the URL of a user's API.
    "sqs": Listing("sqs_broker", r"https?://[^/]+/\d{12}(/[\w.-]*)?$", ("botocore",), optional="boto3"),
}
NAMES = tuple(LISTINGS)
URLS = "amqp://, amqps://, kafka://, kafkas://, redis:// or rediss://, or be the URL of an SQS queue"


def broker_of(url: str) -> str | None:
    return next((name for name, listing in LISTINGS.items() if re.match(listing.url, url)), None)


def broker_at(url: str) -> str:
    if (broker := broker_of(url)) is None:  # it is not shown, since it may hold a password
        raise UsageError(f"the broker's URL must start with {URLS}")
    return broker


def cluster_class(broker: str) -> "type[Cluster]":
    """Imported on demand, so that a suite loads only the clients of the brokers it uses."""
    try:
        found: type[Cluster] = import_module(f"{__name__}.{broker}.cluster").CLUSTER
    except ModuleNotFoundError as error:
        if error.name != LISTINGS[broker].optional:
            raise
        raise UsageError(f"{broker} needs {error.name}: pip install 'pytest-queuelag[{broker}]'") from None
    return found
