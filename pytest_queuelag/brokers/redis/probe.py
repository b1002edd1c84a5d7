"""Reads a queue's backlog, with what Redis would otherwise hide: a name that nobody uses, and keys that went."""

import time
from dataclasses import replace

from ...errors import BrokerError
from ..clients import Backlog
from .kinds import Kind
from .link import Link, fields_of

TIMEOUT = 1.0
EVICTION = "eviction"


class RedisProbe:
    """With `doubted`, an empty queue is unknown until something has been written to it."""

    def __init__(self, url: str, kind: Kind, *, doubted: bool) -> None:
        self._link = Link(url, TIMEOUT)
        self._kind = kind
        self._doubted = doubted
        self._written = False
        self._previous: tuple[Backlog, dict[str, str]] | None = None  # with the server's figures just before it

    def read(self, *, exact: bool = False) -> Backlog:
        try:
            backlog = self._read(exact)
        except BrokerError as error:
            return Backlog(error=str(error))
        if self._doubted and not self._written:
            return Backlog(error=f"{self._kind.spec.name!r} is empty or misspelt: nothing has been seen to reach it")
        return backlog

    def read_exact(self) -> Backlog:
        for _ in range(3):
            if (reading := self.read(exact=True)).total is not None:
                break
            time.sleep(0.1)
        return reading

    def close(self) -> None:
        self._link.close()

    def _read(self, exact: bool) -> Backlog:
        # The server's figures on both sides, so that they cover all that happened between two readings.
        earlier = self._server()
        backlog = self._kind.read(self._link, exact)
        later = self._server()
        self._written = self._written or bool(backlog.total) or self._was_touched()
        peril, vanished = backlog.peril, 0
        if self._previous:
            before, then = self._previous
            peril = _cause_of_loss(then, later) or peril
            if peril == EVICTION:
                vanished = self._kind.evicted(self._link, before, backlog, self._takes(later) - self._takes(then))
        self._previous = (backlog, earlier)
        return replace(backlog, written=self._written, peril=peril, vanished=vanished)

    def _server(self) -> dict[str, str]:
        return fields_of(self._link.call("INFO", "server", "memory", "persistence", "stats", "commandstats"))

    def _was_touched(self) -> bool:
        """A job can come and go between two readings. An empty transaction fails if a watched key has changed."""
        commands = [("MULTI",), ("EXEC",), ("WATCH", *self._kind.keys)]
        return self._link.all(commands, refusals=True)[1] is None

    def _takes(self, server: dict[str, str]) -> int:
        lines = (server.get(f"cmdstat_{command}", "calls=0") for command in self._kind.taken_by)
        return sum(int(line.partition(",")[0].removeprefix("calls=")) for line in lines)


def _cause_of_loss(before: dict[str, str], now: dict[str, str]) -> str | None:
    """The policies that begin with volatile spare keys that do not expire, and so queues."""
    if before["run_id"] != now["run_id"]:
        return None if now.get("aof_enabled") == "1" else "a restart without an append-only file"
    evicting = now.get("maxmemory_policy", "").startswith("allkeys")
    return EVICTION if evicting and now["evicted_keys"] != before["evicted_keys"] else None
