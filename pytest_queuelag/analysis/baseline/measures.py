"""The figures that a baseline keeps of a run and of a capacity search."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from ...recording.causes import EventKind
from ...recording.entries import PhaseSpan, Setup
from ...recording.recording import Recording
from .. import wording as say
from ..capacity.result import Capacity
from ..diagnosis.host import host_busy
from ..evidence.needs import WHOLE_LOAD, Requirement, first_flaw
from ..measures.curves import Curves
from ..measures.latency.time_lag import may_be_too_low, time_lag
from ..measures.messages.drain import drain_of
from ..windows import Window, named, whole_run
from .breakdown import breakdown_of
from .file import Entry, Measure, rounded

# Seconds by which one hiccup of a busy machine moves each figure.
LAG_NOISE = {50: 0.25, 99: 1.0}
DRAIN_NOISE = 0.6

Measures = dict[str, Measure]


def load_of(phases: Sequence[PhaseSpan], producer: str = "harness") -> str:
    """Describes a load, so that figures from different loads are not compared."""
    if producer == "locustfile":
        return f"a locustfile for {phases[-1].end:g} s"
    return ", then ".join(
        f"{p.messages} in {p.end - p.start:g} s" if p.end > p.start else f"{p.messages} at once" for p in phases
    )


def of_run(recording: Recording, load: str = "") -> Measures:
    """Returns a run's measures. `load` describes the planned load, which stays the same if a test ends it early."""
    found, several = {}, len(recording.queues) > 1
    for name, queue in recording.queues.items():
        curves = queue.curves
        its_load = load or load_of(curves.setup.phases, curves.setup.producer)
        breakdowns = (breakdown_of(queue),)
        for label, measure in (*_drains(curves, its_load), *_lags(curves, its_load)):
            found[f"{label} of {name}" if several else label] = replace(measure, breakdowns=breakdowns)
    return found


def of_capacity(capacity: Capacity, trial: Recording | None = None) -> Measure:
    """Returns a search's measure, with the breakdown of each stage of `trial`."""
    return Measure(
        value=rounded(capacity.rate) or None,
        unit="msg/s",
        load=f"a search by {' and '.join(sorted(capacity.checks))}",
        bound=None if capacity.high is None else rounded(capacity.high),
        remark="" if capacity.converged else capacity.note,
        breakdowns=tuple(map(breakdown_of, trial.queues.values())) if trial else (),
    )


def entry_of(results: Iterable[Measures], setups: Iterable[Setup]) -> Entry:
    """Collects a test's measures. A repeated name is numbered, so that adding a run at the end renames nothing."""
    measures: Measures = {}
    for result in results:
        holders: dict[int, str] = {}  # measures that share their breakdowns name the first of them
        for label, measure in result.items():
            names = (label if n == 1 else f"{label} #{n}" for n in range(1, len(measures) + 2))
            name = next(name for name in names if name not in measures)
            holder = holders.setdefault(id(measure.breakdowns), name) if measure.breakdowns else name
            measures[name] = measure if holder == name else replace(measure, breakdowns=(), breakdowns_in=holder)
    environment: dict[str, object] = {}
    for setup in setups:
        environment |= {**setup.machine, **setup.versions}
        environment |= {"broker": setup.broker, f"{setup.broker} nodes": setup.settings.get("nodes")}
    return Entry(measures=measures, environment={k: str(v) for k, v in sorted(environment.items()) if v is not None})


def _drains(curves: Curves, load: str) -> Iterator[tuple[str, Measure]]:
    """Yields the drain time after each phase that is followed by a lighter one, and after the whole load."""
    phases = curves.setup.phases
    bursts = [p.name for p, following in pairwise(phases) if _rate(p) > _rate(following) > 0]
    for name in (*bursts, None) if _waits_for_drain(curves) else bursts:
        drain = drain_of(curves, None if name is None else named(curves.history, "after", name))
        watched = Window(drain.since, drain.since + (drain.above if drain.back is None else drain.back))
        flaw = _flaw(curves, watched, Requirement.EVERY_READING if watched.duration > 1 else Requirement.NOTHING)
        value, bound = None if flaw else drain.seconds, None
        if not flaw and drain.dropped:
            flaw = f"{say.counted(drain.dropped, 'message')} left the queue without being processed"
        elif not flaw and value is None:
            flaw = f"{say.counted(round(drain.left), 'message')} had not drained after {say.span(drain.above)}"
            bound = rounded(drain.above)
        noise = rounded(_noise(DRAIN_NOISE, value) + curves.reporting_delay)
        value = None if value is None else rounded(value)
        measure = Measure(value=value, unit="s", load=load, noise=noise, bound=bound, remark=flaw or "")
        yield "drain time" + (f" after {name}" if name else ""), measure


def _lags(curves: Curves, load: str) -> Iterator[tuple[str, Measure]]:
    lags = time_lag(curves)
    needs = Requirement.EVERY_READING if lags.resolution else Requirement.NOTHING
    doubt = _flaw(curves, whole_run(curves.history), needs) or may_be_too_low(curves)
    for percentile, noise in LAG_NOISE.items():
        value, bound = lags.percentile(percentile), None
        flaw = doubt or ("no message was timed" if value is None else "")
        cut_off = value is not None and not lags.surely_within(value + noise, percentile)
        if not flaw and value is not None and cut_off and _waits_for_drain(curves):
            flaw, bound = f"{say.counted(lags.open, 'message')} never reached a consumer", rounded(value)
        measure = Measure(
            value=None if flaw or value is None else rounded(value),
            unit="s",
            load=load,
            noise=rounded(_noise(noise, value) + lags.resolution),
            bound=bound,
            remark=flaw,
        )
        yield f"p{percentile} time lag", measure


def _noise(usual: float, value: float | None) -> float:
    """Doubles the noise of a figure under 1 s: there was hardly a backlog, so it mostly measures the machine."""
    return 2 * usual if value is not None and value < 1 else usual


def _waits_for_drain(curves: Curves) -> bool:
    """Whether the run waits for its backlog to drain. If not, it is chance whether the last messages finish."""
    drain = curves.setup.settings.get("drain")
    return not isinstance(drain, int | float) or drain > DRAIN_NOISE


def _flaw(curves: Curves, window: Window, needs: Requirement) -> str | None:
    """Says why a measure cannot be trusted, if the run lacks what every measure needs or `window` lacks `needs`."""
    common = (
        Requirement.LOAD | Requirement.WORKERS_PACE | WHOLE_LOAD | Requirement.CONSUMPTION | Requirement.NO_HIDDEN_WORK
    )
    exited = next((event.detail for event in curves.events(EventKind.CONSUMER_EXITED)), None)
    flaw = exited or first_flaw(curves, whole_run(curves.history), common) or first_flaw(curves, window, needs)
    if not flaw and (busy := host_busy(curves)):
        return busy.cause
    return str(flaw).partition("\n")[0] if flaw else None


def _rate(phase: PhaseSpan) -> float:
    return phase.messages / (phase.end - phase.start) if phase.end > phase.start else float("inf")
