"""A queue of any kind in Redis."""

import json
import secrets
from contextlib import closing
from dataclasses import dataclass, field, replace

from ... import arguments
from ...errors import UsageError
from ...recording.entries import Limits
from ..batching import BatchPublisher
from ..clients import JobReader, Outcomes, Receiver
from ..job_options import task_missing
from ..node import BaseCluster
from ..queue import Queue
from ..topology import name_taken
from .connection import Connection
from .kinds import Spec, Stream, kind_classes, kind_of
from .options import OPTIONS
from .probe import RedisProbe
from .sender import BATCHING, RedisSender
from .traffic.wire import RedisProtocol


@dataclass(frozen=True)
class RedisEndpoint:
    url: str = field(repr=False)
    spec: Spec
    maybe_missing: bool = False

    def publisher(self, run: str, outcomes: Outcomes) -> BatchPublisher:
        require_task(self.spec)
        return BatchPublisher(RedisSender(self.url, kind_of(self.spec), run), BATCHING, outcomes)

    def receiver(self, prefetch: int) -> Receiver:
        return kind_of(self.spec).receiver(self.url, prefetch)

    def probe(self) -> RedisProbe:
        return RedisProbe(self.url, kind_of(self.spec), maybe_missing=self.maybe_missing)


def require_task(spec: Spec) -> None:
    if (what := kind_classes()[spec.kind].needs_task) and not spec.task:
        raise task_missing(spec.name, what)


class RedisQueue(Queue):
    def __init__(self, cluster: BaseCluster, spec: Spec, *, ours: bool) -> None:
        super().__init__(cluster, spec.name, ours=ours)
        self.spec = spec
        self.maybe_missing = False  # whether Redis has no trace of it
        self.kind = spec.kind
        self.group = spec.group or None
        self.staleness = kind_classes()[spec.kind].staleness

    @property
    def endpoint(self) -> RedisEndpoint:
        return RedisEndpoint(self.url, self.spec, self.maybe_missing)

    def limits(self) -> Limits:
        kind = kind_of(self.spec)
        return Limits(
            max_length=self.spec.max_length, drop_rules=kind.drop_rules, consumers_redeliver=kind.consumers_redeliver
        )

    def require_publishable(self) -> None:
        require_task(self.spec)

    def begin_run(self, *, workers: bool) -> None:
        """Trusts readings of an empty queue from now on, since a run passes no check unless it sees messages arrive."""
        self.spec, self.maybe_missing = replace(self.spec, for_workers=workers), False

    def job_reader(self, run: str) -> JobReader | None:
        self._job_reader = kind_of(self.spec).job_reader(self.url, run, private_broker=not self.cluster.shape.foreign)
        return self._job_reader

    def wire_protocol(self, run: str) -> RedisProtocol:
        kind = kind_of(self.spec)
        keys, markers, outcomes = (
            frozenset(map(str.encode, each)) for each in (kind.keys, kind.markers, kind.outcomes)
        )
        return RedisProtocol(keys, self.spec.group.encode(), markers, outcomes)

    def listeners(self) -> int | None:
        with closing(Connection(self.url)) as conn:
            return kind_of(self.spec).listeners(conn)

    def environment(self, *, in_container: bool) -> dict[str, str]:
        """Adds the variables from which its framework takes its server, overriding those of the user's shell."""
        variables = super().environment(in_container=in_container)
        options = {name: getattr(self.spec, name) for name in OPTIONS}
        kind = kind_classes()[self.kind]
        own = dict.fromkeys(kind.url_variables, variables["QUEUELAG_URL"])
        return {**variables, "QUEUELAG_OPTIONS": json.dumps(options), **own, **kind.environment}

    def discard_backlog(self) -> None:
        if self.ours:
            with closing(Connection(self.url)) as conn:
                kind_of(self.spec).purge(conn)

    def with_group(self, group: str | None = None) -> "RedisQueue":
        """The same stream with a new consumer group, which begins at its end and is removed after the test."""
        return new_group(self.cluster, self.spec, group)

    def tap(self) -> Queue:
        if self.group:
            return self.with_group()
        if not self.traits.workers:
            raise UsageError(f"a witness cannot read a {self.kind} queue: use a stream, a list or a function")
        return super().tap()


def new_queue(cluster: BaseCluster, spec: Spec) -> RedisQueue:
    """Makes a queue, which is removed after the test."""
    queue = RedisQueue(cluster, spec, ours=True)

    def remove() -> None:
        queue.maybe_missing = True
        with closing(Connection(cluster.url)) as conn:
            kind_of(queue.spec).remove(conn)

    cluster.cleanup.callback(remove)
    with closing(Connection(cluster.url)) as conn:
        kind_of(spec).create(conn)
    return queue


def new_group(cluster: BaseCluster, stream: Spec, group: str | None) -> RedisQueue:
    """Adds a consumer group to a stream. The group is removed after the test."""
    if stream.kind != "stream":
        raise UsageError(f"a queue of kind {stream.kind!r} has no groups")
    spec = replace(stream, group=group_name(stream.name, group), owned=False)
    with closing(Connection(cluster.url)) as conn:
        if spec.group in Stream(spec).groups(conn):
            raise name_taken(spec.group, "group")
    return new_queue(cluster, spec)


def group_name(stream: str, given: str | None) -> str:
    return f"{stream}-{secrets.token_hex(3)}" if given is None else arguments.text("group", given)
