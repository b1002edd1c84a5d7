"""Spoils the bodies of some of a load's messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..brokers.message import Message
from .messages import Messages, Source, source_of

BINARY = bytes(range(255, -1, -1))  # every byte value, and valid neither as UTF-8 nor as JSON


def malformed(messages: Messages | None, numbers: Sequence[int]) -> Source:
    """These messages, in which those with the given numbers have in turn an empty, a truncated and a binary body."""
    return _Malformed(source_of(messages), {number: place % 3 for place, number in enumerate(numbers)})


@dataclass(frozen=True)
class _Malformed:
    source: Source
    kinds: dict[int, int]

    def __call__(self, id: int) -> Message:
        message = self.source(id)
        if id not in self.kinds:
            return message
        return replace(message, body=(b"", message.body[: len(message.body) // 2], BINARY)[self.kinds[id]])
