"""The figures of INFO, which cover the whole server and not one key."""

from collections import Counter
from dataclasses import dataclass

from .connection import Command, fields_of

INFO: Command = ("INFO", "server", "memory", "persistence", "stats", "commandstats")
EVICTION, EXPIRY, RESTART = "eviction", "an expiry", "a restart without an append-only file"
# Each call of these that succeeds is at least one change, and none is to a list or a sorted set.
OTHER_WRITES = ("incr", "incrby", "decr", "decrby", "hincrby", "hset", "hmset", "mset", "setex", "psetex", "append")


@dataclass(frozen=True)
class Activity:
    """What all clients of a server did between two readings."""

    calls: Counter[str]  # those that succeeded, by command, in scripts too
    changes: int | None  # one for each element that was pushed, popped or trimmed, and for some other writes
    expired: bool = False

    def count(self, *commands: str) -> int:
        return sum(self.calls[command] for command in commands)


class ServerStats:
    def __init__(self, info: bytes) -> None:
        self._fields = fields_of(info)
        self._calls = Counter(
            {
                name.removeprefix("cmdstat_"): _successful_calls(line)
                for name, line in self._fields.items()
                if name.startswith("cmdstat_")
            }
        )

    def activity_since(self, earlier: "ServerStats") -> Activity | None:
        """None if the server has restarted, has reset its statistics, or keeps none."""
        if self._differs(earlier, "run_id") or earlier._calls - self._calls or not self._calls:
            return None
        calls, changes = self._calls - earlier._calls, None
        field = "rdb_changes_since_last_save"
        if field in self._fields and not self._differs(earlier, "rdb_saves", "rdb_last_save_time"):
            changes = int(self._fields[field]) - int(earlier._fields[field])
            changes -= sum(calls[command] for command in OTHER_WRITES)
        return Activity(
            calls,
            changes if changes is not None and changes >= 0 else None,
            self._differs(earlier, "expired_keys"),
        )

    def loss_cause_since(self, earlier: "ServerStats") -> str | None:
        """How the server itself may have lost keys. A volatile-* policy spares keys that do not expire, so queues."""
        if self._differs(earlier, "run_id"):
            return None if self._fields.get("aof_enabled") == "1" else RESTART
        evicting = self._fields.get("maxmemory_policy", "").startswith("allkeys")
        return EVICTION if evicting and self._differs(earlier, "evicted_keys") else None

    def _differs(self, earlier: "ServerStats", *names: str) -> bool:
        return any(self._fields.get(name) != earlier._fields.get(name) for name in names)


def _successful_calls(line: str) -> int:
    figures = dict(part.partition("=")[::2] for part in line.split(","))
    return int(figures["calls"]) - int(figures.get("failed_calls", 0))
