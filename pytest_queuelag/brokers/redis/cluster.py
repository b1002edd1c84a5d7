"""One Redis server."""

import secrets
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from ... import arguments
from ...errors import BrokerError, UsageError
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ..cluster import Cluster
from ..faults import Fault
from ..node import Node
from ..shape import Blueprint, Shape
from ..urls import Url
from . import config
from .health import RedisHealthProbe
from .kinds import KINDS, Spec, Stream, kind_of
from .link import Link, checked_url, fields_of
from .options import spec_of
from .queue import RedisEndpoint, RedisQueue

QUIET = 1.0  # for which an existing server's empty list is watched, before it is taken to be nobody's


class RedisCluster(Cluster):
    broker = "redis"
    title = "Redis"
    clients = ("redis",)
    kinds = {name: kind.traits for name, kind in KINDS.items()}  # noqa: RUF012
    fault_kinds = ("memory_alarm", "killed", "stopped", "frozen", "rolling_restart")
    clustered = False
    peer_port = config.PORT
    has_alarms = True
    local_needs = staticmethod(config.needs)

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._made: dict[str, RedisQueue] = {}  # by this test. An empty one may have no key

    @staticmethod
    def publish_target(
        url: str, name: str, exchange: str | None = None, options: Mapping[str, Any] | None = None
    ) -> RedisEndpoint:
        if not options:
            raise UsageError("on Redis, publish() needs a run that names the queue: give it --queue")
        return RedisEndpoint(Url(checked_url(url)), spec_of(name, **options))

    @property
    def url(self) -> str:
        return Url(self.shape.url or self._url_at(f"{LOOPBACK}:{self.blueprint.ports[0]}"))

    @property
    def inner_url(self) -> str:
        return Url(self._url_at(f"{config.NODE}:{config.PORT}")) if self.shape.runtime == "docker" else self.url

    def node_url(self, index: int) -> str:
        return self.url

    def link(self) -> Link:
        return Link(self.url, 10.0)

    def monitor(self) -> RedisHealthProbe:
        return RedisHealthProbe(self.url, self.nodes[0].name)

    def serves(self, index: int) -> bool:
        return self.healthy()

    def healthy(self) -> bool:
        return bool(self._ask("PING"))

    def memory_alarm(self, node: Node | None = None) -> Fault:
        """`maxmemory` is put out of reach. Then the server refuses writes, after evicting what its policy allows."""
        self.require_own("memory_alarm")
        if node not in (None, *self.nodes):
            raise arguments.refuse("node", node, "this broker's node")
        if self.faults.active("memory_alarm") or self.nodes[0].faulted:
            raise UsageError(f"{config.NODE} is down or has a memory_alarm() already")
        earlier = self._ask("CONFIG", "GET", "maxmemory")[1]

        def raised() -> bool:
            with closing(self.monitor()) as monitor:
                return bool(monitor.read().alarms)

        def limit(value: int | bytes) -> None:
            self._ask("CONFIG", "SET", "maxmemory", value)

        return Fault(self.faults, "memory_alarm", config.NODE, lambda: limit(1), raised, lambda: limit(earlier))

    def new_group(self, stream: Spec, group: str | None) -> RedisQueue:
        if stream.kind != "stream":
            raise UsageError(f"a queue of kind {stream.kind!r} has no groups")
        spec = replace(stream, group=_group_name(stream.name, group), owned=False)
        with closing(self.link()) as link:
            if spec.group in Stream(spec).groups(link):
                raise UsageError(f"the group {spec.group!r} exists already: use attach(), or another name")
        return self._make(spec)

    def _url_at(self, address: str) -> str:
        return f"redis://default:{self.blueprint.secret[:32]}@{address}/0"

    def _ask(self, *command: str | bytes | int) -> Any:
        with closing(Link(self.url, 2.0)) as link:
            return link.call(*command)

    def _plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        return [config.spec(blueprint.ports[0], blueprint.secret[:32], self.shape)]

    def _join(self) -> list[str]:
        checked_url(self.shape.url)
        self._warm_up()
        return ["redis"]

    def _warm_up(self) -> None:
        server = fields_of(self._ask("INFO"))
        self.version = server["redis_version"]
        if int(self.version.partition(".")[0]) < 7:
            raise BrokerError(f"it is Redis {self.version}, and 7.0 or later is needed")
        if server.get("redis_mode", server.get("server_mode")) != "standalone":
            raise BrokerError("Redis Cluster and Sentinel are not supported: give the URL of a plain primary")

    def _create(
        self,
        name: str,
        *,
        kind: str = "stream",
        group: str | None = None,
        task: str | None = None,
        prefix: str | None = None,
        job_options: Mapping[str, Any] | None = None,
        max_length: int | None = None,
    ) -> RedisQueue:
        spec = spec_of(name, kind, max_length, group=group, task=task, prefix=prefix, job_options=job_options)
        spec = replace(spec, group=_group_name(name, group) if kind == "stream" else "", owned=True)
        if name in self._made or self._in_use(spec):
            raise UsageError(f"the queue {name!r} exists already: use attach(), or another name")
        self._test.callback(self._made.pop, name, None)
        self._made[name] = self._make(spec)
        return self._made[name]

    def _in_use(self, spec: Spec) -> bool:
        """On our own server, the trace of a worker that the test has started early is no obstacle."""
        kind = kind_of(spec)
        with closing(self.link()) as link:
            if link.call("EXISTS", *kind.keys):
                return True
            if not self.shape.url:
                return False
            link.call("WATCH", *kind.keys)
            time.sleep(QUIET)
            written = link.all([("MULTI",), ("EXEC",)])[1] is None
            return written or bool(kind.own_keys(link) or self._kinds_of(spec.name, None, spec.prefix))

    def _make(self, spec: Spec) -> RedisQueue:
        queue = RedisQueue(self, spec, ours=True)
        self._test.callback(self._remove, queue)
        with closing(self.link()) as link:
            kind_of(spec).create(link)
        return queue

    def _remove(self, queue: RedisQueue) -> None:
        queue.doubted = True
        with closing(self.link()) as link:
            kind_of(queue.spec).remove(link)

    def _attach(
        self,
        name: str,
        *,
        kind: str | None = None,
        group: str | None = None,
        task: str | None = None,
        prefix: str | None = None,
        job_options: Mapping[str, Any] | None = None,
        max_length: int | None = None,
    ) -> RedisQueue:
        found = self._kinds_of(name, kind, prefix)
        if not found and kind != "list":
            hint = "" if kind else " Redis keeps no empty list: for one of those, give kind='list'."
            raise UsageError(
                f"there is no {kind or 'Redis'} queue {name!r} to attach to: queue() or --simulate makes one.{hint}"
            )
        if len(found) > 1:
            raise UsageError(f"{name!r} is a queue of {' and of '.join(found)}: say which with kind=")
        spec = spec_of(
            name, kind or found[0], max_length, group=group, task=task, prefix=prefix, job_options=job_options
        )
        queue = RedisQueue(
            self, replace(spec, group=self._group_of(spec)) if spec.kind == "stream" else spec, ours=False
        )
        queue.doubted = not found
        return queue

    def _kinds_of(self, name: str, kind: str | None, prefix: str | None) -> list[str]:
        asked = list(KINDS) if kind is None else [arguments.choice("kind", kind, KINDS)]
        if name in self._made and self._made[name].kind in asked:
            return [self._made[name].kind]
        with closing(self.link()) as link:
            found = [each for each in asked if kind_of(Spec(name, each, prefix=prefix)).exists(link)]
        return [each for each in found if each != "list" or "celery" not in found]  # Celery's is a list too

    def _group_of(self, spec: Spec) -> str:
        with closing(self.link()) as link:
            groups = Stream(spec).groups(link)
        if spec.group in groups or (not spec.group and len(groups) == 1):
            return spec.group or groups[0]
        wanted = f"no group {spec.group!r}" if spec.group else "no single group, so give group= or --group"
        raise UsageError(f"the stream {spec.name!r} has {wanted}. Its groups: {', '.join(groups) or 'none'}")

    def _exists(self, name: str) -> bool:
        return bool(self._kinds_of(name, None, None))

    def _borrow(self, name: str, **options: Any) -> RedisQueue:
        """A stream gets a new group, so that no position of the user's moves."""
        if self._kinds_of(name, options.get("kind"), None) == ["stream"]:
            return self.new_group(spec_of(name, "stream", options.get("max_length")), options.get("group"))
        raise UsageError(
            f"{name!r} exists, and simulated consumers could take its jobs: leave --simulate out, or name a new queue"
        )


def _group_name(stream: str, given: str | None) -> str:
    return f"{stream}-{secrets.token_hex(3)}" if given is None else arguments.text("group", given)
