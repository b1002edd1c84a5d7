"""The registry of brokers. pytest imports it at start-up, so it loads no client until a broker is used."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ..errors import UsageError
from .broker import Broker

if TYPE_CHECKING:
    from .cluster import Cluster

ENTRY_POINTS = "pytest_queuelag.brokers"
BUILT_IN = ("rabbitmq", "kafka", "redis", "sqs")


@cache
def registered() -> Mapping[str, Broker]:
    """Every broker, by name. The built-in ones are found even where this package's metadata is stale or missing."""
    found = {name: resolve_name(f"{__name__}.{name}:BROKER") for name in BUILT_IN}
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        if entry.module.startswith(f"{__name__}."):
            continue
        if entry.name in found or not isinstance(broker := entry.load(), Broker):
            raise UsageError(f"the entry point {entry.name} = {entry.value} must be a Broker, under a name of its own")
        found[entry.name] = broker
    return found


def broker_of(url: str) -> str | None:
    """The name of the broker that a URL belongs to, if any."""
    for name, broker in registered().items():
        if re.match(broker.url_pattern or f"({'|'.join(map(re.escape, broker.schemes))})://", url):
            return name
    return None


def broker_at(url: str) -> str:
    """The name of the broker that a URL belongs to. The error leaves the URL out, since it may hold a password."""
    if name := broker_of(url):
        return name
    *schemes, last = (f"{scheme}://" for broker in registered().values() for scheme in broker.schemes)
    raise UsageError(f"the broker's URL must start with {', '.join(schemes)} or {last}, or be the URL of an SQS queue")


def cluster_class(name: str) -> "type[Cluster]":
    """Imports a broker's cluster, and with it the broker's client."""
    broker = registered()[name]
    try:
        found: type[Cluster] = resolve_name(broker.cluster)
    except ModuleNotFoundError as error:
        if error.name is None or error.name not in broker.extras:
            raise
        raise UsageError(f"{name} needs {error.name}: pip install '{broker.extras[error.name]}'") from None
    return found
