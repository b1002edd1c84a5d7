"""The lines on which a Python consumer's handlers spend their time, from its sampled stacks."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from ....recording.entries.stacks import TASKS
from ...windows import Window
from ..timeline import Timeline
from .stacks.stays import Part, StackTotal, Stay, StayTable, share_in

THROUGHOUT = 0.9  # of a window
WORTH_NAMING = 0.2  # the share from which a second or a third line is named

T = TypeVar("T")


@dataclass(frozen=True)
class ProfileLine:
    """One of the user's lines, with all that it calls in libraries."""

    file: str
    line: int
    function: str
    share: float  # of the handlers' time, from 0 to 1
    call: str = ""  # what it was in for most of its time, such as `time.sleep`. Empty for the line's own code
    on_cpu: float = 0.0  # the share of its time on the CPU
    seconds: float = 0.0  # summed over threads and tasks
    waits: int = 0  # separate waits that began there. Some of those under 40 ms, and all under 10 ms, are missed
    at_once: float = 0.0  # threads and tasks there, on average
    in_waits: float = 0.0  # the share of its time that was spent in those waits
    blocks_event_loop: bool = False  # whether it waits in an asyncio task without awaiting

    @property
    def place_and_call(self) -> str:
        """Such as "price() at worker.py:4 (time.sleep)"."""
        notes = [self.call, "which blocks the event loop" if self.blocks_event_loop else ""]
        return f"{self.place} ({', '.join(filter(None, notes))})" if any(notes) else self.place

    @property
    def place(self) -> str:
        """Such as "price() at worker.py:4"."""
        where = f"{self.file}:{self.line}"
        return where if self.function.startswith("<") else f"{self.function}() at {where}"


def profile_of(curves: Timeline, window: Window, consumer: int | None = None) -> list[ProfileLine]:
    """Returns the handlers' lines in a window, largest first. Empty if the stacks were not sampled."""
    return lines_of(curves.activity.handling.totals(window, consumer), window)


def waiting_at(curves: Timeline, window: Window, consumer: int | None = None) -> list[ProfileLine]:
    """Returns the lines at which a handler stood, or went round in a loop, through nearly all of a window."""
    parts = curves.activity.handling.parts(window, consumer)
    sampled: defaultdict[tuple[int, int], float] = defaultdict(float)
    for entry in curves.activity.entries:
        sampled[entry.consumer, entry.process] += share_in(entry, window) * entry.seconds
    stuck: list[Part] = []
    busy: list[Part] = []
    for own in _split(parts, lambda stay: stay.thread):
        enough = THROUGHOUT * max(sampled[own[0][0].thread[:2]], window.duration / 2)
        lines = sorted(_split(own, _line), key=_seconds, reverse=True)
        standing = [line for line in lines if _seconds(line) >= enough and _waits(line) <= _seconds(line) / enough]
        loops = _split([part for part in own if _loop(part[0])], _loop)
        looping = [max(_split(loop, _line), key=_seconds) for loop in loops if _seconds(loop) >= enough]
        stuck += [part for line in standing or looping for part in line]
        busy += lines[0] if _seconds(own) >= enough else []
    return lines_of(StayTable([stay for stay, _ in stuck or busy]).totals(window), window, _seconds(parts))


def handlers_at_once(curves: Timeline, window: Window, consumer: int | None = None) -> float | None:
    """Returns the mean number of threads, tasks and pool processes in a handler. None without stacks."""
    entries = (entry for entry in curves.activity.entries if consumer in (None, entry.consumer))
    if window.duration <= 0 or not any(share_in(entry, window) for entry in entries):
        return None
    return curves.activity.handling.seconds(window, consumer) / window.duration


def handlers_run_in(
    curves: Timeline, window: Window, consumer: int | None = None
) -> Literal["threads", "tasks", "processes"] | None:
    """Returns what most of the handlers' time was spent in. "threads" includes a single one. None without stacks."""
    if not (parts := curves.activity.handling.parts(window, consumer)):
        return None
    if _seconds(part for part in parts if part[0].time.thread == TASKS) > _seconds(parts) / 2:
        return "tasks"
    threads = {stay.thread for stay, _ in parts}
    copies, processes = ({thread[:length] for thread in threads} for length in (1, 2))
    return "processes" if len(copies) < len(processes) == len(threads) else "threads"


def where_the_time_goes(lines: Sequence[ProfileLine]) -> str:
    """Returns such as "89% of the handler's time is in price() at worker.py:4", or nothing without lines."""
    named = [*lines[:1], *(line for line in lines[1:3] if line.share >= WORTH_NAMING)]
    subjects = (" of the handler's time is", "", "")
    return ", and ".join(
        f"{line.share:.0%}{subject} in {line.place_and_call}" for line, subject in zip(named, subjects, strict=False)
    )


def lines_of(totals: Sequence[StackTotal], window: Window, whole: float | None = None) -> list[ProfileLine]:
    """Sums stacks by their line, largest first. The shares are of `whole` seconds, by default of all of theirs."""
    lines, whole = [], whole or _sum(totals, "seconds")
    for own in _grouped(totals, _line):
        frame, seconds = own[0].stack.line, _sum(own, "seconds")
        call = max(_grouped(own, lambda each: each.stack.call), key=lambda same: _sum(same, "seconds"))[0].stack.call
        on_cpu = min(1.0, _sum(own, "cpu") / seconds)
        figures = (on_cpu, seconds, round(_sum(own, "waits")), seconds / window.duration)
        still, in_tasks = _sum(own, "still") / seconds, all(each.in_tasks for each in own)
        waiting = (1 - on_cpu if in_tasks and not still else still, in_tasks and still > 0.5)
        lines.append(ProfileLine(frame.file, frame.line, frame.function, seconds / whole, call, *figures, *waiting))
    return sorted(lines, key=lambda line: -line.seconds)


def _line(each: Stay | StackTotal) -> Hashable:
    return each.stack.line.file, each.stack.line.line, each.stack.line.function


def _loop(stay: Stay) -> Hashable:
    """Returns the function with a `while` loop that it is in, other than the thread's own loop over messages."""
    return next(((frame.file, frame.function) for frame in stay.stack.own[1:] if frame.in_loop), None)


def _split(parts: Iterable[Part], key: Callable[[Stay], Hashable]) -> list[list[Part]]:
    return _grouped(parts, lambda part: key(part[0]))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _sum(totals: Iterable[StackTotal], field: str) -> float:
    return float(sum(getattr(each, field) for each in totals))


def _seconds(parts: Iterable[Part]) -> float:
    return sum(stay.time.seconds * share for stay, share in parts)


def _waits(parts: Iterable[Part]) -> float:
    return sum(stay.time.waits * share for stay, share in parts)
