"""Reads the server's memory. It has an alarm while `maxmemory` makes it refuse writes or evict keys."""

from ...errors import BrokerError
from ...recording.entries import Alarm, Health, NodeUsage
from ..clients import HealthProbe
from .connection import Connection, fields_of


class RedisHealthProbe(HealthProbe):
    def __init__(self, url: str, node: str) -> None:
        self._conn = Connection(url, 1.0)
        self._node = node
        self._strain: tuple[str, tuple[str | None, ...]] | None = None

    def read(self) -> Health:
        try:
            server = fields_of(self._conn.call("INFO", "server", "memory", "stats", "errorstats"))
        except BrokerError:
            return Health()
        used = int(server["used_memory"]) - int(server.get("mem_not_counted_for_evict", 0))
        limit = int(server.get("maxmemory", 0))
        # Memory hovers about the limit, and may be just below it at a reading.
        earlier, self._strain = self._strain, (server["run_id"], (server["evicted_keys"], server.get("errorstat_OOM")))
        strained = earlier is not None and earlier[0] == self._strain[0] and earlier != self._strain
        alarms = (Alarm(node=self._node, resource="memory"),) if strained or 0 < limit < used else ()
        return Health(alarms=alarms, nodes=(NodeUsage(node=self._node, memory=used, memory_limit=limit or None),))

    def close(self) -> None:
        self._conn.close()
