"""AMQP frames: splits a byte stream into them, and encodes publishes a batch at a time."""

import struct
from collections.abc import Sequence
from typing import Any

import pika.frame
import pika.spec

from ..clients import DUE_HEADER, ID_HEADER, KEY_HEADER, RUN_HEADER, Outgoing
from ..message import Message

_FRAME_OVERHEAD = 8
_FRAME_START = struct.Struct(">BHI")
_FRAME_TYPES = (pika.spec.FRAME_METHOD, pika.spec.FRAME_HEADER, pika.spec.FRAME_BODY, pika.spec.FRAME_HEARTBEAT)
_LONG = struct.Struct(">q").pack
# Large enough to be encoded in 8 bytes, so that any real value fits in their place.
_ID_MARK, _DUE_MARK = 0x7A5C_E1F0_93B4_D601, 0x7A5C_E1F0_93B4_D602


class FrameSplitter:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The type, channel and payload of each frame that `data` completes."""
        data, start, frames = self._rest + data, 0, []
        while len(data) - start >= _FRAME_START.size:
            type, channel, size = _FRAME_START.unpack_from(data, start)
            if type not in _FRAME_TYPES:
                raise ValueError("the peer does not speak AMQP 0-9-1")
            if (end := start + size + _FRAME_OVERHEAD) > len(data):
                break
            frames.append((type, channel, data[start + _FRAME_START.size : end - 1]))
            start = end
        self._rest = data[start:]
        return frames


def decode_method(payload: bytes) -> Any:
    return pika.spec.methods[int.from_bytes(payload[:4])]().decode(payload, 4)


def decode_header(payload: bytes) -> tuple[int, Any]:
    """The size of a message's body, and its properties."""
    return int.from_bytes(payload[4:12]), pika.spec.BasicProperties().decode(payload[12:])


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
