"""Encodes record batches. kafka-python's builder works out every field of every record anew, at five times the cost."""

import time
from collections.abc import Sequence
from functools import lru_cache

from crc32c import crc32c

from ..clients import DUE_HEADER, ID_HEADER, RUN_HEADER
from ..columns import Columns
from ..message import Message
from .library import BATCH_CHECKSUM_FROM, BATCH_HEADER, BATCH_LENGTH_FROM, BATCH_MAGIC, CODECS

_UNCHANGED = b"\0\0"  # a record's attributes, and its timestamp less the batch's

# A message's id, then its record in three parts: the key; the value and the headers before the id; and the rest.
Record = tuple[int, bytes, bytes, bytes]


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


_NO_KEY = _sized(None)
_DUE_KEY = _sized(DUE_HEADER)
_header_name = lru_cache(maxsize=1024, typed=True)(_sized)


def _tail_format(id: int, due_us: int) -> bytes:
    """The format of a record's end, for any id and due time with as many digits as these."""
    return _varint(len(str(id))) + b"%d" + _DUE_KEY + _varint(len(str(due_us))) + b"%d"


def _tails(ids: Sequence[int], due_us: Sequence[int]) -> list[bytes]:
    pairs, shortest = zip(ids, due_us, strict=True), _tail_format(min(ids), min(due_us))
    if shortest == _tail_format(max(ids), max(due_us)):
        return [shortest % pair for pair in pairs]
    return [_tail_format(*pair) % pair for pair in pairs]


class Encoder:
    def __init__(self, run: str, compression: str = "none") -> None:
        self._codec, self._compress = CODECS[compression]
        self._our_headers = _sized(RUN_HEADER) + _sized(run) + _sized(ID_HEADER)
        self._places: list[bytes] = []  # for each place in a batch, what lies between a record's length and its key

    def records(self, batch: Columns) -> list[Record]:
        """Encodes all of each message that does not depend on its place in a batch."""
        if not batch:
            return []
        keys = [_NO_KEY if key is None else _varint(len(key)) + key for key in batch.keys]
        last, middle = None, b""
        middles = [middle if each is last else (middle := self._middle(last := each)) for each in batch.messages]
        return list(zip(batch.ids, keys, middles, _tails(batch.ids, batch.due_us), strict=True))

    def encode(
        self, waiting: list[Record], limit: int, producer: int, epoch: int, sequence: int
    ) -> tuple[list[Record], bytearray]:
        """Take as many records as fit in `limit` bytes before compression, and at least one."""
        self._places += [_UNCHANGED + _varint(number) for number in range(len(self._places), len(waiting))]
        pieces = [bytes(BATCH_HEADER.size)]
        room, last_length, prefix, size = limit - BATCH_HEADER.size, 0, b"", 0
        for place, (_, key, middle, tail) in zip(self._places, waiting, strict=False):
            if (length := len(place) + len(key) + len(middle) + len(tail)) != last_length:
                last_length, prefix = length, _varint(length)
                size = length + len(prefix)
            if (room := room - size) < 0 and len(pieces) > 1:
                break
            pieces += (prefix, place, key, middle, tail)
        taken = waiting[: len(pieces) // 5]
        del waiting[: len(taken)]
        batch, now = bytearray().join(pieces), int(time.time() * 1000)
        if self._codec:
            batch[BATCH_HEADER.size :] = self._compress(bytes(memoryview(batch)[BATCH_HEADER.size :]))
        start = (0, len(batch) - BATCH_LENGTH_FROM, 0, BATCH_MAGIC)
        checked = (self._codec, len(taken) - 1, now, now, producer, epoch, sequence, len(taken))
        BATCH_HEADER.pack_into(batch, 0, *start, 0, *checked)
        BATCH_HEADER.pack_into(batch, 0, *start, crc32c(memoryview(batch)[BATCH_CHECKSUM_FROM:]), *checked)
        return taken, batch

    def _middle(self, message: Message) -> bytes:
        body, theirs = message.body, message.all_headers
        pieces = [_varint(len(body)), body, _varint(len(theirs) + 3)]
        for name, value in theirs.items():
            pieces += (_header_name(name), _sized(value))
        pieces.append(self._our_headers)
        return b"".join(pieces)
