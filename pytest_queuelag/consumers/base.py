"""What the harness needs from any kind of consumers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from .. import arguments
from ..brokers.queue import Queue
from ..recording.entries import ConsumerSetup
from .membership import Membership
from .pool import PoolReport

MAX_COUNT = 256


@dataclass(frozen=True)
class Assignment:
    queue: Queue
    run: str
    seed: int
    interval: float
    log_stem: Path  # log files are named after this
    on_report: Callable[[PoolReport], None]


class ConsumerHandle(Protocol):
    """Running consumers."""

    count: int
    membership: Membership | None

    @property
    def in_effect(self) -> bool:
        """Whether all orders so far have taken effect."""

    def attached(self, seen_by_broker: Callable[[], bool]) -> bool: ...

    def failure(self) -> str | None:
        """What has gone wrong with the harness's own part of them."""

    def exits(self) -> list[str]:
        """Reports on the user's programs that have ended unasked since the last call."""

    def unsaved_logs(self) -> dict[Path, str]:
        """The logs that are missing or cut short, each with the reason."""

    def log_tail(self) -> str: ...
    def release(self) -> None: ...
    def scale(self, count: int) -> None: ...
    def kill(self, count: int) -> None: ...
    def pause(self, count: int) -> None: ...
    def stop(self) -> None: ...


class Consumers(ABC):
    def __init__(self, count: int) -> None:
        self.count = checked_count(count)

    def with_count(self, count: int) -> Self:
        other = copy.copy(self)
        other.count = checked_count(count)
        return other

    def suited_to(self, queue: Queue) -> Self:
        return self

    @property
    @abstractmethod
    def setup(self) -> ConsumerSetup: ...

    @abstractmethod
    def start(self, assignment: Assignment) -> ConsumerHandle: ...


def checked_count(count: int) -> int:
    return arguments.whole("count", count, high=MAX_COUNT)
