"""The time that threads and tasks spent in each stack, and the part of it that lies in a window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .....recording.entries import Stacks, StackTime
from .....recording.entries.stacks import TASKS
from ....windows import Window
from .stack import Stack

Group = tuple[bool, str, str]  # whether they are tasks, and the file and the name of their outermost function


class Stay(NamedTuple):
    """One row of a Stacks entry, with that entry and its stack."""

    entry: Stacks
    time: StackTime
    stack: Stack

    @property
    def group(self) -> Group:
        return self.time.thread == TASKS, self.stack.own[0].file, self.stack.own[0].function

    @property
    def thread(self) -> tuple[int, int, int]:
        return self.entry.consumer, self.entry.process, self.time.thread


Part = tuple[Stay, float]  # a stay, and the share of it that lies in a window


class StackTotal(NamedTuple):
    """The sums of a StackTime's fields, for all the threads or all the tasks that were in one stack."""

    stack: Stack
    in_tasks: bool
    seconds: float
    cpu: float
    waits: float
    still: float


class StayTable:
    """Stays as columns. A long run has hundreds of thousands, and judging it asks about a hundred windows."""

    def __init__(self, stays: Sequence[Stay]) -> None:
        self.stays = stays
        self._ends = np.array([stay.entry.at for stay in stays])
        self._spans = np.array([stay.entry.seconds for stay in stays])
        self._consumers = np.array([stay.entry.consumer for stay in stays])
        places: dict[tuple[int, bool], int] = {}
        self._places = np.array(
            [places.setdefault((stay.time.frame, stay.time.thread == TASKS), len(places)) for stay in stays], np.int64
        )
        self._figures = [np.array([getattr(stay.time, name) for stay in stays]) for name in StackTotal._fields[2:]]

    def parts(self, window: Window, consumer: int | None = None) -> list[Part]:
        """Returns the stays in a window, of one copy or of all."""
        rows, shares = self._inside(window, consumer)
        return list(zip(map(self.stays.__getitem__, rows.tolist()), shares.tolist(), strict=True))

    def seconds(self, window: Window, consumer: int | None = None) -> float:
        rows, shares = self._inside(window, consumer)
        return float((self._figures[0][rows] * shares).sum())

    def totals(self, window: Window, consumer: int | None = None) -> list[StackTotal]:
        """Returns the sums in a window for each stack, in the order in which the stacks appear there."""
        rows, shares = self._inside(window, consumer)
        places = self._places[rows]
        firsts = np.sort(np.unique(places, return_index=True)[1])
        sums = [np.bincount(places, column[rows] * shares)[places[firsts]].tolist() for column in self._figures]
        stays = (self.stays[row] for row in rows[firsts].tolist())
        return [
            StackTotal(stay.stack, stay.time.thread == TASKS, *own) for stay, *own in zip(stays, *sums, strict=True)
        ]

    def _inside(self, window: Window, consumer: int | None) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Returns the rows that overlap a window, and the share of each that lies there."""
        overlap = np.minimum(self._ends, window.end) - np.maximum(self._ends - self._spans, window.start)
        rows = np.flatnonzero((overlap > 0) & (consumer is None or self._consumers == consumer))
        return rows, overlap[rows] / self._spans[rows]


def share_in(entry: Stacks, window: Window) -> float:
    """Returns how much of an entry's time lies in a window."""
    return max(0.0, min(entry.at, window.end) - max(entry.at - entry.seconds, window.start)) / entry.seconds


def seconds_so_far(stays: Sequence[Stay], times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the seconds of these stays up to each time, with each spread evenly over its entry."""
    if not stays:
        return np.zeros(len(times))
    ends, spans, seconds = np.array([(s.entry.at, s.entry.seconds, s.time.seconds) for s in stays]).T
    order = np.argsort(edges := np.concatenate([ends - spans, ends]))
    slopes = np.cumsum(np.concatenate([seconds / spans, -seconds / spans])[order])
    totals = np.concatenate([[0], np.cumsum(slopes[:-1] * np.diff(edges[order]))])
    return np.asarray(np.interp(times, edges[order], totals))
