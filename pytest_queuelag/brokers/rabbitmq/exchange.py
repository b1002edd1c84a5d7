"""An exchange as the target of a load, and which queues its messages reach."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from pika import spec

from ...errors import UsageError
from ..celery.task import Task
from ..clients import Outcomes, Route
from ..message import Message
from ..queue import Queue, Target
from .admin import RabbitAdmin
from .publisher import RabbitPublisher
from .queue import existing_queue

Hop = tuple[str, str]  # an exchange's type, and the key of a binding from it
PREDICTABLE = ("direct", "fanout", "topic")


@dataclass(frozen=True)
class ExchangeTarget:
    urls: tuple[str, ...]
    exchange: str
    routing_key: str
    task: Task | None = None

    def publisher(self, run: str, outcomes: Outcomes) -> RabbitPublisher:
        return RabbitPublisher(self.urls, self.exchange, self.routing_key, run, outcomes, self.task)


def _routes(paths: Sequence[Sequence[Hop]], default_key: str, message: Message) -> bool:
    return _reaches(paths, default_key if message.routing_key is None else message.routing_key)


@lru_cache(maxsize=4096)
def _reaches(paths: Sequence[Sequence[Hop]], key: str) -> bool:
    return any(all(matches(type, binding, key) for type, binding in path) for path in paths)


def matches(type: str, binding: str, key: str) -> bool:
    if type != "topic":
        return type == "fanout" or binding == key
    words = {"*": r"\.[^.]*", "#": r"(\.[^.]*)*"}
    pattern = "".join(words.get(word, re.escape(f".{word}")) for word in binding.split(".") if binding)
    return re.fullmatch(pattern, f".{key}" if key else "") is not None


class Exchange(Target):
    def __init__(self, admin: RabbitAdmin, name: str, routing_key: str, *, ours: bool) -> None:
        super().__init__(admin.cluster, name, ours=ours)
        self._admin = admin
        self.routing_key = routing_key

    def __repr__(self) -> str:
        return f"<rabbitmq exchange {self.name!r}>"

    def bind(self, queue: Queue, routing_key: str = "", *, arguments: Mapping[str, Any] | None = None) -> None:
        """Binds a queue. The binding is removed with the queue or the exchange, so this test must have made one."""
        if queue.cluster is not self.cluster or not (queue.ours or self.ours):
            raise UsageError(f"bind() needs a queue of the same cluster, and this test must have made it or {self}")
        how = {"routing_key": routing_key, "arguments": dict(arguments or {})}
        self._admin.call(spec.Queue.Bind(queue=queue.name, exchange=self.name, **how))

    @property
    def endpoint(self) -> ExchangeTarget:
        return ExchangeTarget(tuple(address.amqp for address in self._admin.addresses), self.name, self.routing_key)

    def route_to(self, queue: Queue) -> Route | None:
        paths = tuple(path for name, path in self._paths(self.name) if name == queue.name)
        predictable = all(type in PREDICTABLE for path in paths for type, _ in path)
        known = queue.cluster is self.cluster and paths and predictable
        return partial(_routes, paths, self.routing_key) if known else None

    def queues(self) -> list[Queue]:
        names = {name for name, _ in self._paths(self.name)}
        return [existing_queue(self._admin, name) for name in sorted(names)]

    def _paths(self, exchange: str, visited: tuple[str, ...] = ()) -> list[tuple[str, tuple[Hop, ...]]]:
        """Every way from an exchange to a queue, through other exchanges too."""
        path = ("exchanges", self._admin.vhost, exchange)
        type = self._admin.ask(lambda api: api.get(*path, disable_stats="true"))["type"]
        found: list[tuple[str, tuple[Hop, ...]]] = []
        for binding in self._admin.ask(lambda api: api.get(*path, "bindings", "source")):
            hop, destination = (type, binding["routing_key"]), binding["destination"]
            if binding["destination_type"] == "queue":
                found.append((destination, (hop,)))
            elif destination not in (*visited, exchange):
                found += [(name, (hop, *rest)) for name, rest in self._paths(destination, (*visited, exchange))]
        return found
