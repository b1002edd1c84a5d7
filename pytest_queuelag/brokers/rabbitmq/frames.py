"""Encodes publishes a batch at a time. Through pika's channel, each would cost an encoding and a system call."""

import struct
from collections.abc import Sequence
from typing import Any

import pika.frame
import pika.spec

from ..clients import DUE_HEADER, ID_HEADER, KEY_HEADER, RUN_HEADER, Outgoing
from ..message import Message

_FRAME_OVERHEAD = 8
_LONG = struct.Struct(">q").pack
# Large enough to be encoded in 8 bytes, so that any real value fits in their place.
_ID_MARK, _DUE_MARK = 0x7A5C_E1F0_93B4_D601, 0x7A5C_E1F0_93B4_D602


class Encoder:
    def __init__(self, channel: int, frame_max: int, exchange: str, routing_key: str, run: str) -> None:
        self._exchange = exchange
        self._routing_key = routing_key
        self._channel = channel
        self._body_max = frame_max - _FRAME_OVERHEAD
        self._run = run
        self._message: Message | None = None
        self._template = (b"", b"", b"")

    def encode(self, batch: Sequence[Outgoing]) -> bytes:
        pieces: list[bytes] = []
        for id, due_us, message in batch:
            if message is not self._message:
                self._message, self._template = message, self._frames(message)
            head, middle, tail = self._template
            pieces += (head, _LONG(id), middle, _LONG(due_us), tail)
        return b"".join(pieces)

    def _frames(self, message: Message) -> tuple[bytes, bytes, bytes]:
        """A message's frames, cut where its id and its due time go."""
        headers: dict[str, Any] = {**message.all_headers, RUN_HEADER: self._run}
        if message.key is not None:
            headers[KEY_HEADER] = message.key
        headers |= {ID_HEADER: _ID_MARK, DUE_HEADER: _DUE_MARK}
        properties = pika.spec.BasicProperties(
            delivery_mode=2, priority=message.priority, headers=headers, **message.properties
        )
        header = pika.frame.Header(self._channel, len(message.body), properties).marshal()
        head, _, rest = header.rpartition(_LONG(_ID_MARK))
        middle, _, tail = rest.partition(_LONG(_DUE_MARK))
        body = [
            pika.frame.Body(self._channel, message.body[start : start + self._body_max]).marshal()
            for start in range(0, len(message.body), self._body_max)
        ]
        # The default exchange routes by queue name, so there a message's own routing key would send it elsewhere.
        key = self._routing_key if message.routing_key is None or not self._exchange else message.routing_key
        # Without `mandatory`, the broker confirms a message that no queue took.
        publish = pika.spec.Basic.Publish(exchange=self._exchange, routing_key=key, mandatory=True)
        return pika.frame.Method(self._channel, publish).marshal() + head, middle, b"".join([tail, *body])
