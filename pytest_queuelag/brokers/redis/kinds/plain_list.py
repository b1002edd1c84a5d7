"""A list, filled at the left and taken from the right."""

from ....recording.entries import DEAD_LETTERS, DISK_ALARMS
from ...clients import Backlog, Outgoing
from ...traits import Traits
from ..connection import Command, Connection
from ..list_audit import POPS
from ..list_receiver import ListReceiver, wrapped
from .base import ListKind


class PlainList(ListKind):
    traits = Traits(
        "its length", (DISK_ALARMS, DEAD_LETTERS), counts_consumers=False, shows_taken=False, loses_taken=True
    )
    taken_by = POPS
    batches = True
    also_consuming = ("lrange", "ltrim", "exec")
    READY = "return redis.call('LLEN', KEYS[1])"
    PUSH = "redis.call('LPUSH', KEYS[1], job[1])"

    @property
    def keys(self) -> list[str]:
        return [self.spec.name]

    def encode(self, outgoing: Outgoing, run: str) -> Command:
        """An element has no headers, and only the harness's own consumers would know to unwrap them."""
        return [wrapped(outgoing, run) if self.spec.for_workers else outgoing.message.body]

    def exists(self, conn: Connection) -> bool:
        return bool(conn.call("TYPE", self.spec.name) == b"list")

    def read(self, conn: Connection, exact: bool) -> Backlog:
        length = conn.call("LLEN", self.spec.name)
        return Backlog(total=length, ready=length)

    def purge(self, conn: Connection) -> None:
        conn.call("UNLINK", self.spec.name)

    def receiver(self, url: str, prefetch: int) -> ListReceiver:
        return ListReceiver(url, self.spec.name)
