"""Pops one element at a time, as a BRPOP loop does. What it holds when it is killed is lost."""

import time
from collections import deque
from contextlib import suppress

import msgspec

from ...errors import BrokerError
from ..clients import Delivery, Outgoing, Receiver
from .connection import Connection

MARK = b"\x00queuelag\x00"
# An element that is popped for a connection which has given up is gone, so a silent server gets a long time.
PATIENCE = 120.0
BACKOFF = 0.1
_HAND_BACK = "#!lua flags=allow-oom\nreturn redis.call(ARGV[1], KEYS[1], ARGV[2])"
_Envelope = tuple[bytes, bytes | None, dict[str, object], int | None]


def wrapped(outgoing: Outgoing, run: str) -> bytes:
    message = outgoing.message
    return MARK + msgspec.msgpack.encode((message.body, message.key, outgoing.headers(run), message.priority))


class ListReceiver(Receiver):
    def __init__(self, url: str, name: str) -> None:
        self.attached = False
        self._conn = Connection(url, PATIENCE)
        self._conn.introduce()
        self._name = name
        self._held: deque[bytes] = deque()

    def take(self, timeout: float) -> Delivery | None:
        try:
            if timeout > 0.001:  # to the server, 0 is for ever
                _, element = self._conn.call("BRPOP", self._name, round(timeout, 3)) or (None, None)
            else:
                element = self._conn.call("RPOP", self._name)
        except BrokerError:
            self.attached = False
            time.sleep(min(timeout, BACKOFF))
            return None
        if element is None:
            return None
        self._held.append(element)
        if not element.startswith(MARK):
            return Delivery(element, None, {}, receipt=element)
        body, key, headers, priority = msgspec.msgpack.decode(element[len(MARK) :], type=_Envelope)
        return Delivery(body, key, headers, None, priority, element)

    def idle(self, timeout: float) -> None:
        if not self.attached:
            with suppress(BrokerError):
                self.attached = bool(self._conn.call("PING"))
        time.sleep(timeout)

    def ack(self, delivery: Delivery) -> None:
        self._held.remove(delivery.receipt)

    def retry(self, delivery: Delivery) -> None:
        with suppress(BrokerError):  # then it is still held, and goes back at the end
            self._conn.call("EVAL", _HAND_BACK, 1, self._name, "LPUSH", delivery.receipt)
            self.ack(delivery)

    def close(self) -> None:
        with suppress(BrokerError):
            self._conn.all([("EVAL", _HAND_BACK, 1, self._name, "RPUSH", held) for held in reversed(self._held)])
        self._conn.close()

    def abandon(self) -> None:
        self._conn.close()
