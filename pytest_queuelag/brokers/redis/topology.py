"""Makes and finds queues of every kind in Redis."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from ... import arguments
from ...errors import UsageError
from ..node import BaseCluster
from ..queue import Queue
from ..topology import Topology, name_taken, nothing_to_attach
from .connection import Connection
from .kinds import Spec, Stream, kind_classes, kind_of
from .options import OPTIONS, spec_of
from .queue import RedisQueue, group_name, new_group, new_queue

QUIET = 1.0  # for which an existing server's empty list is watched, before it is taken to be nobody's


class RedisTopology(Topology):
    def __init__(self, cluster: BaseCluster) -> None:
        self._cluster = cluster
        self._made: dict[str, RedisQueue] = {}  # by this test. An empty one may have no key

    def options_of(self, hook: object) -> Sequence[str]:
        return OPTIONS

    def create(self, name: str, *, kind: str = "stream", **options: Any) -> RedisQueue:
        spec = spec_of(name, kind, **options)
        spec = replace(spec, group=group_name(name, options.get("group")) if kind == "stream" else "", owned=True)
        if name in self._made or self._in_use(spec):
            raise name_taken(name)
        self._cluster.cleanup.callback(self._made.pop, name, None)
        self._made[name] = new_queue(self._cluster, spec)
        return self._made[name]

    def _in_use(self, spec: Spec) -> bool:
        """Whether the name is in use. On our own server, keys of a worker that the test started early do not count."""
        kind = kind_of(spec)
        with closing(Connection(self._cluster.url)) as conn:
            if conn.call("EXISTS", *kind.keys):
                return True
            if not self._cluster.shape.foreign:
                return False
            conn.call("WATCH", *kind.keys)
            time.sleep(QUIET)
            written = conn.all([("MULTI",), ("EXEC",)])[1] is None
            return written or bool(kind.own_keys(conn) or self._kinds_of(spec.name, None, spec.prefix))

    def attach(self, name: str, *, kind: str | None = None, **options: Any) -> RedisQueue:
        found = self._kinds_of(name, kind, options.get("prefix"))
        if not found and kind != "list":
            hint = "" if kind else ". Redis keeps no empty list: for one of those, give kind='list'."
            raise nothing_to_attach(name, f"{kind or 'Redis'} queue", hint)
        if len(found) > 1:
            raise UsageError(f"{name!r} is a queue of {' and of '.join(found)}: say which with kind=")
        spec = spec_of(name, kind or found[0], **options)
        if spec.kind == "stream":
            spec = replace(spec, group=self._group_of(spec))
        queue = RedisQueue(self._cluster, spec, ours=False)
        queue.maybe_missing = not found
        return queue

    def _kinds_of(self, name: str, kind: str | None, prefix: str | None) -> list[str]:
        asked = list(kind_classes()) if kind is None else [arguments.choice("kind", kind, kind_classes())]
        if name in self._made and self._made[name].kind in asked:
            return [self._made[name].kind]
        with closing(Connection(self._cluster.url)) as conn:
            found = [each for each in asked if kind_of(Spec(name, each, prefix=prefix)).exists(conn)]
        lookalikes = {other for each in found for other in kind_classes()[each].looks_like}
        return [each for each in found if each not in lookalikes]

    def _group_of(self, spec: Spec) -> str:
        with closing(Connection(self._cluster.url)) as conn:
            groups = Stream(spec).groups(conn)
        if spec.group in groups or (not spec.group and len(groups) == 1):
            return spec.group or groups[0]
        wanted = f"no group {spec.group!r}" if spec.group else "no single group, so give group= or --group"
        raise UsageError(f"the stream {spec.name!r} has {wanted}. Its groups: {', '.join(groups) or 'none'}")

    def exists(self, name: str) -> bool:
        return bool(self._kinds_of(name, None, None))

    def borrow(self, name: str, **options: Any) -> Queue:
        """Only a stream can be borrowed. It gets a new group, so that no position of the user's moves."""
        if self._kinds_of(name, options.get("kind"), None) == ["stream"]:
            return new_group(self._cluster, spec_of(name, "stream", options.get("max_length")), options.get("group"))
        return super().borrow(name)
