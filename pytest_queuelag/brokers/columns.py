"""A batch of messages as columns, so that a publisher needs no object for each message."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from ..arrays import Integers
from .clients import Outgoing
from .message import Message, relabelled


@dataclass(slots=True)
class Columns(Sequence[Outgoing]):
    """The nth id has the message `messages[picks[n]]`, with `keys[n]` in place of that message's own key.

    One Message can so stand for many, and is encoded once. The columns of numbers are fastest when `packed`.
    """

    ids: Sequence[int]
    due_us: Sequence[int]
    picks: Sequence[int]
    keys: Sequence[bytes | None]
    messages: Sequence[Message]

    @classmethod
    def of(cls, batch: Sequence[Outgoing]) -> "Columns":
        if isinstance(batch, Columns):
            return batch
        ids, due_us, messages = zip(*batch, strict=True) if batch else ((), (), ())
        return cls(ids, due_us, range(len(ids)), [message.key for message in messages], messages)

    @property
    def body_bytes(self) -> int:
        sizes = [len(message.body) for message in self.messages]
        return sizes[0] * len(self) if len(sizes) == 1 else int(np.take(sizes, unpacked(self.picks)).sum())

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Outgoing]:
        return map(self._outgoing, self.ids, self.due_us, self.picks, self.keys)

    @overload
    def __getitem__(self, index: int) -> Outgoing: ...
    @overload
    def __getitem__(self, index: slice) -> list[Outgoing]: ...
    def __getitem__(self, index: int | slice) -> Outgoing | list[Outgoing]:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        return self._outgoing(self.ids[index], self.due_us[index], self.picks[index], self.keys[index])

    def _outgoing(self, id: int, due_us: int, pick: int, key: bytes | None) -> Outgoing:
        message = self.messages[pick]
        return Outgoing(id, due_us, message if key is message.key else relabelled(message, key, message.type))


def packed(numbers: Integers) -> "array[int]":
    """The numbers as a sequence of plain ints, which is extended, pickled and `unpacked` as one block of memory."""
    return array("q", numbers.astype(np.int64, copy=False).tobytes())


def unpacked(numbers: Sequence[int]) -> Integers:
    return np.array(numbers, dtype=np.int64)
