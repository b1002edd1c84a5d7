"""Finds the work that a consumer still has before it when the broker takes the messages for finished.

The stacks show it in three ways. The handlers go on after the broker's backlog is gone. Or all the threads that are
handed messages are busy without a break, while nothing waits at the broker. Or tasks pile up under load.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from weakref import proxy

import numpy as np

from .....recording.entries.stacks import TASKS
from .... import wording as say
from ....caching import cached
from ....windows import Window
from ...curves import Curves
from ...messages.other_queues import other_queues
from ...timeline import Series, runs
from ..profile import ProfileLine, lines_of, where_the_time_goes
from .activity import Role
from .stays import Stay, StayTable, seconds_so_far

STEP = 0.25  # as the samplers report
BLUR = 0.5  # seconds by which the stacks and the broker's readings may disagree about a moment
UNBROKEN = 3.0  # seconds of work without a break, or half the load: a periodic job in a pool is taken to be shorter
BUSY, FREE = 0.75, 0.1  # handlers, on average over a step
FEW_TASKS = 3  # that are late may just be slow messages
RISE, RISE_SECONDS = 1.25, 0.2  # by which the time that a message spends in a task grows over a third of a window


@dataclass(frozen=True)
class Overtime:
    """The handlers' work after the broker's backlog was gone."""

    window: Window
    ended: bool  # before the run did


class HiddenWork:
    """Get one from `hidden_work`."""

    def __init__(self, curves: Curves) -> None:
        self._curves, self._stays = curves, curves.activity.deferrable
        seen_until = max(entry.at for entry in curves.activity.entries)
        self._times = np.arange(0, max(seen_until, 0) + 1e-9, STEP)
        self._work = seconds_so_far(self._stays, self._times)
        self._at_once = np.diff(self._work) / STEP
        self._load_end = max((phase.end for phase in curves.setup.phases if phase.messages), default=0.0)
        self._unfinished = curves.activity.at_work_until(curves.history.end)

    @cached_property
    def overtime(self) -> Overtime | None:
        if (since := self._broker_done) is None:
            return None
        if (stretch := self._stretch_at(since)) and stretch.end - since > BLUR:
            return Overtime(Window(since, stretch.end), not (self._unfinished and self._is_last(stretch)))
        load = Window(0, self._load_end)
        if self._unfinished and (self._piles_up(load) or any(map(self._is_last, self._saturated_and_behind))):
            return Overtime(Window(since, max(since, self._curves.history.end)), ended=False)
        return None

    def behind_in(self, window: Window) -> Window | None:
        """Returns a stretch that overlaps the window, and in which messages waited unseen inside the consumer."""
        stretches = [*self._long_overtime, *self._saturated_and_behind]
        inside = Window(window.start, max(window.start, window.end - BLUR))
        if overlapping := [stretch for stretch in stretches if stretch.overlaps(inside)]:
            return overlapping[0]
        phases = [Window(phase.start, phase.end) for phase in self._curves.setup.phases if phase.messages]
        parts = [Window(window.start, min(window.end, self._load_end)), *filter(inside.overlaps, phases)]
        return next(filter(self._piles_up, parts), None)

    def lines(self, window: Window) -> list[ProfileLine]:
        return lines_of(StayTable(self._stays).totals(window), window)

    def at_work(self, moments: Series) -> Series:
        """Returns how many handlers were in overtime at each moment. Each has at least one message."""
        if not (overtime := self.overtime) or not len(self._at_once):
            return np.zeros(len(moments))
        inside = (moments >= self._load_end) & (moments < (overtime.window.end if overtime.ended else np.inf))
        return np.where(inside, np.maximum(1, np.interp(moments, self._times[1:], self._at_once).round()), 0)

    @cached_property
    def _broker_done(self) -> float | None:
        """When the last message left the queues on which these consumers may work. None if some never did."""
        curves, moments = self._curves, [self._load_end]
        for stage in curves.run:
            if stage.setup is curves.setup or not curves.evidence.arrivals_known or stage.setup.consumers.count is None:
                times, depth = stage.known(stage.depth, Window(0, np.inf))
                if not len(depth) or (depth[-1] and times[-1] > self._load_end + BLUR):
                    return None
                taken_at, taken = stage.known(stage.taken, Window(0, np.inf))
                moments += [*times[1:][depth[:-1] > 0][-1:], *taken_at[1:][np.diff(taken) > 0.5][-1:]]
        return float(max(moments))

    @cached_property
    def _long_overtime(self) -> list[Window]:
        """The stretch that ends in more overtime than the messages in hand explain."""
        overtime = self.overtime
        if not overtime or not (stretch := self._stretch_at(since := overtime.window.start)):
            return []
        allowed, around = BLUR + 2 * self._seconds_each(Window(0, since)), Window(max(0.0, since - BLUR), since + STEP)
        # One slow message is no backlog. None waits for a pool with a free thread, or behind a task of its own.
        spare = {copy for copy in {stay.entry.consumer for stay in self._stays} if self._has_spare(copy, around)}
        per_message = self._curves.activity.per_message
        alone = seconds_so_far([stay for stay in self._stays if stay.group in per_message], self._times)
        pooled = seconds_so_far(
            [s for s in self._stays if s.stack.dispatched and s.entry.consumer in spare], self._times
        )
        queued = self._work - alone - pooled
        left = self._mean(queued, overtime.window) * overtime.window.duration / max(1.0, self._mean(queued, around))
        many = max(FEW_TASKS, STEP * self._arrivals(Window(0, since)) / max(since, STEP))
        late = Window(since + allowed, since + allowed + STEP)
        return [stretch] if left > allowed or self._mean(alone, late) >= many else []

    def _has_spare(self, copy: int, window: Window) -> bool:
        """Whether one of the threads or processes of a copy's pool was free for half of the window."""
        working = [stay for stay in self._stays if stay.entry.consumer == copy and stay.stack.dispatched]
        pool = {stay.thread for stay in working}
        alive = seconds_so_far([stay for stay in self._curves.activity.stays if stay.thread in pool], self._times)
        return self._mean(alive - seconds_so_far(working, self._times), window) >= 0.5

    @cached_property
    def _saturated_and_behind(self) -> list[Window]:
        return [found for stretch in self._saturated() if (found := self._behind_while_saturated(stretch))]

    def _saturated(self) -> Iterator[Window]:
        """Yields the stretches in which no thread or task that takes its work from inside the program was free."""
        activity = self._curves.activity

        def member(stay: Stay) -> Hashable:  # tasks are not told apart, and a pool's idle thread is in no group
            return stay.group if stay.time.thread == TASKS and stay.stack.own else stay.thread

        working = [stay for stay in activity.at_work[Role.WORKER] if stay.group not in activity.per_message]
        members = set(map(member, working))
        busy = np.diff(seconds_so_far(working, self._times)) / STEP
        alive = (
            np.diff(seconds_so_far([stay for stay in activity.stays if member(stay) in members], self._times)) / STEP
        )
        yield from runs(self._times, (busy >= BUSY) & (alive - busy <= FREE * np.sqrt(busy.clip(1))), 2.0)

    def _behind_while_saturated(self, stretch: Window) -> Window | None:
        curves = self._curves
        times, came = curves.known(curves.accepted + 0 * curves.depth, stretch)
        _, depth = curves.known(curves.depth + 0 * curves.accepted, stretch)
        if len(times) < 2 or (total := came[-1] - came[0] + depth[0]) < 1:
            return None
        if self._unfinished and self._is_last(stretch):  # its pace is unknown, but the broker should show a backlog
            lately = times >= min(times[-1], self._load_end) - max(1.0, 1.2 * curves.broker_commit_interval)
            healthy = 1 + 2 * self._mean(self._work, stretch) + STEP * total / stretch.duration
            lowest = depth[lately & (times <= max(self._load_end, times[0]))].min(initial=np.inf)
            return stretch if lowest <= healthy else None
        # Once the threads are free again all that came is done, which gives the work for each message.
        work = np.interp(times, self._times, self._work)
        waiting = came - came[0] + depth[0] - total * (work - work[0]) / max(work[-1] - work[0], 1e-9)
        allowed = (BLUR + 2 * (work[-1] - work[0]) / total) * total / stretch.duration
        return stretch if ((waiting - depth > allowed) & (depth < waiting / 4)).any() else None

    def _piles_up(self, window: Window) -> bool:
        """Whether ever more tasks or threads are at work for each message that comes, and more than the broker has."""
        if window.duration < 3:
            return False
        curves, edges = self._curves, np.linspace(window.start, window.end, 4).tolist()
        thirds = [Window(start, end) for start, end in pairwise(edges)]
        first, second, last = map(self._seconds_each, thirds)
        before, at_once = (self._mean(self._work, third) for third in thirds[1:])
        _, depth = curves.known(curves.depth, thirds[-1])
        if not len(depth) or at_once < before + 2 or not first < second < min(last / RISE, last - RISE_SECONDS):
            return False
        return bool(at_once > 1 + 1.5 * (depth.min() if curves.broker_commit_interval else np.median(depth)))

    def _stretch_at(self, moment: float) -> Window | None:
        """Returns the work without a break that was going on at a moment, if it is too long for a periodic job."""
        long_enough = min(UNBROKEN, self._load_end / 2)
        stretches = runs(self._times, self._at_once >= BUSY, long_enough)
        return next((each for each in stretches if each.start <= moment + STEP and moment < each.end), None)

    def _is_last(self, stretch: Window) -> bool:
        return bool(stretch.end >= self._times[-1] - BLUR)

    def _seconds_each(self, window: Window) -> float:
        """Returns the handlers' time in a window for each message that came in it."""
        return self._mean(self._work, window) * window.duration / max(1.0, self._arrivals(window))

    def _arrivals(self, window: Window) -> float:
        curves = self._curves
        times, came = curves.known(curves.accepted, Window(0, np.inf))
        if not len(times):  # a later stage is taken to get the load's messages
            return curves.ledger.confirmed * window.duration / max(self._load_end, window.duration, STEP)
        start, end = np.interp([window.start, window.end], times, came)
        return float(end - (start if window.start else 0))

    def _mean(self, so_far: Series, window: Window) -> float:
        end = min(window.end, float(self._times[-1]))
        first, last = np.interp([window.start, end], self._times, so_far)
        return float(last - first) / (end - window.start) if end > window.start else 0.0


@cached
def hidden_work(curves: Curves) -> HiddenWork | None:
    """Returns None without stacks of handlers, and where something better than the broker shows what is finished."""
    if curves.progress.by_outcomes or not curves.activity.deferrable:
        return None
    elsewhere = any(other.behind for other in other_queues(curves, Window(0, curves.history.end)))
    return None if elsewhere else HiddenWork(proxy(curves))


def describe_hidden_work(curves: Curves, window: Window) -> str:
    """Says how the stacks show that messages waited inside the consumer, and on which line. Empty if they do not."""
    hidden = hidden_work(curves)
    if not hidden or not (stretch := hidden.behind_in(window)):
        return ""
    overtime = hidden.overtime
    if overtime and overtime.window.duration > BLUR:
        verb = "worked on for" if overtime.ended else "were still at work"
        how = f"its handlers {verb} {say.span(overtime.window.duration)} after the queue was empty"
    else:
        how = f"its handlers had more to do than the queue showed for {say.span(stretch.duration)}"
    return f"{how}, and {where_the_time_goes(hidden.lines(stretch))}"
