"""What the collector's process is given, and what it reports. Times are on the monotonic clock."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..runtime.nodes.base import Interface

Calls = dict[str, list[float]]  # by name: how many, their seconds and their errors


def add_call(calls: Calls, name: str, count: float, seconds: float, errors: float) -> None:
    before = calls.get(name, (0, 0.0, 0))
    calls[name] = [before[0] + count, before[1] + seconds, before[2] + errors]


@dataclass(frozen=True)
class CollectorJob:
    run: str
    interfaces: tuple[Interface, ...]  # one port is opened on each
    # By name, the indexes of the queues that have no consumers of their own. Another queue's program may read them.
    unserved: dict[str, int] = field(default_factory=dict)


class Sender(NamedTuple):
    queue: int  # its index in the run
    consumer: int  # from 1, or 0 if unknown


class Attempt(NamedTuple):
    """A span that handles messages of the load."""

    sender: Sender
    layer: str  # the instrumentation that made it. Several may each have a span for one message
    ids: tuple[int, ...]
    start: float
    end: float
    failed: bool
    calls: Calls
    errors: list[str]


class FurtherCalls(NamedTuple):
    """Calls that were exported after the span of their handler."""

    sender: Sender
    layer: str
    end: float
    late: bool  # whether they also ended after it
    calls: Calls
    errors: list[str]


@dataclass
class SpanReport:
    """What one export has added."""

    sender: Sender
    spans: int = 0
    attempts: list[Attempt] = field(default_factory=list)
    further: list[FurtherCalls] = field(default_factory=list)
    problem: str = ""  # why it could not be read
