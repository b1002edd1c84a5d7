"""How many consumers a run had running over time, when they were replaced, and their consumer-seconds."""

import numpy as np

from ....recording.causes import DROPS_BY_BROKER, ConsumerEventKind, EventKind, FaultKind
from ....recording.entries import ConsumerEvent, Worked
from ...windows import Window, fault_window, faults
from ..timeline import Series, Timeline


def running_consumers(timeline: Timeline) -> tuple[Series, Series] | None:
    """Times, and the number of consumers from each until the next. None unless the run started the consumers.

    A consumer counts from its start, before it has attached, until it is asked to stop.
    """
    if (initial := timeline.setup.consumers.count) is None:
        return None
    if timeline.history.all(Worked):
        times, counts = (
            np.append(0, timeline.column(Worked, "at")),
            np.append(initial, timeline.column(Worked, "workers")),
        )
    elif initial and not timeline.programs:  # a recording that does not have its programs' lives
        return None
    else:
        starts, ends = (np.sort([getattr(p.life, edge) for p in timeline.programs]) for edge in ("start", "end"))
        times = np.unique([0.0, *starts, *ends])
        counts = np.searchsorted(starts, times, "right") - np.searchsorted(ends, times, "right")
    in_the_run = times < timeline.history.end
    return times[in_the_run], counts[in_the_run].astype(np.float64)


def consumer_seconds(timeline: Timeline) -> float | None:
    if (running := running_consumers(timeline)) is None:
        return None
    times, counts = running
    return float(counts @ np.diff(times, append=timeline.history.end))


def deploys(timeline: Timeline) -> list[Window]:
    spans = faults(timeline.history).values()
    return [fault_window(timeline.history, "deploy", span) for span in spans if span.kind == FaultKind.DEPLOY]


def since_last_change(timeline: Timeline, window: Window) -> Window | None:
    """The part of a window after the test's last deploy or scale-down in it, named for that. None if it has neither.

    An autoscaler's steps are no change: it is a part of the system, and would add consumers again.
    """
    changes = [(deploy.end, "deploy") for deploy in deploys(timeline) if deploy.start < window.end]
    steps = [event for event in timeline.events(EventKind.SCALED) if event.at < window.end]
    counts = [timeline.setup.consumers.count or 0, *(int(step.detail) for step in steps)]
    if not any(event.at < window.end for event in timeline.events(EventKind.AUTOSCALING)):
        changes += [(step.at, "scale-down") for step, was in zip(steps, counts, strict=False) if was > counts[-1]]
    at, name = max(changes, default=(window.start, ""))
    return Window(min(at, window.end), window.end, name) if at > window.start else None


def attached_before_and_after(curves: Timeline, fault: Window) -> tuple[int, int]:
    """Returns how many consumers were attached just before a fault, and how many at the end of the run."""
    end = curves.history.end
    return _attached(curves, Window(fault.start - 1, fault.start)), _attached(curves, Window(end - 1, end))


def _attached(curves: Timeline, window: Window) -> int:
    """The most consumers in a window. A program without a connection is left out, whatever the broker counts."""
    count = int(curves.known(curves.sampled("consumers"), window)[1].max(initial=0))
    running = [program for program in curves.programs if program.life.start <= window.start < program.life.end]
    if not running or not all(program.last.connects for program in running):
        return count
    connected = sum(bool(p.at(window.start).connections or p.gain("connects", window)) for p in running)
    return count if connected == len(running) else min(count, connected)


def involuntary_departures(curves: Timeline) -> list[ConsumerEvent]:
    """Returns the times at which a running program lost its subscription to the broker, or its place in the group."""
    kinds = (*DROPS_BY_BROKER, ConsumerEventKind.LEFT, ConsumerEventKind.EVICTED)
    return [event for program in curves.programs for event in program.events(*kinds) if event.at > 0]
