"""Runs the trials of a capacity search, each on empty queues."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from .. import arguments
from ..analysis import wording as say
from ..analysis.capacity.result import Capacity, Trial
from ..analysis.capacity.scaling import Scaling
from ..analysis.capacity.search import LOWEST_RATE, OVERLOAD, Search, Step, conclude, next_step
from ..analysis.capacity.trial import duration_needed, trial_of
from ..analysis.checks.lag import lag_bounded
from ..analysis.verdict import Check, as_checks
from ..arguments import Duration
from ..brokers.queue import Queue, Target
from ..consumers.base import MAX_COUNT
from ..consumers.workers import Workers
from ..errors import UsageError
from ..load.phases import MAX_RATE, steady
from ..recording.causes import EventKind
from ..recording.recording import Recording
from .control.proxy import Proxies
from .observer import Observer
from .plan import ConsumersByQueue
from .trials import Stages, TrialOptions, Trials

SHORTEST_TRIAL = 5
START, STRIDE = 100.0, 4.0
FAST_START = 800.0  # for simulated workers that may be faster than their broker
GENTLE_START, GENTLE_STRIDE = 10.0, 2.0  # for a queue whose backlog we cannot discard


class SearchOptions(TrialOptions, total=False):
    start: float
    duration: Duration
    tolerance: float | str
    max_rate: float
    max_trials: int
    timeout: Duration
    on_trial: Callable[[Trial], None]


class Searcher:
    """Runs capacity searches on one queue or several. It checks all its arguments before the first trial."""

    def __init__(
        self,
        target: Target,
        consumers: ConsumersByQueue,
        expect: Check | Sequence[Check],
        options: SearchOptions,
        observer: Observer,
        metrics: str = "",
        proxies: Proxies | None = None,
    ) -> None:
        for name in options:
            arguments.choice("an option of the search", name, SearchOptions.__annotations__)
        self._target, self._checks = target, trial_checks(expect)
        self._on_trial = options.get("on_trial", lambda trial: None)
        self._start_given = "start" in options
        self._trials = trials = Trials(
            target, consumers, options, observer, metrics, proxies or Proxies(), self._checks
        )
        self._stages, self._labels, self._ours = trials.stages, trials.labels, trials.ours
        self._search = checked_search(dict(options), gentle=not self._ours)
        self.last: Recording | None = None
        self._recordings: dict[Trial, Recording] = {}  # of each search, the trial that is nearest to its capacity

    def capacity(self, needed: float | None = None) -> Capacity:
        if needed is not None and needed > self._search.max_rate:
            raise UsageError(f"{say.rate(needed)} are needed, and max_rate allows {say.rate(self._search.max_rate)}")
        counts = [consumers.count for consumers in self._stages.values() if consumers]
        return replace(self._find(self._stages, None, needed), consumers=counts[0] if len(counts) == 1 else None)

    def scaling(self, counts: Iterable[int], target: float | None, stage: Queue | None = None) -> Scaling:
        queue, consumers = self._trials.stage(stage, "scaling()")
        given = list(counts) if isinstance(counts, Iterable) and not isinstance(counts, str) else []
        if not given:
            raise arguments.refuse("counts", counts, "a list of consumer counts, such as [1, 2, 4]")
        target = None if target is None else arguments.number("target", target, low=LOWEST_RATE)
        curve = Scaling({}, target, queue.partitions, self._labels[queue] if len(self._stages) > 1 else "")

        def measured(curve: Scaling, count: int) -> Scaling:
            point = self._find({**self._stages, queue: consumers.with_count(count)}, curve.expected_at(count), None)
            return replace(curve, points=dict(sorted({**curve.points, count: replace(point, consumers=count)}.items())))

        for count in sorted({arguments.whole("each count", count, low=1, high=MAX_COUNT) for count in given}):
            curve = measured(curve, count)
        # A count that lies between those given is tried, so that the answer is measured and not read off a line.
        between = curve.estimate_for(curve.target) if curve.target else None
        if between and between not in curve.points and between < max(curve.points):
            curve = measured(curve, between)
        return curve

    def recording_at(self, capacity: Capacity) -> Recording | None:
        """Returns the recording of a search's highest passing trial, or of its lowest trial if none passed."""
        return self._recordings.get(_nearest(capacity.trials)) if capacity.trials else None

    def _find(self, stages: Stages, expected: float | None, needed: float | None) -> Capacity:
        search, began = self._search_for(stages, expected, needed), time.monotonic()
        trials: list[Trial] = []
        nearest: dict[Trial, Recording] = {}
        obstacle = ""
        while isinstance(step := next_step(search, trials, time.monotonic() - began), Step):
            if obstacle := self._trials.clear(stages, step.rate, search.timeout - (time.monotonic() - began)):
                step = f"{obstacle}, which would distort the next trial"
                break
            self.last = self._trials.run(steady(step.rate, step.duration), stages, self._drain(step))
            if any(stage.curves.events(EventKind.SERVICE_EXITED) for stage in self.last.queues.values()):
                self.last.expect(*self._checks)  # which raises: without the service there is nothing to measure
            trials.append(trial_of(self.last, self._checks, step.rate))
            if trials[-1] is _nearest(trials):
                nearest = {trials[-1]: self.last}
            self._on_trial(trials[-1])
            if any(stage.curves.events(EventKind.CONSUMER_EXITED) for stage in self.last.queues.values()):
                step = obstacle = "a consumer exited"
                break
        found = conclude(search, trials, step)
        self._recordings |= nearest
        for queue in stages:
            if trials and queue.ours:
                queue.discard_backlog()
        if trials and not self._ours and not obstacle and (left := self._trials.clear(stages, 0)):
            found = replace(found, note=". ".join(filter(None, [found.note, f"After the last trial, {left}"])))
        return replace(
            found,
            broker=self._target.cluster.broker,
            queue=self._target.name,
            checks=tuple(check.name for check in self._checks),
            stages=tuple(self._labels.values()),
        )

    def _search_for(self, stages: Stages, expected: float | None, needed: float | None) -> Search:
        start = needed if needed and self._ours else self._search.start
        duration, paces = self._search.duration, []
        for queue, consumers in stages.items():
            work = consumers.setup.work if consumers else None
            duration = max(duration, duration_needed(0 if isinstance(consumers, Workers) else queue.staleness, work))
            if consumers and work:
                paces.append(min(consumers.count, queue.partitions or consumers.count) / work)
        if expected is None and paces and min(paces) <= 20 * START:  # above that, something else is likely the limit
            expected = min(paces)
        elif paces and self._ours and not needed:
            start = FAST_START
        if self._start_given and not self.last:
            start = self._search.start
        elif expected:
            start = expected * OVERLOAD
        return replace(self._search, start=min(start, needed or start), duration=duration, needed=needed)

    def _drain(self, step: Step) -> float:
        counts_are_old = any(queue.count_age for queue in self._stages)
        if self._ours and any(self._stages.values()) and len(self._checks) == 1 and not counts_are_old:
            return 0.0
        return max(step.duration, *(check.watch for check in self._checks))


def _nearest(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.rate if trial.status == "pass" else -trial.rate)


def trial_checks(expect: Check | Sequence[Check]) -> tuple[Check, ...]:
    """The checks on each trial. They always include lag_bounded: a rate at which the backlog grows is no capacity."""
    given = as_checks(expect)
    if any(check.name == "throughput_at_least" for check in given):
        raise UsageError("a search sets the rate itself, so throughput_at_least does not apply: ask for headroom")
    return lag_bounded(), *(check for check in given if check.name != "lag_bounded")


def checked_search(options: dict[str, Any], *, gentle: bool) -> Search:
    """Removes the search's options from `options`, leaving those of a run, and returns them checked."""
    defaults = Search(GENTLE_START, stride=GENTLE_STRIDE) if gentle else Search(START, stride=STRIDE)
    given = {
        name: options.pop(name, getattr(defaults, name))
        for name in ("start", "duration", "tolerance", "max_rate", "max_trials", "timeout")
    }
    search = replace(
        defaults,
        start=arguments.number("start", given["start"], low=LOWEST_RATE, high=MAX_RATE),
        duration=arguments.seconds("duration", given["duration"]),
        tolerance=arguments.share("tolerance", given["tolerance"]),
        max_rate=arguments.number("max_rate", given["max_rate"], low=LOWEST_RATE, high=MAX_RATE),
        max_trials=arguments.whole("max_trials", given["max_trials"], low=1),
        timeout=arguments.seconds("timeout", given["timeout"]),
    )
    if search.duration < SHORTEST_TRIAL:
        raise arguments.refuse("duration", given["duration"], f"{SHORTEST_TRIAL} s or more, for a trend to show")
    if not 0.02 <= search.tolerance <= 0.5:
        raise arguments.refuse("tolerance", given["tolerance"], "from 2% to 50%")
    if search.timeout <= search.duration:
        raise arguments.refuse("timeout", given["timeout"], f"longer than one trial of {say.span(search.duration)}")
    return search
