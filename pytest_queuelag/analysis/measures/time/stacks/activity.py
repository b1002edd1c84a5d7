"""Tells the time that threads and tasks spend on messages from the time in which they rest or do something else.

Threads and tasks are grouped by their outermost function in the user's code. A group *rests* at the lines where it was
before any message had come, and wherever it waits for a message. A group handles messages if it receives them, takes
them from a queue, is called by a pool, is started again and again, or has left its rest for good since they flow.
Any other group is background, such as a heartbeat or a thread that is always busy.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

from .....recording.entries import Frames, Setup, Stacks
from .....recording.entries.stacks import NOT_STARTED
from ....windows import Window
from .stack import stacks_of
from .stays import Group, Stay, StayTable, share_in

AT_REST = 0.8  # of its time just before the load, for a group to count as having rested
ON_TIMER = 0.1  # a group that spends more of its time under load on its timer follows that timer, and not the messages
SILENCE = 4.0  # seconds without a report, after which a process's last one no longer counts
MANY_STARTS, MANY_AT_ONCE = 3, 20  # in one process: the entries in which a group's members began, or those members


class Role(Enum):
    RECEIVER = auto()  # gets messages from the broker, and handles them itself
    WORKER = auto()  # is handed them inside the program
    UNSURE = auto()  # rested in a call that is not known, which may be an unknown client's
    BACKGROUND = auto()
    PERIODIC = auto()  # background with a timer in its own loop


class Activity:
    """The stacks of one queue's consumers. `lives` go from when each copy attached to when it was told to stop."""

    def __init__(
        self,
        setup: Setup,
        frames: Iterable[Frames],
        entries: Iterable[Stacks],
        lives: Mapping[int, Window] | None = None,
    ) -> None:
        stacks = stacks_of(frames)
        self._lives = lives = defaultdict(lambda: Window(0, math.inf), lives or {})
        self.entries = [
            e for e in entries if e.seconds > 0 and lives[e.consumer].start <= e.at <= lives[e.consumer].end
        ]
        stays = [Stay(e, time, stacks[time.frame]) for e in self.entries for time in e.times if time.frame in stacks]
        stays = [stay for stay in stays if stay.time.seconds > 0]
        # A program begins on a preload before the run's clock starts, so then nothing shows it at rest.
        quiet = not setup.initial_backlog and not any(phase.messages and not phase.end for phase in setup.phases)
        self._before = [stay for stay in stays if stay.entry.at <= 0 and quiet]
        self.stays = [stay for stay in stays if stay.entry.at > 0 or not quiet]
        self._load = Window(0, max((phase.end for phase in setup.phases if phase.messages), default=0.0))
        self._resting = {stay.stack.path for stay in self._before}
        self._resting |= self._rests_of_other_versions()
        self.at_work: dict[Role, list[Stay]] = {role: [] for role in Role}  # all that is not rest
        self.deferrable: list[Stay] = []  # the part of it that surely is work on messages
        self.per_message: set[Group] = set()  # the groups that start a thread or a task for each message
        if setup.consumers.has_workers:  # only their handlers are sampled
            self.at_work[Role.RECEIVER] = [stay for stay in self.stays if stay.stack.own]
            return
        before = _grouped(self._before)
        for group, under_load in _grouped(self.stays).items():
            self._sort(before.get(group, []), under_load)

    @cached_property
    def handling(self) -> StayTable:
        """The handlers' stays, without those of tasks that have yet to run.

        Where no group is known to handle messages, it has what else the user's code did, or else the libraries.
        """
        known = [stay for role in (Role.RECEIVER, Role.WORKER, Role.UNSURE) for stay in self.at_work[role]]
        stays = known or self.at_work[Role.BACKGROUND] or self.at_work[Role.PERIODIC] or self._in_libraries()
        return StayTable([stay for stay in stays if stay.stack.line.call != NOT_STARTED])

    def at_work_until(self, moment: float) -> bool:
        """Whether the latest reports of the processes that ran at this moment show work on messages."""
        running = (entry for entry in self.entries if self._lives[entry.consumer].end >= moment)
        latest = {(e.consumer, e.process): e for e in running if moment - SILENCE <= e.at <= moment}
        last = (stay for stay in self.deferrable if stay.entry is latest.get(stay.thread[:2]))
        return sum(stay.time.seconds / stay.entry.seconds for stay in last) >= 0.5

    def _rests_of_other_versions(self) -> set[tuple[tuple[str, str, int], ...]]:
        """Returns the like of the known rests in copies that a deploy has started, where those are on other lines."""
        shapes = {stay.stack.shape for stay in self._before if stay.stack.own}
        alike = [stay for stay in self.stays if stay.stack.shape in shapes]
        first = {stay.entry.consumer for stay in self._before}
        unmoved = {(stay.entry.consumer, stay.stack.shape) for stay in alike if stay.stack.path in self._resting}
        return {
            stay.stack.path
            for stay in alike
            if stay.entry.consumer not in first and (stay.entry.consumer, stay.stack.shape) not in unmoved
        }

    def _sort(self, before: Sequence[Stay], under_load: Sequence[Stay]) -> None:
        """Files the stays of one group in which it is at work."""
        seen = [*before, *under_load]
        receiver = any(stay.stack.receives or stay.stack.called_back for stay in seen)
        per_message = not before and not receiver and _started_for_each_message(under_load)
        if per_message and not under_load[0].stack.dispatched:  # a pool starts its threads one by one too
            self.per_message.add(under_load[0].group)
        # A handler may take a connection from a queue too. A worker's own wait for its queue is the one at rest.
        candidates = before or [stay for stay in under_load if not stay.stack.dispatched]
        on_queue = set() if receiver or per_message else {s.stack.path for s in candidates if _waits_for_work(s)}
        work = [
            stay
            for stay in under_load
            if not (stay.stack.receives or stay.stack.runs_event_loop)
            and stay.stack.path not in self._resting
            and stay.stack.path not in on_queue
        ]
        loops = any(stay.stack.naps and len(stay.stack.own) == 1 for stay in under_load)
        if receiver:
            role = Role.RECEIVER
        elif on_queue or per_message:
            role = Role.WORKER
        elif before:
            role = self._role_by_its_rest(before, under_load, work)
        else:
            role = Role.WORKER if under_load[0].stack.dispatched and not loops else Role.BACKGROUND
        self.at_work[Role.PERIODIC if role is Role.BACKGROUND and loops else role] += work
        if role is Role.WORKER:
            self.deferrable += work
        elif role is Role.RECEIVER:  # its sleep may be the pause between two polls, which no sample before showed
            self.deferrable += [s for s in work if not s.stack.naps and (before or not s.stack.on_a_timer)]

    def _role_by_its_rest(self, before: Sequence[Stay], under_load: Sequence[Stay], work: Sequence[Stay]) -> Role:
        """Returns the role of a group that was there before the load, and was not seen to ask for a message."""
        last = [stay for stay in before if stay.entry is before[-1].entry]
        rest = max(last, key=lambda stay: stay.time.seconds).stack
        there = [stay for stay in last if stay.stack.path == rest.path]
        rested = _seconds(there) >= AT_REST * _seconds(last) and (rest.waits or not any(s.time.cpu for s in there))
        # A loop rests in its own function, and a busy thread that happened to wait was somewhere below that.
        functions = [place[:2] for place in rest.path]
        below = [stay for stay in work if [place[:2] for place in stay.stack.path[: len(functions)]] == functions]
        if not rested or not work or (rest.on_a_timer and not below):
            return Role.BACKGROUND
        if not rest.on_a_timer:
            return Role.WORKER if below and rest.call.endswith((".wait", ".acquire", "__anext__")) else Role.UNSURE
        late = [stay for stay in under_load if share_in(stay.entry, self._load.later_half)]
        on_timer = _seconds(stay for stay in late if stay.stack.path in self._resting)
        return Role.WORKER if on_timer < ON_TIMER * _seconds(late) else Role.BACKGROUND

    def _in_libraries(self) -> list[Stay]:
        resting = {stay.stack.line for stay in self._before}
        return [
            stay
            for stay in self.stays
            if (stack := stay.stack).line.source == "library"
            and stack.line not in resting
            and not (stack.receives or stack.runs_event_loop or stack.takes_from_queue)
        ]


def _grouped(stays: Iterable[Stay]) -> dict[Group, list[Stay]]:
    groups = defaultdict(list)
    for stay in stays:
        if stay.stack.own:
            groups[stay.group].append(stay)
    return groups


def _waits_for_work(stay: Stay) -> bool:
    in_c = stay.stack.frames[-1].source == "user"
    return stay.stack.takes_from_queue and (not in_c or stay.time.waits > 0)


def _started_for_each_message(stays: Sequence[Stay]) -> bool:
    by_process = defaultdict(list)
    for stay in stays:
        if stay.time.begun:
            by_process[stay.thread[:2]].append(stay)
    return any(
        len({stay.entry.at for stay in begun}) >= MANY_STARTS or sum(stay.time.begun for stay in begun) >= MANY_AT_ONCE
        for begun in by_process.values()
    )


def _seconds(stays: Iterable[Stay]) -> float:
    return sum(stay.time.seconds for stay in stays)
