"""What arrived and what was finished in a stretch of a run, and by how many consumers."""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ....recording.entries import Worked
from ...trend.readings import FEWEST_COMMITS
from ...windows import Window
from ..curves import Curves
from ..messages.disagreement import acknowledged_early
from ..messages.rates import arrival_rate, finish_rate
from .programs import ProgramCopy

WARM_UP = 0.2  # the share of a load that a measured pace leaves out
BUSY = 0.9
MOSTLY_BUSY = 0.8  # for a program, which also waits for the round trip
JITTER = 0.05  # seconds of arrivals by which a count that is derived from the backlog moves although none is finished


@dataclass(frozen=True)
class Pace:
    arrival: float
    finish: float
    count: int  # consumers attached
    partitions: int | None
    busy: float | None  # the share of their time, where the harness saw it
    noun: str = "consumer"
    unshared: str = ""  # why more of them cannot share the work

    @property
    def idle(self) -> bool:
        """Whether they are known to have had time to spare."""
        return self.busy is not None and self.busy < (BUSY if self.noun == "worker" else MOSTLY_BUSY)

    @property
    def serving(self) -> int:
        return min(self.count, 1 if self.unshared else self.partitions or self.count)

    @property
    def needed(self) -> int | None:
        """How many consumers would keep up. None if these do, or if they finish nothing."""
        if not self.serving or self.unshared or not 0 < self.finish <= self.arrival:
            return None
        count = self.arrival / (self.finish / self.serving) * 1.005
        if self.partitions and count < self.partitions:  # the consumer with the most partitions must keep up too
            return math.ceil(self.partitions / (math.ceil(self.partitions / count) - 1))
        return math.floor(count) + 1


def pace_in(curves: Curves, window: Window) -> Pace | None:
    finish = finish_rate(curves, window)
    if finish is None:
        return None
    arrival = arrival_rate(curves, window)
    if not curves.evidence.workers and finish * window.duration < max(0.9, JITTER * arrival):
        finish = 0.0
    _, attached = curves.known(curves.sampled("consumers"), window)
    count, busy = round(float(np.median(attached))) if len(attached) else 0, None
    partitions, unshared = curves.partitions_at(window.end), curves.setup.limits.unshared
    if curves.evidence.workers and count:
        busy = curves.gain(Worked, "busy", window) / (
            min(count, 1 if unshared else partitions or count) * window.duration
        )
    elif (programs := at_work(curves, window)) and not any(program.stuck(window) for program in programs):
        shares = [program.busy(window) for program in programs]
        busy = max(shares) if unshared else fmean(shares)
    noun = "worker" if curves.evidence.workers else "consumer"
    return Pace(arrival, finish, count, partitions, busy, noun, unshared)


def at_work(curves: Curves, window: Window) -> list[ProgramCopy]:
    """The programs that ran through a window, if their traffic shows when they worked. Otherwise none."""
    if not curves.evidence.deliveries or curves.evidence.auto_ack or acknowledged_early(curves).any():
        return []
    return [program for program in curves.programs if program.lived_through(window)]


def growing_part(curves: Curves, window: Window) -> Window:
    """The part of a window that explains growth: its later half, or its last quarter if the overload began late."""
    half = window.later_half
    pace = pace_in(curves, half)
    if pace and curves.uneven_commits and half.duration < FEWEST_COMMITS * curves.commit_interval:
        earlier = pace_in(curves, Window(window.start, half.start))
        if earlier and earlier.arrival > max(earlier.finish, pace.finish) and pace.arrival < 1.1 * earlier.arrival:
            return window  # the overload is even, and half of it has too few commits to give a pace
    return half if pace is None or pace.arrival > pace.finish else half.later_half
