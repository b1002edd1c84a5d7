"""The account of time: while messages wait, each second of each slot is in one state."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from ....recording.causes import Wait
from ...caching import cached
from ...windows import Window, under_load
from ..curves import Curves
from ..messages.drain import IN_FLIGHT
from ..messages.rates import arrival_rate
from ..timeline import Marks, Series, runs
from .cpu import waits_by_copy
from .handlers import with_stacks
from .slots import Slot, lasting, reports_its_pool, slots_of, smoothed

MOMENT = 1.0  # seconds of waiting in all that are too few to be split
RESERVED = "reserved"  # a reason to starve besides each Wait: the waiting messages belong to other slots


class State(StrEnum):
    DETACHED = "detached"  # it is not there
    STARVED = "starved"  # it is there, and has nothing
    WORKING = "working"  # it finishes messages
    REWORKING = "reworking"  # it has messages that it had before
    STUCK = "stuck"  # it holds messages, and finishes none of them
    NO_CPU = "no_cpu"  # it is ready to run, while other processes have the cores
    UNKNOWN = "unknown"  # it cannot be seen


@dataclass(frozen=True)
class TimeSpent:
    """The share of the consumers' time in each state, from 0 to 1, while messages waited.

    If none had to wait, `waited` is 0 and the shares are those of all the time.
    """

    detached: float = 0.0
    starved: float = 0.0
    working: float = 0.0
    reworking: float = 0.0
    stuck: float = 0.0
    no_cpu: float = 0.0
    unknown: float = 1.0
    waited: float = 0.0  # seconds
    slots: float = 0.0  # on average

    @property
    def busy(self) -> float:
        """The share in which they had work that they finished, also while they waited for a core."""
        return self.working + self.no_cpu

    def largest_first(self) -> list[tuple[State, float]]:
        shares = [(state, getattr(self, state)) for state in State]
        return sorted((pair for pair in shares if pair[1] >= 0.005), key=lambda pair: -pair[1])


@dataclass(frozen=True)
class Standstill:
    """A stretch in which a slot held messages and finished none."""

    consumer: int
    window: Window
    held: int  # at its end
    has_siblings: bool  # whether its copy has other slots


@dataclass
class TimeAccount:
    """Slot-seconds for each step from one sample to the next."""

    times: Series
    seconds: dict[State, Series]
    waiting: Marks  # whether messages waited in a step
    finished: Series  # messages
    starved_for: defaultdict[str, Series]  # the starved seconds, by Wait or RESERVED
    slots: list[Slot] = field(default_factory=list)
    standstills: list[Standstill] = field(default_factory=list)

    @property
    def unattended(self) -> Marks:
        """Whether no slot was attached in a step."""
        return np.asarray(np.isclose(self.seconds[State.DETACHED], np.sum(list(self.seconds.values()), axis=0)))

    def steps(self, window: Window) -> Marks:
        middles = (self.times[:-1] + self.times[1:]) / 2
        return (middles >= window.start) & (middles <= window.end)

    def split(self, window: Window) -> TimeSpent:
        inside = self.steps(window)
        waiting, lengths = inside & self.waiting, np.diff(self.times)
        if lengths[waiting].sum() < min(MOMENT, window.duration / 2):
            waiting = np.zeros_like(waiting)
        chosen = waiting if waiting.any() else inside
        seconds = {state.value: float(series[chosen].sum()) for state, series in self.seconds.items()}
        if not (total := sum(seconds.values())):
            return TimeSpent()
        shares = {state: part / total for state, part in seconds.items()}
        return TimeSpent(**shares, waited=float(lengths[waiting].sum()), slots=total / float(lengths[chosen].sum()))


@cached
def time_account(curves: Curves) -> TimeAccount:
    steps = max(0, len(curves.times) - 1)
    seconds = {state: np.zeros(steps) for state in State}
    waiting, starved_for = np.zeros(steps, np.bool_), defaultdict[str, Series](lambda: np.zeros(steps))
    account = TimeAccount(curves.times, seconds, waiting, np.zeros(steps), starved_for)
    if steps:
        account.slots = slots_of(curves)
        if not reports_its_pool(curves):
            account.slots = with_stacks(curves, account.slots)
        _fill(account, curves)
    return account


def _fill(account: TimeAccount, curves: Curves) -> None:
    lengths, seconds, slots = np.diff(curves.times), account.seconds, account.slots
    pace, copies = _pace_when_busy(slots, lengths), Counter(slot.consumer for slot in slots)
    delays = {number: wait.delay / np.maximum(lengths, 1e-9) for number, wait in waits_by_copy(curves).items()}
    on_average = sum(delays.values(), np.zeros(len(lengths))) / max(1, len(delays))
    for slot in slots:
        _add(account, curves, slot, pace, delays.get(slot.consumer, on_average), copies[slot.consumer] > 1)
    count = sum(slot.count for slot in slots)
    seconds[State.DETACHED] += lengths * (count == 0)
    backlog = np.nan_to_num(np.minimum(curves.backlog[:-1], curves.backlog[1:]))
    # Commits are far apart also when the broker holds each fetch back, and then the records do wait.
    held_back = account.starved_for[Wait.FETCH] > count * lengths / 2
    uncommitted = np.where(held_back, MOMENT, 1.5 * curves.commit_interval)
    usual = count + (IN_FLIGHT + uncommitted) * arrival_rate(curves, under_load(curves.history))
    troubled = account.unattended | (seconds[State.STUCK] + seconds[State.REWORKING] > 0)
    account.waiting = backlog > np.where(troubled, 0, usual)


def _add(account: TimeAccount, curves: Curves, slot: Slot, pace: float, no_cpu: Series, has_siblings: bool) -> None:
    """Adds one slot's seconds. `no_cpu` is the share of each step by which waiting for a core held its copy up."""
    whole, seconds = slot.count * np.diff(curves.times), account.seconds
    standing = lasting(curves, slot.standing & (slot.count > 0)) & (slot.attached > 0)
    first, repeated = (smoothed(curves, part) for part in slot.seconds or (slot.finished, slot.repeated))
    # A member that keeps up with its own partitions is taken to work at the pace of those that do not.
    estimate = smoothed(curves, slot.finished) / np.maximum(smoothed(curves, np.diff(curves.times)), 1e-9) / pace
    busy = np.where(np.isnan(slot.busy) & slot.reserved & (estimate < 1) & bool(slot.consumer), estimate, slot.busy)
    unseen = np.isnan(busy) & ~standing
    busy = np.where(standing, slot.attached, np.minimum(np.nan_to_num(busy), slot.attached))
    again = repeated / np.maximum(repeated + first, 1e-9)
    for spell in runs(curves.times, standing):
        during = account.steps(spell)
        again[during] = retrying = slot.repeated[during][int(during.sum()) // 2 :].any()
        if not retrying:
            account.standstills.append(Standstill(slot.consumer, spell, round(slot.held[during][-1]), has_siblings))
    stuck = busy * (1 - again) * np.where(standing, 1, slot.left_behind)
    account.finished += slot.finished
    in_waits = np.minimum(sum(slot.waits.values(), np.zeros(len(whole))), slot.attached)
    starved = whole * np.where(unseen, in_waits, slot.attached - busy)
    seconds[State.DETACHED] += whole * (1 - slot.attached)
    seconds[State.UNKNOWN] += whole * (slot.attached - in_waits) * unseen
    seconds[State.STARVED] += starved
    seconds[State.REWORKING] += whole * busy * again
    seconds[State.STUCK] += whole * stuck
    working = busy * (1 - again) - stuck
    seconds[State.NO_CPU] += whole * np.minimum(working, no_cpu)
    seconds[State.WORKING] += whole * np.maximum(0, working - no_cpu)
    for reason, share in slot.waits.items():
        if reason != Wait.DELIVERY:
            account.starved_for[reason] += (part := np.minimum(starved, whole * share))
            starved = starved - part
    account.starved_for[RESERVED] += starved * slot.reserved
    account.starved_for[Wait.DELIVERY] += starved * ~np.asarray(slot.reserved)


def _pace_when_busy(slots: list[Slot], lengths: Series) -> float:
    """The messages that a slot finishes in a second in which it is known to be busy. Infinite if it finishes none."""
    finished = sum(slot.finished[~np.isnan(slot.busy)].sum() for slot in slots)
    return float(finished / max(sum(np.nansum(s.busy * s.count * lengths) for s in slots), 1e-9)) or np.inf
