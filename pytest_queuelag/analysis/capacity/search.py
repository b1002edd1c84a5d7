"""Chooses the next trial of a capacity search, or ends it. Both are pure functions of the trials so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .. import wording as say
from .result import Capacity, Limit, Trial

LOWEST_RATE = 0.05
MIN_MESSAGES = 40  # that a trial sends
OVERLOAD = 1.12  # enough to saturate consumers within a short trial
MILD_OVERLOAD = 1.35  # a heavier overload may itself slow them, so what they finish then is no upper bound
RESOLUTION = 0.01  # rates closer together than this are the same
LOWER_BOUND_TOLERANCE = 0.25  # applies when the generator is the limit


@dataclass(frozen=True)
class Search:
    start: float
    duration: float = 10.0
    tolerance: float = 0.05
    max_rate: float = 100_000.0
    max_trials: int = 20
    timeout: float = 900.0
    stride: float = 4.0  # the factor by which the rate rises after a pass, if nothing suggests a better one
    needed: float | None = None  # the search ends once it is known whether this rate holds


@dataclass(frozen=True)
class Step:
    rate: float
    duration: float


class Bracket:
    """The range in which the trials put the capacity. Where they contradict each other, the worse answer stands."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.failures = sorted((t for t in trials if t.status == "fail"), key=lambda t: t.rate)
        failed = self.failures[0].rate if self.failures else math.inf
        self.passes = sorted((t for t in trials if t.status == "pass" and t.rate < failed), key=lambda t: t.rate)
        self.passed = self.passes[-1].rate if self.passes else 0.0
        self.low, self.high = max((t.proved for t in self.passes), default=0.0), failed
        for trial in self.failures:
            finish = trial.finish_rate or 0.0
            # Consumers that kept up with clearly more were only having a bad moment, or slowed by the overload.
            if _measures_consumers(trial) and self.low < 1.05 * finish:
                self.low, self.high = min(self.low, finish), min(self.high, finish * (1 + RESOLUTION + trial.error))
        inconclusive = [t for t in trials if t.status == "inconclusive" and t.long_enough]
        repeated = [t for t in inconclusive if sum(_same(t.rate, other.rate) for other in inconclusive) > 1]
        # The lowest rate that was inconclusive twice. It proves nothing, but the search does not go above it.
        self.undecided = min(
            (t for t in repeated if self.passed < t.rate < self.high), key=lambda t: t.rate, default=None
        )
        self.top = self.undecided.rate if self.undecided else self.high

    def within(self, tolerance: float) -> bool:
        return self.low >= self.high * (1 - tolerance)


def next_step(search: Search, trials: Sequence[Trial], elapsed: float = 0.0) -> Step | str:
    """Returns the next trial to run, or else why the search ends: "" if it has found its answer."""
    bracket, needed = Bracket(trials), search.needed
    answered = bracket.within(search.tolerance) if needed is None else not bracket.low < needed < bracket.high
    if answered:
        return ""
    if isinstance(rate := _next_rate(search, trials, bracket), str):
        return rate
    if len(trials) >= search.max_trials:
        return f"it used its {say.counted(search.max_trials, 'trial')}; allow more with max_trials"
    rate = min(float(f"{max(rate, LOWEST_RATE):.4g}") if rate != search.needed else rate, search.max_rate)
    earlier = [t for t in trials if _same(t.rate, rate) and (t.too_short or t.status == "pass")]
    duration = max(
        search.duration,
        MIN_MESSAGES / rate,
        *(t.needs for t in trials),
        *(2 * t.duration for t in earlier if t.long_enough),
    )
    duration = math.ceil(round(duration * rate, 6)) / rate  # whole messages, so that the rate is exact
    if elapsed + duration > search.timeout:
        return f"a trial of {say.span(duration)} would overrun its {say.span(search.timeout)}; allow more with timeout"
    return Step(rate, duration)


def conclude(search: Search, trials: Sequence[Trial], why_over: str) -> Capacity:
    bracket = Bracket(trials)
    limit: Limit = bracket.failures[0].limit if bracket.failures else "unknown"
    high = bracket.high if bracket.failures else None
    if why_over and bracket.undecided and bracket.undecided.limit == "generator":
        limit, high = "generator", None
    elif why_over and high is None and bracket.passed >= search.max_rate * (1 - 1e-6):
        limit = "max_rate"
    note = f"the search did not converge: {why_over}" if why_over else ""
    stage = "" if high is None else bracket.failures[0].stage
    return Capacity(bracket.low, high, limit, tuple(trials), not why_over, note, search.needed, stage=stage)


def _next_rate(search: Search, trials: Sequence[Trial], bracket: Bracket) -> float | str:
    if not trials:
        return search.start
    last, undecided = trials[-1], bracket.undecided
    if last.status == "fail" and last.finish_rate == 0 and not bracket.passes:
        return f"nothing was finished in {say.span(last.duration)}"
    if last.status == "inconclusive" and not (undecided and _same(undecided.rate, last.rate)):
        return _after_inconclusive(search, trials, bracket)
    if undecided and not bracket.passes and len({t.rate for t in trials if t.status == "inconclusive"}) > 2:
        return f"no trial gave an answer: {last.reason}"
    if undecided and bracket.passed >= undecided.rate * (
        1 - (LOWER_BOUND_TOLERANCE if undecided.limit == "generator" else search.tolerance)
    ):
        return f"trials at {say.rate(undecided.rate)} gave no answer: {undecided.reason}"
    if bracket.top <= LOWEST_RATE * (1 + RESOLUTION):
        return f"not even {say.rate(LOWEST_RATE)} passed"
    if bracket.top == math.inf:
        return _upwards(search, bracket)
    if bracket.passed >= bracket.top * (1 - search.tolerance / 2):  # that rate passed, but proved a lower one
        return min(bracket.passed, bracket.top * (1 - search.tolerance / 2))
    rate = _aimed(search, bracket) or _halfway(bracket)
    if search.needed and bracket.passed < search.needed < bracket.top * (1 - 1e-6):
        return min(search.needed, max(rate, bracket.passed * search.stride))
    return rate


def _after_inconclusive(search: Search, trials: Sequence[Trial], bracket: Bracket) -> float:
    last = trials[-1]
    if not last.long_enough:
        if last.finish_rate == 0:
            return max(min(last.rate, 1.0), bracket.passed)
        if last.finish_rate and last.rate > MILD_OVERLOAD * OVERLOAD * last.finish_rate:
            return max(OVERLOAD * last.finish_rate, bracket.passed * OVERLOAD)
        return last.rate
    is_first = not any(t.too_short and t.long_enough for t in trials[:-1])
    if last.too_short and is_first and bracket.top == math.inf and search.needed is None:
        return last.rate * OVERLOAD**2  # it is close to capacity, where a clear overload tells more than a long trial
    return last.rate


def _upwards(search: Search, bracket: Bracket) -> float | str:
    best = bracket.passes[-1]
    if best.rate >= search.max_rate * (1 - 1e-6):
        return f"{say.rate(search.max_rate)} passed, and max_rate allows no more"
    rate = best.rate * search.stride
    if best.ceiling:
        rate = min(max(best.ceiling, best.rate) * OVERLOAD, best.rate * search.stride**2 / 2)
    if search.needed is None:
        return rate
    # If the needed rate passed but proved a lower one, the next trial is a little above it.
    return min(rate, search.needed if best.rate < search.needed * (1 - 1e-6) else best.rate * (1 + 3 * RESOLUTION))


def _aimed(search: Search, bracket: Bracket) -> float | None:
    """Aims just above what saturated consumers finished, to measure that well, and then just below it."""
    first = bracket.failures[0] if bracket.failures else None
    if not first or not first.finish_rate or not (first.saturated or first.kept_up < 1 - RESOLUTION):
        return None
    estimate = first.finish_rate
    second = next((t for t in bracket.failures[1:] if t.saturated and t.finish_rate), None)
    if second and second.finish_rate and _measures_consumers(second) and not _same(second.rate, first.rate):
        # With uneven shares, consumers that have time to spare finish more as more arrives.
        slope = (second.finish_rate - estimate) / (second.rate - first.rate)
        if 0.2 < slope < 0.9:
            estimate = max(estimate / 4, (estimate - slope * first.rate) / (1 - slope))
    below = estimate * (1 - search.tolerance / 2)
    for rate in (below,) if first.rate <= MILD_OVERLOAD * first.finish_rate else (estimate * OVERLOAD, below):
        if bracket.passed * (1 + RESOLUTION) < rate < bracket.top * (1 - RESOLUTION):
            return rate
    return None


def _halfway(bracket: Bracket) -> float:
    if bracket.passed:
        return math.sqrt(bracket.passed * bracket.top)
    misses = sum(not trial.saturated for trial in bracket.failures)
    if misses <= 1 and not bracket.undecided:
        return bracket.top * 0.8
    return bracket.top * (0.5 if misses == 2 else 0.25)


def _measures_consumers(trial: Trial) -> bool:
    """Whether a trial's finish rate is the consumers' capacity: they were saturated, by a mild overload."""
    return trial.saturated and trial.limit == "consumers" and trial.rate <= MILD_OVERLOAD * (trial.finish_rate or 0)


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=RESOLUTION / 4)
