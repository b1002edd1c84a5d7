"""The phases that a load is made of."""

from dataclasses import dataclass
from itertools import pairwise

from .. import arguments
from ..arguments import Duration

MAX_RATE = 1_000_000
MAX_MESSAGES = 1_000_000_000


@dataclass(frozen=True, repr=False)
class Phase:
    """One part of a load: a rate that is linear between points in time, or `at_once` messages with no duration."""

    kind: str
    name: str | None
    times: tuple[float, ...]
    rates: tuple[float, ...]
    poisson: bool = False
    at_once: int = 0

    @property
    def duration(self) -> float:
        return self.times[-1]

    @property
    def messages(self) -> int:
        points = pairwise(zip(self.times, self.rates, strict=True))
        return self.at_once + round(sum((t1 - t0) * (r0 + r1) / 2 for (t0, r0), (t1, r1) in points))

    def __hash__(self) -> int:
        """Hashes without the points, for speed: a phase is a cache key for every batch, and a replay has many."""
        return hash((self.kind, self.name, len(self.times), self.duration))

    def __repr__(self) -> str:
        return f"<phase {self.name or self.kind}: {self.messages:,} messages in {self.duration:g} s>"


def steady(rate: float, duration: Duration, name: str | None = None, *, arrivals: str = "even") -> Phase:
    """`rate` messages a second. `arrivals` is "even" or "poisson"."""
    rate = _rate("rate", rate)
    return _linear("steady", name, rate, rate, duration, arrivals)


def ramp(start: float, end: float, duration: Duration, name: str | None = None, *, arrivals: str = "even") -> Phase:
    """A rate that goes in a straight line from `start` to `end` messages a second."""
    return _linear("ramp", name, _rate("start", start), _rate("end", end), duration, arrivals)


def idle(duration: Duration, name: str | None = None) -> Phase:
    """No messages."""
    return _linear("idle", name, 0, 0, duration, "even")


def preload(count: int, name: str | None = None) -> Phase:
    """`count` messages at once. At the head of a load, they are in the queue before the clock starts."""
    count = arguments.whole("count", count, low=1, high=MAX_MESSAGES)
    return Phase("preload", checked_name(name), (0.0,), (0.0,), at_once=count)


def checked_name(name: str | None) -> str | None:
    return None if name is None else arguments.text("name", name)


def is_poisson(arrivals: str) -> bool:
    return arguments.choice("arrivals", arrivals, ("even", "poisson")) == "poisson"


def _rate(name: str, value: float) -> float:
    return arguments.number(name, value, high=MAX_RATE)


def _linear(kind: str, name: str | None, start: float, end: float, duration: Duration, arrivals: str) -> Phase:
    seconds = arguments.seconds("duration", duration)
    return Phase(kind, checked_name(name), (0.0, seconds), (start, end), is_poisson(arrivals))
