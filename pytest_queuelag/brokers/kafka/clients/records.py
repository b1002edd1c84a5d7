"""Encodes record batches, a column at a time. kafka-python's builder takes several times as long for each record."""

import time
from array import array
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ....arrays import Integers
from ...clients import DUE_HEADER, ID_HEADER, RUN_HEADER
from ...columns import Columns, packed, unpacked
from ...message import Message
from .key_hash import key_hashes
from .library import BATCH_CHECKSUM_FROM, BATCH_HEADER, BATCH_LENGTH_FROM, BATCH_MAGIC, CODECS

_UNCHANGED = b"\0\0"  # a record's attributes, and its timestamp less the batch's
_FEW = 32  # records, below which numpy's calls take longer than a loop
_LONGER_VARINT = 2 ** np.arange(6, 41, 7)  # the numbers from which a varint takes one more byte
_FOUR_DIGITS = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).view(np.uint32)[:, 0]


@lru_cache(maxsize=2**16)
def _varint(value: int) -> bytes:
    rest, encoded = (value << 1) ^ (value >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _varints(values: Integers) -> list[bytes]:
    if len(values) < _FEW or (high := int(values.max())) - (low := int(values.min())) >= len(values):
        return list(map(_varint, values.tolist()))
    return _chosen([_varint(value) for value in range(low, high + 1)], values - low)


def _varint_sizes(values: Integers) -> Integers:
    return _LONGER_VARINT.searchsorted(values, side="right") + 1


def _lengths(pieces: list[bytes]) -> Integers:
    return np.fromiter(map(len, pieces), np.int64, len(pieces))


def _chosen(pieces: list[bytes], indexes: Integers) -> list[bytes]:
    return pieces * len(indexes) if len(pieces) == 1 else [pieces[index] for index in indexes.tolist()]


def _sized(value: object) -> bytes:
    if value is None:
        return _varint(-1)
    data = value if isinstance(value, bytes) else str(value).encode()
    return _varint(len(data)) + data


_NO_KEY = _sized(None)
_DUE_KEY = _sized(DUE_HEADER)
_header_name = lru_cache(maxsize=1024, typed=True)(_sized)


def _tails(numbers: Integers) -> tuple[list[bytes], Integers]:
    """Each record's end and its size, from a row of ids and one of due times. Both numbers are written as text."""
    if numbers.shape[1] < _FEW:
        pieces = [
            b"".join((_sized(id), _DUE_KEY, _sized(due_us))) for id, due_us in zip(*numbers.tolist(), strict=True)
        ]
        return pieces, _lengths(pieces)
    fewest, most = ([len(str(each)) for each in ends.tolist()] for ends in (numbers.min(1), numbers.max(1)))
    count = numbers.shape[1]
    if fewest != most:  # a number gains a digit somewhere, which is rare
        row = int(fewest[0] == most[0])
        short, tails, sizes = numbers[row] < 10 ** fewest[row], np.empty(count, object), np.empty(count, np.int64)
        for part in (short, ~short):
            tails[part], sizes[part] = _tails(numbers[:, part])
        return tails.tolist(), sizes
    id_width, due_width = most
    fours = np.empty((2, count, (max(most) + 3) // 4), np.uint32)
    for column in reversed(range(fours.shape[2])):
        higher = numbers // 10_000
        fours[:, :, column], numbers = _FOUR_DIGITS[numbers - higher * 10_000], higher
    ids, due_us = fours.view(np.uint8)
    blank = _sized(bytes(id_width)) + _DUE_KEY + _sized(bytes(due_width))
    text = np.ndarray((count, len(blank)), np.uint8, bytearray(blank) * count)
    text[:, 1 : 1 + id_width], text[:, -due_width:] = ids[:, -id_width:], due_us[:, -due_width:]
    return text.view(f"V{len(blank)}")[:, 0].tolist(), np.full(count, len(blank))


class Records(NamedTuple):
    """A partition's records as columns, each encoded from its key on. What precedes that depends on its place."""

    ids: "array[int]"
    sizes: "array[int]"  # of the three pieces together
    keys: list[bytes]
    middles: list[bytes]  # the value, and the headers up to the id
    tails: list[bytes]

    @classmethod
    def none(cls) -> "Records":
        return cls(array("q"), array("q"), [], [], [])

    def insert(self, place: int, others: "Records") -> None:
        for column, more in zip(self._columns, others._columns, strict=True):
            column[place:place] = more

    def take(self, count: int) -> "Records":
        """Removes the first records, and returns them."""
        taken = Records(*[column[:count] for column in self._columns])
        for column in self._columns:
            del column[:count]
        return taken

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self


class Encoder:
    def __init__(self, run: str, compression: str = "none") -> None:
        self._codec, self._compress = CODECS[compression]
        self._our_headers = _sized(RUN_HEADER) + _sized(run) + _sized(ID_HEADER)
        self._places: list[bytes] = []  # for each place in a batch, what lies between a record's length and its key
        self._place_sizes = unpacked([])

    def records(self, batch: Columns, partitions: int) -> dict[int, Records]:
        """Encodes the messages, and divides them among the partitions: by key, or in turn if they have none."""
        if not batch:
            return {}
        numbers, keys = np.array([batch.ids, batch.due_us, batch.picks], np.int64), batch.keys
        if keys.count(None) == len(keys):
            spread, fields, key_of = numbers[0], [_NO_KEY], np.zeros(len(keys), np.int64)
        else:
            present = [key or b"" for key in keys]
            hashes = key_hashes(present, _lengths(present))
            fields = [_NO_KEY if key is None else _varint(len(key)) + key for key in keys]
            spread, key_of = np.where([key is None for key in keys], numbers[0], hashes), np.arange(len(keys))
        chosen = (spread % partitions).astype(np.min_scalar_type(partitions))
        order = chosen.argsort(kind="stable")
        numbers, key_of = numbers.take(order, axis=1), key_of[order]
        ids, picks = numbers[0], numbers[2]
        middles = [self._middle(message) for message in batch.messages]
        tails, sizes = _tails(numbers[:2])
        sizes += _lengths(fields)[key_of] + _lengths(middles)[picks]
        columns: list[Any] = [packed(ids), packed(sizes), _chosen(fields, key_of), _chosen(middles, picks), tails]
        bounds = pairwise([0, *np.bincount(chosen).cumsum().tolist()])
        return {
            partition: Records(*[column[start:end] for column in columns])
            for partition, (start, end) in enumerate(bounds)
            if start < end
        }

    def encode(
        self, waiting: Records, limit: int, producer: int, epoch: int, sequence: int
    ) -> tuple[Records, bytearray]:
        """Takes as many records as fit in `limit` bytes before compression, and at least one."""
        if (count := len(waiting.ids)) > len(self._places):
            self._places += [_UNCHANGED + _varint(place) for place in range(len(self._places), 2 * count)]
            self._place_sizes = _lengths(self._places)
        lengths = unpacked(waiting.sizes) + self._place_sizes[:count]
        filled = (lengths + _varint_sizes(lengths)).cumsum()
        count = max(1, int(filled.searchsorted(limit - BATCH_HEADER.size, side="right")))
        taken, pieces = waiting.take(count), [bytes(BATCH_HEADER.size)] * (1 + 5 * count)
        pieces[1::5], pieces[2::5] = _varints(lengths[:count]), self._places[:count]
        pieces[3::5], pieces[4::5], pieces[5::5] = taken.keys, taken.middles, taken.tails
        batch, now = bytearray().join(pieces), int(time.time() * 1000)
        if self._codec:
            batch[BATCH_HEADER.size :] = self._compress(bytes(memoryview(batch)[BATCH_HEADER.size :]))
        start = (0, len(batch) - BATCH_LENGTH_FROM, 0, BATCH_MAGIC)
        checked = (self._codec, count - 1, now, now, producer, epoch, sequence, count)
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
