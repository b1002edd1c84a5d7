"""A batch of messages as columns, so that a publisher needs no object for each message."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from .clients import Outgoing
from .message import Message, relabelled


@dataclass(slots=True)
class Columns(Sequence[Outgoing]):
    """`keys` take the place of the messages' own keys, so that one Message can stand for many that differ by key."""

    ids: Sequence[int]
    due_us: Sequence[int]
    messages: Sequence[Message]
    keys: Sequence[bytes | None]

    @classmethod
    def of(cls, batch: Sequence[Outgoing]) -> "Columns":
        if isinstance(batch, Columns):
            return batch
        ids, due_us, messages = zip(*batch, strict=True) if batch else ((), (), ())
        return cls(ids, due_us, messages, [message.key for message in messages])

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Outgoing]:
        return map(_outgoing, self.ids, self.due_us, self.messages, self.keys)

    @overload
    def __getitem__(self, index: int) -> Outgoing: ...
    @overload
    def __getitem__(self, index: slice) -> list[Outgoing]: ...
    def __getitem__(self, index: int | slice) -> Outgoing | list[Outgoing]:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        return _outgoing(self.ids[index], self.due_us[index], self.messages[index], self.keys[index])


def _outgoing(id: int, due_us: int, message: Message, key: bytes | None) -> Outgoing:
    return Outgoing(id, due_us, message if key is message.key else relabelled(message, key, message.type))
