"""A user's own locustfile as the load."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import arguments
from ..arguments import Duration
from ..arrays import Integers
from ..recording.entries import PhaseSpan
from .schedule import MAX_DURATION, Times

MAX_USERS = 10_000
STOP_TIMEOUT = 3  # for tasks that are under way when the time is up


@dataclass(frozen=True)
class Locustfile:
    path: Path
    users: int
    duration: float
    spawn_rate: float
    host: str | None
    enqueues: tuple[str, ...]


def locustfile(
    path: str | os.PathLike[str],
    users: int,
    duration: Duration,
    *,
    spawn_rate: float | None = None,
    host: str | None = None,
    enqueues: str | Sequence[str] | None = None,
) -> Locustfile:
    """Run `users` of the file's users, with their own wait times.

    `enqueues` is the name in locust's statistics of the request that puts one message in the queue, or a list of
    such names.
    """
    if not Path(path).is_file():
        raise arguments.refuse("path", path, "a locustfile that exists")
    users = arguments.whole("users", users, low=1, high=MAX_USERS)
    names = () if enqueues is None else enqueues if isinstance(enqueues, list | tuple) and enqueues else [enqueues]
    return Locustfile(
        Path(path).absolute(),
        users,
        arguments.number("duration", arguments.seconds("duration", duration), high=MAX_DURATION),
        users if spawn_rate is None else arguments.number("spawn_rate", spawn_rate, low=0.01),
        None if host is None else arguments.text("host", host),
        tuple(arguments.text("enqueues", name) for name in names),
    )


class LearnedSchedule:
    """The schedule of a locustfile, built as its requests are reported. Each counts as due when it was sent."""

    preloaded = 0

    def __init__(self, duration: float, seed: int) -> None:
        self.duration = duration
        self.seed = arguments.whole("seed", seed)
        self.total = 0
        self._times = np.zeros(1024)

    @property
    def spans(self) -> tuple[PhaseSpan, ...]:
        return (PhaseSpan(name="locustfile", start=0, end=self.duration, messages=self.total),)

    def learn(self, times: list[float]) -> None:
        needed = self.total + len(times)
        if needed > len(self._times):
            self._times = np.resize(self._times, 2 * needed)
        self._times[self.total : needed] = np.clip(times, 0, self.duration)
        self.total = needed

    def cut(self, time: float) -> None:
        self.duration = min(self.duration, time)

    def phase_of(self, ids: Integers) -> Integers:
        return np.zeros_like(ids)

    def due(self, ids: Integers) -> Times:
        return self._times[ids]

    def due_by(self, time: float) -> int:
        return self.total
