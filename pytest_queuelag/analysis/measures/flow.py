"""When alarms were on, when publishers were blocked, and when consumers stood still."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...recording.entries import OUTCOMES, Alarm, Health, Sent
from ..windows import Window, fault_window, faults
from .curves import Curves, Series
from .durations import durations

LONGEST_STANDSTILL = 3.0
STALL = 1.5  # seconds without an answer, or at the in-flight cap, after which publishers count as blocked


@dataclass(frozen=True)
class AlarmSpan:
    node: str
    resource: str
    start: float
    end: float | None  # None if it outlasted the run


@dataclass(frozen=True)
class Blockage:
    start: float
    end: float | None  # None if it outlasted the run
    reason: str
    announced: bool  # whether the broker said so, as with connection.blocked


def window_of(curves: Curves, span: AlarmSpan | Blockage) -> Window:
    return Window(span.start, curves.history.end if span.end is None else span.end)


def alarm_spans(curves: Curves) -> list[AlarmSpan]:
    spans = []
    since: dict[Alarm, float] = {}
    for health in curves.history.all(Health):
        if health.alarms is not None:
            for alarm in health.alarms:
                since.setdefault(alarm, health.at)
            for alarm in set(since) - set(health.alarms):
                spans.append(AlarmSpan(alarm.node, alarm.resource, since.pop(alarm), health.at))
    spans += [AlarmSpan(alarm.node, alarm.resource, start, None) for alarm, start in since.items()]
    return sorted(spans, key=lambda span: span.start)


def episodes(curves: Curves) -> list[Window]:
    """The faults, and the alarms that came by themselves. Those that overlap are one episode."""
    windows = [fault_window(curves.history, name, span) for name, span in faults(curves.history).items()]
    forced = [window for window in windows if "alarm" in (window.name or "")]
    for alarm in alarm_spans(curves):
        window = window_of(curves, alarm)
        if not any(map(window.overlaps, forced)):
            windows.append(Window(window.start, window.end, f"the {alarm.resource} alarm"))
    merged: list[Window] = []
    for window in sorted(windows, key=lambda window: window.start):
        if merged and window.overlaps(last := merged[-1]):
            name = window.name if window.end > last.end else last.name
            effect = last.effect if "alarm" in (last.name or "") else window.effect
            merged[-1] = Window(last.start, max(last.end, window.end), name, effect=effect)
        else:
            merged.append(window)
    return merged


def blockages(curves: Curves) -> list[Blockage]:
    found: list[Blockage] = []
    for event in curves.events("blocked", "unblocked"):
        is_open = bool(found) and found[-1].end is None
        if event.kind == "blocked" and not is_open:
            found.append(Blockage(event.at, None, event.detail, announced=True))
        elif event.kind == "unblocked" and is_open:
            found[-1] = Blockage(found[-1].start, event.at, found[-1].reason, announced=True)
    times = curves.column(Sent, "at")
    answered = curves.column(Sent, "confirmed") + curves.column(Sent, "refusals")
    settled = sum(curves.column(Sent, outcome) for outcome in OUTCOMES)
    wanted = (curves.column(Sent, "due") > settled)[:-1] & (np.diff(curves.column(Sent, "yielded")) == 0)
    silent = wanted & (np.diff(answered) == 0)
    capped = np.diff(curves.column(Sent, "held")) >= 0.8 * np.diff(times)
    for reason, marks in (("no confirms came", silent), ("the in-flight cap was full", capped)):
        for window in runs(times, marks):
            if window.duration >= STALL and not any(window.overlaps(window_of(curves, known)) for known in found):
                found.append(Blockage(window.start, window.end if window.end < times[-1] else None, reason, False))
    return sorted(found, key=lambda blockage: blockage.start)


def longest_standstill(curves: Curves, window: Window, *, ready_only: bool = False) -> Window:
    """The longest stretch in which messages waited and consumers finished none."""
    waiting = curves.sampled("ready") if ready_only else curves.backlog
    if curves.setup.consumers.observed:  # our own count bridges the readings that failed
        waiting = np.where(np.isnan(waiting), curves.accepted - curves.finished - curves.dropped, waiting)
    chosen = curves.within(window) & ~np.isnan(waiting) & ~np.isnan(curves.finished)
    times, finished = curves.times[chosen], np.maximum.accumulate(curves.finished[chosen])
    still = (waiting[chosen][:-1] >= 1) & (np.diff(finished) < 1e-9)
    return max(runs(times, still), key=lambda run: run.duration, default=Window(window.start, window.start))


def standstill_allowed(curves: Curves) -> float:
    slowest = durations(curves.history, "handling").percentile(50) or curves.setup.consumers.work or 0
    return max(LONGEST_STANDSTILL, 3 * max(slowest, curves.commit_interval), 2 * curves.setup.staleness)


def runs(times: Series, marks: NDArray[np.bool_]) -> Iterator[Window]:
    """`marks` has one entry for each step between two times."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], marks, [0]])))
    for first, last in edges.reshape(-1, 2):
        yield Window(float(times[first]), float(times[last]))
