"""The interface between a worker and what it does with its messages: call a handler, or simulate one."""

from collections import deque
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Protocol

from ..brokers.clients import Delivery


class Outcome(IntEnum):
    PROCESSED = 0
    FAILED = 1  # and handed back to the broker for another attempt
    GIVEN_UP = 2  # failed for the last time
    DROPPED = 3  # acknowledged without being processed
    INTERRUPTED = 4  # its worker was stopped or killed while handling it


class Work:
    """Handles the messages of one worker."""

    problem = ""  # why the last attempt failed
    instant = False  # whether it processes every message in no time, without looking at it

    def __init__(self) -> None:
        self.slip = 0.0  # seconds by which it fell behind its set pace, and never made up
        self.late: deque[tuple[float, Sequence[Delivery]]] = deque()  # (when taken, batch), done after their timeout

    def on_idle(self) -> None:
        """Called when the worker has no message to handle."""

    def close(self) -> None:
        """Called when the worker stops."""

    def __call__(self, batch: Sequence[Delivery], keep_waiting: Callable[[], bool]) -> Outcome:
        """Handles a batch. It must call `keep_waiting` at least every half second, and give up if that is false."""
        raise NotImplementedError


class WorkPlan(Protocol):
    """Makes the Work of each worker in a pool, and holds what they share."""

    def work(self, seed: str) -> Work: ...
    def close(self) -> None: ...
