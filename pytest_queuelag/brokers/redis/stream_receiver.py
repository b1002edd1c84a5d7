"""A member of a stream's consumer group, which also takes over what a vanished member has left pending."""

import secrets
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from ...errors import BrokerError
from ..clients import KEY_HEADER, Delivery, Receiver
from .connection import Command, Connection, Refused, pairs

BODY = "body"  # the field
LEASE_MS = 5000  # a pending entry that has not been renewed for this long has lost its consumer
UPKEEP_INTERVAL = 1.0
ACK_INTERVAL = 0.002  # entries that are finished quicker than this share one acknowledgement
TIMEOUT = 5.0
BACKOFF = 0.1
# An acknowledged entry stays in memory until it is trimmed. That is done well behind the group, where a sampler
# cannot take it for a loss.
TRIM_AFTER = 10  # upkeeps
_TRIM = """#!lua flags=allow-oom
local groups = redis.call('XINFO', 'GROUPS', KEYS[1])
if #groups ~= 1 then return end
local first = redis.call('XPENDING', KEYS[1], ARGV[1])[2]
for n = 1, #groups[1], 2 do
    if groups[1][n] == 'last-delivered-id' then first = first or groups[1][n + 1] end
end
redis.call('XTRIM', KEYS[1], 'MINID', '~', ARGV[2], 'LIMIT', 0)
return first"""


class StreamReceiver(Receiver):
    def __init__(self, url: str, name: str, group: str, prefetch: int, *, owned: bool) -> None:
        self.attached = False
        self._conn = Connection(url, TIMEOUT)
        self._conn.introduce()
        self._name, self._group, self._consumer = name, group, f"queuelag-{secrets.token_hex(4)}"
        self._prefetch = prefetch
        self._owned = owned
        self._inbox: deque[Delivery] = deque()
        self._again: list[Delivery] = []  # a stream has no way to hand an entry back
        self._held: set[bytes] = set()
        self._finished: list[bytes] = []
        self._passed = deque[bytes](maxlen=TRIM_AFTER)  # how far all was finished, at each upkeep
        self._acknowledged = self._renewed = self._claimed = 0.0

    def take(self, timeout: float) -> Delivery | None:
        if not self._inbox or time.monotonic() - self._acknowledged >= ACK_INTERVAL:
            self.keep_alive()
        if not self._inbox:
            self._fetch(0 if self._again else timeout)
            self._inbox.extend(self._again)
            self._again.clear()
        return self._inbox.popleft() if self._inbox else None

    def idle(self, timeout: float) -> None:
        if not self.attached:
            self._ask([("PING",)])
        self.keep_alive()
        time.sleep(timeout)

    def keep_alive(self) -> None:
        self._acknowledged = now = time.monotonic()
        commands: list[Command] = [("XACK", self._name, self._group, *self._finished)] if self._finished else []
        if upkeep := now - self._renewed >= UPKEEP_INTERVAL:
            self._renewed = now
            commands += self._claim_held()
        if commands and self._ask(commands) is not None:
            self._finished.clear()
        if upkeep and self._owned:
            oldest = self._passed[0] if len(self._passed) == TRIM_AFTER else b"0"
            replies = self._ask([("EVAL", _TRIM, 1, self._name, self._group, oldest)]) or []
            self._passed.extend(reply for reply in replies if isinstance(reply, bytes))

    def ack(self, delivery: Delivery) -> None:
        self._held.discard(delivery.receipt)
        self._finished.append(delivery.receipt)

    def retry(self, delivery: Delivery) -> None:
        self._again.append(delivery)

    def close(self) -> None:
        self.keep_alive()
        self._ask(self._claim_held("IDLE", LEASE_MS))  # for another member to take at once
        self._conn.close()

    def abandon(self) -> None:
        self._conn.close()

    def _claim_held(self, *options: str | int) -> list[Command]:
        command = ("XCLAIM", self._name, self._group, self._consumer, 0, *self._held, *options, "JUSTID")
        return [command] if self._held else []

    def _fetch(self, timeout: float) -> None:
        if time.monotonic() - self._claimed >= UPKEEP_INTERVAL:
            claim = ("XAUTOCLAIM", self._name, self._group, self._consumer, LEASE_MS, 0, "COUNT", self._prefetch)
            (reply,) = self._ask([claim]) or [None]
            if isinstance(reply, list) and reply[1]:
                self._accept(reply[1])
                return
            self._claimed = time.monotonic()
        block: Command = ("BLOCK", round(timeout * 1000)) if timeout > 0.001 else ()  # to the server, 0 is for ever
        read: Command = ("XREADGROUP", "GROUP", self._group, self._consumer, "COUNT", self._prefetch, *block)
        (reply,) = self._ask([(*read, "STREAMS", self._name, ">")]) or [Refused()]
        if isinstance(reply, Refused):
            if self._owned and str(reply).startswith("NOGROUP"):  # evicted
                self._ask([("XGROUP", "CREATE", self._name, self._group, 0, "MKSTREAM")])
            time.sleep(min(timeout, BACKOFF))
        elif reply:
            self._accept(reply[0][1])

    def _accept(self, entries: Sequence[Any]) -> None:
        for id, fields in entries:
            if id not in self._held:
                self._held.add(id)
                headers = pairs(fields)
                body, key = headers.pop(BODY, b""), headers.pop(KEY_HEADER, None)
                self._inbox.append(Delivery(body, key, headers, receipt=id))

    def _ask(self, commands: Sequence[Command]) -> list[Any] | None:
        try:
            replies = self._conn.all(commands, refusals=True)
        except BrokerError:
            replies = None
        self.attached = replies is not None
        return replies
