"""Encodes record batches. kafka-python's builder works out every field of every record anew, at five times the cost."""

import time
from collections import deque
from functools import lru_cache

from crc32c import crc32c

from ..clients import DUE_HEADER, ID_HEADER, RUN_HEADER, Outgoing
from ..message import Message
from .library import BATCH_CHECKSUM_FROM, BATCH_HEADER, BATCH_LENGTH_FROM, BATCH_MAGIC, CODECS

_UNCHANGED = b"\0\0"  # a record's attributes, and its timestamp less the batch's


@lru_cache(maxsize=2**16)
def _varint(value: int) -> bytes:
    rest, encoded = (value << 1) ^ (value >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _sized(value: object) -> bytes:
    if value is None:
        return _varint(-1)
    data = value if isinstance(value, bytes) else str(value).encode()
    return _varint(len(data)) + data


_DUE_KEY = _sized(DUE_HEADER)


class Encoder:
    def __init__(self, run: str, compression: str = "none") -> None:
        self._codec, self._compress = CODECS[compression]
        self._our_headers = _sized(RUN_HEADER) + _sized(run) + _sized(ID_HEADER)

    def encode(
        self, waiting: deque[Outgoing], limit: int, producer: int, epoch: int, sequence: int
    ) -> tuple[list[Outgoing], bytes]:
        """Take as many messages as fit in `limit` bytes before compression, and at least one."""
        taken: list[Outgoing] = []
        pieces: list[bytes] = []
        size, last, head = BATCH_HEADER.size, None, b""
        for number, outgoing in enumerate(waiting):
            id, due_us, message = outgoing
            if message is not last:
                last, head = message, self._head(message)
            offset, id_text, due_text = _varint(number), b"%d" % id, b"%d" % due_us
            tail = b"%c%b%b%c%b" % (2 * len(id_text), id_text, _DUE_KEY, 2 * len(due_text), due_text)
            length = 2 + len(offset) + len(head) + len(tail)
            size += length + len(prefix := _varint(length))
            if size > limit and taken:
                break
            taken.append(outgoing)
            pieces += (prefix, _UNCHANGED, offset, head, tail)
        for _ in taken:
            waiting.popleft()
        records, now = self._compress(b"".join(pieces)), int(time.time() * 1000)

        def header(checksum: int) -> bytes:
            length = BATCH_HEADER.size + len(records) - BATCH_LENGTH_FROM
            fields = (self._codec, len(taken) - 1, now, now, producer, epoch, sequence, len(taken))
            return bytes(BATCH_HEADER.pack(0, length, 0, BATCH_MAGIC, checksum, *fields))

        return taken, header(crc32c(records, crc32c(header(0)[BATCH_CHECKSUM_FROM:]))) + records

    def _head(self, message: Message) -> bytes:
        """A record from its key up to where its id goes."""
        theirs = message.all_headers
        fields = [_sized(message.key), _sized(message.body), _varint(len(theirs) + 3)]
        return b"".join([*fields, *(_sized(name) + _sized(value) for name, value in theirs.items()), self._our_headers])
