"""The calls that consumers made to what they depend on, such as a database, for each message."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from ....recording.entries import DependencyCalls
from ... import wording as say
from ...windows import Window
from ..curves import Curves
from ..messages.rates import finish_rate
from .calls import Call, calls_of

LISTED_STATEMENTS = 5
MAIN_STATEMENT = 0.25  # the share of a dependency's time from which a finding names a statement


@dataclass(frozen=True)
class Statement:
    """The round trips of one SQL statement through a proxy. Its name is its verb and its first table."""

    name: str
    calls_per_message: float
    seconds_per_message: float


@dataclass(frozen=True)
class Dependency:
    """The calls to one dependency. A figure for each message is None if no message was finished."""

    name: str
    calls_per_message: float | None
    seconds_per_message: float | None  # in calls, and in opening connections
    connections_per_message: float | None = None
    seconds_per_call: float | None = None
    calls: int = 0
    seconds: float = 0.0
    unanswered: int = 0  # calls that were still open at the end
    longest_wait: float = 0.0  # the age of the oldest of those
    shared: bool = False  # whether these may be another stage's calls, which then lists them too
    traced: bool = False  # whether spans show these calls, and not a proxy, which may count the same ones
    statements: tuple[Statement, ...] = ()  # for PostgreSQL without TLS: those that took most time, largest first


def dependencies_of(curves: Curves, window: Window) -> list[Dependency]:
    """The dependencies that a stage's consumers called in a window, with the one that took most time first."""
    by_name = defaultdict(list)
    for entry in curves.history.all(DependencyCalls):
        by_name[entry.name, entry.shared].append(entry)
    messages = _messages_finished(curves, window) if by_name else 0.0
    found = filter(None, (_dependency(entries, window, messages) for entries in by_name.values()))
    return sorted(
        [*found, *map(_traced, calls_of(curves, window))],
        key=lambda each: each.seconds + each.longest_wait,
        reverse=True,
    )


def calls_in_words(dependency: Dependency, seconds_per_message: float | None = None) -> str:
    """Such as "40 round trips to the database for each message, 81% of its time", given a message's handling time."""
    name, calls = dependency.name, dependency.calls_per_message
    if calls is None or not dependency.calls:
        return unanswered_in_words(dependency) or f"{say.counted(dependency.calls, 'round trip')} to {name}"
    text = say.counted(_rounded(calls), "call" if dependency.traced else "round trip")
    if (connections := _rounded(dependency.connections_per_message or 0)) >= 0.5:
        text += f" and {say.counted(connections, 'new connection')}"
    text += f" to {name} for each message"
    if dependency.shared:
        return f"{text}, by all stages together"
    if not seconds_per_message:
        return f"{text}, {say.span(dependency.seconds_per_message or 0)} in all"
    return f"{text}, {min(1.0, (dependency.seconds_per_message or 0) / seconds_per_message):.0%} of its time"


def unanswered_in_words(dependency: Dependency) -> str:
    """Such as "2 calls to the database have had no answer for up to 8.1 s". Empty if no call is open."""
    if not (count := dependency.unanswered):
        return ""
    how_long = "has had no answer for" if count == 1 else "have had no answer for up to"
    return f"{say.counted(count, 'call')} to {dependency.name} {how_long} {say.span(dependency.longest_wait)}"


def statement_in_words(dependency: Dependency) -> str:
    """Such as "Of those, 40 are SELECT prices". Empty unless one statement takes much of the dependency's time."""
    for top in dependency.statements[:1]:
        if top.seconds_per_message >= MAIN_STATEMENT * (dependency.seconds_per_message or 0):
            calls = _rounded(top.calls_per_message)
            return f"Of those, {say.counted(calls, 'round trip')} {'is' if calls == 1 else 'are'} for {top.name}"
    return ""


def summed_statements(parts: Iterable[Mapping[str, tuple[int, float]]]) -> list[tuple[str, int, float]]:
    """Returns each statement's name, round trips and seconds, with the one that took most time first."""
    totals: dict[str, tuple[str, int, float]] = {}
    for part in parts:
        for name, (calls, seconds) in part.items():
            _, calls_so_far, seconds_so_far = totals.get(name, (name, 0, 0.0))
            totals[name] = name, calls_so_far + calls, seconds_so_far + seconds
    return sorted(totals.values(), key=lambda total: total[2], reverse=True)


def _dependency(entries: Sequence[DependencyCalls], window: Window, messages: float) -> Dependency | None:
    def at(moment: float) -> DependencyCalls:
        index = bisect_right(entries, moment, key=attrgetter("at"))
        return entries[index - 1] if index else DependencyCalls(name="")

    def each(total: float) -> float | None:
        return total / messages if messages >= 1 else None

    first, last = at(window.start), at(window.end)
    calls, connections = last.calls - first.calls, last.connections - first.connections
    in_calls = last.seconds - first.seconds
    seconds = in_calls + last.connecting - first.connecting
    if not (calls or connections or seconds or last.unanswered):
        return None
    parts = (entry.statements for entry in entries if window.start < entry.at <= window.end)
    statements = summed_statements(parts)[:LISTED_STATEMENTS] if messages >= 1 else []
    return Dependency(
        last.name,
        each(calls),
        each(seconds),
        each(connections),
        in_calls / calls if calls else None,
        calls,
        seconds,
        last.unanswered,
        last.longest_wait,
        last.shared,
        statements=tuple(Statement(name, count / messages, time / messages) for name, count, time in statements),
    )


def _traced(call: Call) -> Dependency:
    each = call.seconds_per_message / call.calls_per_message
    figures = call.name, call.calls_per_message, call.seconds_per_message
    return Dependency(*figures, seconds_per_call=each, calls=call.calls, seconds=each * call.calls, traced=True)


def _messages_finished(curves: Curves, window: Window) -> float:
    """Counts by the rate between commits while messages wait, since the last commit leaves out some that are done."""
    times, finished = curves.known(curves.finished, Window(0, np.inf))
    if not len(times):
        return 0.0
    if curves.commit_interval and curves.known(curves.backlog, window)[1][-1:].any():
        return (finish_rate(curves, window) or 0.0) * window.duration
    start, end = np.interp([window.start, window.end], times, finished)
    return float(end - start)


def _rounded(count: float) -> float:
    """Rounds away the few calls by which messages at a window's edges blur a count."""
    return round(count, 1) if count >= 0.95 else count
