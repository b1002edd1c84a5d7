"""Stretches of a run: its phases, its faults, and its load as a whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from .. import arguments
from ..recording.causes import FaultKind
from ..recording.entries import FaultSpan, PhaseSpan
from ..recording.history import History

FAULT_KINDS = tuple(kind.value for kind in FaultKind)


class PhaseOrFault(Protocol):
    @property
    def kind(self) -> str: ...


Stretch = str | PhaseOrFault


@dataclass(frozen=True)
class Window:
    start: float
    end: float
    name: str | None = None
    phase: int | None = None
    effect: float | None = None  # of a fault: when it was verified to be on

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def later_half(self) -> "Window":
        return Window(self.start + self.duration / 2, self.end)

    @property
    def in_effect(self) -> "Window":
        return replace(self, start=self.start if self.effect is None else self.effect)

    def overlaps(self, other: "Window") -> bool:
        return self.start <= other.end and other.start <= self.end

    @property
    def during(self) -> str:
        return f" during {self.name}" if self.name else ""


def name_of(argument: str, stretch: Stretch | None) -> str | None:
    """The name of a phase or a fault, which may be given by name or as itself."""
    if stretch is None or isinstance(stretch, str):
        return stretch
    if not isinstance(kind := getattr(stretch, "kind", None), str):
        raise arguments.refuse(argument, stretch, "a phase or a fault, or its name")
    serial = getattr(stretch, "serial", None)
    return f"{kind}#{serial}" if serial else getattr(stretch, "name", None) or kind


def require_known(argument: str, name: str, phases: Sequence[PhaseSpan]) -> None:
    """Refuses a name that no phase has and no fault can get. It works before the run, when no fault is known."""
    if re.split(r"#|-\d+$", name)[0] not in FAULT_KINDS:
        arguments.choice(argument, name, [*(phase.name for phase in phases), *FAULT_KINDS])


def faults(history: History) -> dict[str, FaultSpan]:
    """A run's faults by name. The name is their kind, numbered if there are several of it."""
    spans = sorted(history.all(FaultSpan), key=lambda span: span.start)
    found = {}
    for span in spans:
        alike = [other for other in spans if other.kind == span.kind]
        found[span.kind if len(alike) == 1 else f"{span.kind}-{alike.index(span) + 1}"] = span
    return found


def fault_window(history: History, name: str, span: FaultSpan) -> Window:
    return Window(span.start, history.end if span.end is None else span.end, name, effect=span.effect)


def named(history: History, argument: str, name: str) -> Window:
    windows = {p.name: Window(p.start, p.end, p.name, n) for n, p in enumerate(history.setup.phases)}
    for label, span in faults(history).items():
        windows.setdefault(label, fault_window(history, label, span))
        if name == f"{span.kind}#{span.serial}":
            return fault_window(history, label, span)
    return windows[arguments.choice(argument, name, windows)]


def whole_run(history: History) -> Window:
    return Window(0.0, history.end)


def under_load(history: History) -> Window:
    """The run up to the end of the last phase that sends anything; the whole run if that is a first preload."""
    end = max((phase.end for phase in history.setup.phases if phase.messages), default=0.0)
    return Window(0.0, end) if end else whole_run(history)
