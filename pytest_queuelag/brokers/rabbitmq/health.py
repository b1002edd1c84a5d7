"""Reads alarms, flow control, memory and disk."""

import time
from collections.abc import Sequence

from ...errors import BrokerError
from ...recording.entries import Health, NodeUsage
from .address import NodeAddress
from .management import Management, short_name

STATISTICS_INTERVAL = 1.0  # all but the alarms come from the statistics database, which is no fresher


class RabbitHealthProbe:
    def __init__(self, addresses: Sequence[NodeAddress]) -> None:
        self._apis = [Management(address, timeout=1.0) for address in addresses]
        self._next_statistics = 0.0

    def read(self) -> Health:
        api, alarms = self._apis[0], None
        try:
            alarms = api.alarms()
            if time.monotonic() < self._next_statistics:
                return Health(alarms=alarms)
            self._next_statistics = time.monotonic() + STATISTICS_INTERVAL
            # A connection that has no statistics yet comes as an empty list.
            connections = [row for row in api.get("connections", columns="state") if row]
            nodes = api.get("nodes", columns="name,mem_used,mem_limit,disk_free,disk_free_limit")
        except BrokerError:
            self._apis.append(self._apis.pop(0))
            return Health(alarms=alarms)
        usage = (
            NodeUsage(
                node=short_name(node["name"]),
                memory=_bytes(node.get("mem_used")),
                memory_limit=_bytes(node.get("mem_limit")),
                disk_free=_bytes(node.get("disk_free")),
                disk_free_limit=_bytes(node.get("disk_free_limit")),
            )
            for node in nodes
            if node
        )
        return Health(alarms=alarms, flow=sum(c.get("state") == "flow" for c in connections), nodes=tuple(usage))

    def close(self) -> None:
        for api in self._apis:
            api.close()


def _bytes(value: object) -> int | None:
    """The broker gives words such as "disk_free_monitoring_disabled" where it has no number."""
    return value if isinstance(value, int) else None
