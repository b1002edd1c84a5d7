"""Runs the trials of a capacity search, each on an empty queue."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from .. import arguments
from ..analysis import wording as say
from ..analysis.capacity.result import Capacity, Trial
from ..analysis.capacity.scaling import Scaling
from ..analysis.capacity.search import LOWEST_RATE, OVERLOAD, Search, Step, conclude, next_step
from ..analysis.capacity.trial import duration_needed, trial_of, usual_backlog
from ..analysis.checks.lag import lag_bounded
from ..analysis.measures.drain import IN_FLIGHT
from ..analysis.verdict import Check, as_checks
from ..arguments import Duration
from ..brokers.queue import Queue
from ..consumers.base import MAX_COUNT, Consumers
from ..consumers.workers import Workers
from ..errors import UsageError
from ..load.messages import Messages
from ..load.phases import MAX_RATE, Phase, idle, steady
from ..recording.causes import EventKind
from ..recording.recording import Recording
from .drain import LONGEST
from .live import LiveRun, Observer
from .plan import RunPlan, SharedOptions
from .proxy import Proxies

SHORTEST_TRIAL = 5
START, STRIDE = 100.0, 4.0
GENTLE_START, GENTLE_STRIDE = 10.0, 2.0  # for a queue whose backlog we cannot discard


class SearchOptions(SharedOptions, total=False):
    start: float
    duration: Duration
    tolerance: float | str
    max_rate: float
    max_trials: int
    timeout: Duration
    on_trial: Callable[[Trial], None]
    messages: Messages


class Searcher:
    """Runs capacity searches on one queue. It checks all its arguments before the first trial."""

    def __init__(
        self,
        queue: Queue,
        consumers: Consumers | None,
        expect: Check | Sequence[Check],
        options: SearchOptions,
        observer: Observer,
        metrics: str = "",
        proxies: Proxies | None = None,
    ) -> None:
        if not isinstance(queue, Queue):
            raise arguments.refuse("queue", queue, "one queue from a cluster fixture")
        if not isinstance(consumers, Consumers | None):
            raise arguments.refuse("consumers", consumers, "Workers, Command, Container or None")
        for name in options:
            arguments.choice("an option of the search", name, SearchOptions.__annotations__)
        self._queue, self._consumers, self._observer, self._metrics = queue, consumers, observer, metrics
        self._proxies = proxies
        self._checks = trial_checks(expect)
        self._run_options: dict[str, Any] = dict(options)
        self._on_trial = self._run_options.pop("on_trial", lambda trial: None)
        self._start_given = "start" in options
        self._search = checked_search(self._run_options, gentle=not queue.ours)
        RunPlan(queue, steady(1, 1), consumers, expect=self._checks, **self._run_options)
        self._usual_backlog = 0.0  # what other producers keep in a queue whose consumers keep up
        self.last: Recording | None = None

    def capacity(self, needed: float | None = None) -> Capacity:
        if needed is not None and needed > self._search.max_rate:
            raise UsageError(f"{say.rate(needed)} are needed, and max_rate allows {say.rate(self._search.max_rate)}")
        return self._find(self._consumers, None, needed)

    def scaling(self, counts: Iterable[int], target: float | None) -> Scaling:
        consumers = self._consumers
        if consumers is None:
            raise UsageError("a sweep over consumer counts needs consumers that it can start")
        given = list(counts) if isinstance(counts, Iterable) and not isinstance(counts, str) else []
        if not given:
            raise arguments.refuse("counts", counts, "a list of consumer counts, such as [1, 2, 4]")
        target = None if target is None else arguments.number("target", target, low=LOWEST_RATE)
        curve = Scaling({}, target, partitions=self._queue.partitions)

        def measured(curve: Scaling, count: int) -> Scaling:
            point = self._find(consumers.with_count(count), curve.expected_at(count), None)
            return replace(curve, points=dict(sorted({**curve.points, count: point}.items())))

        for count in sorted({arguments.whole("each count", count, low=1, high=MAX_COUNT) for count in given}):
            curve = measured(curve, count)
        # A count that lies between those given is tried, so that the answer is measured and not read off a line.
        between = curve.estimate_for(curve.target) if curve.target else None
        if between and between not in curve.points and between < max(curve.points):
            curve = measured(curve, between)
        return curve

    def _find(self, consumers: Consumers | None, expected: float | None, needed: float | None) -> Capacity:
        search, began = self._search_for(consumers, expected, needed), time.monotonic()
        trials: list[Trial] = []
        obstacle = ""
        while isinstance(step := next_step(search, trials, time.monotonic() - began), Step):
            if obstacle := self._clear(consumers, step.rate, search.timeout - (time.monotonic() - began)):
                step = f"{obstacle}, which would distort the next trial"
                break
            self.last = self._run(consumers, steady(step.rate, step.duration), self._drain(step))
            trials.append(trial_of(self.last, self._checks))
            self._on_trial(trials[-1])
            if any(event.kind == EventKind.CONSUMER_EXITED for event in self.last.events):
                step = obstacle = "a consumer exited"
                break
        found = conclude(search, trials, step)
        if trials and self._queue.ours:
            self._queue.discard_backlog()
        elif trials and not obstacle and (left := self._clear(consumers, 0, LONGEST)):
            found = replace(found, note=". ".join(filter(None, [found.note, f"After the last trial, {left}"])))
        return replace(
            found,
            broker=self._queue.cluster.broker,
            queue=self._queue.name,
            consumers=consumers.count if consumers else None,
            checks=tuple(check.name for check in self._checks),
        )

    def _search_for(self, consumers: Consumers | None, expected: float | None, needed: float | None) -> Search:
        work = consumers.setup.work if consumers else None
        start = needed if needed and self._queue.ours else self._search.start
        if expected is None and consumers and work:
            expected = min(consumers.count, self._queue.partitions or consumers.count) / work
            expected = None if expected > 20 * START else expected  # then something else is likely to be the limit
        if self._start_given and not self.last:
            start = self._search.start
        elif expected:
            start = expected * OVERLOAD
        stale = 0 if isinstance(consumers, Workers) else self._queue.staleness
        duration = max(self._search.duration, duration_needed(stale, work))
        return replace(self._search, start=min(start, needed or start), duration=duration, needed=needed)

    def _drain(self, step: Step) -> float:
        if self._queue.ours and self._consumers and len(self._checks) == 1 and not self._queue.count_age:
            return 0.0
        return max(step.duration, *(check.watch for check in self._checks))

    def _clear(self, consumers: Consumers | None, rate: float, time_left: float) -> str:
        """Empties the queue for a trial. Returns what is in the way if that fails, or else ""."""
        queue = self._queue
        left = queue.backlog().total
        if left != 0 and queue.ours:
            queue.discard_backlog()
            left = queue.backlog().total
        in_flight = 0 if queue.ours else IN_FLIGHT * rate
        if left is None or left > in_flight + self._usual_backlog:
            waited = self._run(consumers, idle(0.1), None if time_left >= LONGEST else max(0, time_left))
            left = waited.backlog.final
            self._usual_backlog = 0 if queue.ours else usual_backlog(waited)
        if left is None:
            return "the backlog could not be read"
        return f"{say.counted(left, 'message')} did not drain" if left > in_flight + self._usual_backlog else ""

    def _run(self, consumers: Consumers | None, load: Phase, drain: float | None) -> Recording:
        plan = RunPlan(self._queue, load, consumers, drain=drain, **self._run_options)
        with LiveRun(plan, self._observer, self._metrics, faults=self._proxies) as live:
            pass
        return live.recording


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
