"""Turns the recording of one capacity trial into a Trial, and cross-checks its verdicts with the finish rate."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...recording.causes import EventKind
from ...recording.entries import Sent, Worked
from ...recording.recording import Recording
from .. import wording as say
from ..evidence.flaw import FlawKind
from ..evidence.load import broken_load, starved_workers
from ..evidence.own_producer import failed_to_enqueue
from ..evidence.readings import missing_samples
from ..evidence.sources import ProgressSource
from ..measures.curves import Curves
from ..measures.messages.drain import IN_FLIGHT
from ..measures.messages.rates import finish_rate
from ..measures.time.pace import BUSY, WARM_UP, pace_in
from ..measures.timeline import Series
from ..verdict import WORST_FIRST, Check, Verdict
from ..windows import Window, under_load, whole_run
from .result import Limit, Trial

COMMITS = 4.5  # intervals between commits or statistics that a trial needs
HANDLINGS = 8  # handling times that a trial needs
FIRST_FINISH_TIMEOUT = 45.0  # seconds after which consumers that have finished nothing are stuck, not slow
ALWAYS_BUSY = 0.99
NEGLIGIBLE = 0.002  # growth of this share of the arrivals is the jitter of readings
CLEAR = 0.03  # a shortfall of this share is an overload
FEW_MESSAGES = 500  # with fewer messages, the low points of the backlog are too coarse to show a slight overload


def trial_of(recording: Recording, checks: Sequence[Check], rate: float | None = None) -> Trial:
    """Judges a recording of one steady phase, stage by stage. The first of `checks` must be lag_bounded.

    `rate` is the load's, which an exchange may share out. All rates of the result are in messages of the load.
    """
    stages = sorted(recording.queues.values(), key=lambda stage: not stage.setup.arrivals_known)
    covered = [[stage for stage in stages if check.covers(stage.curves)] or stages for check in checks]
    (phase,) = max((stage.phases for stage in stages), key=lambda phases: phases[0].messages)
    rate = round(rate or phase.messages / phase.end, 6)
    trials: list[Trial] = []
    for stage in stages:
        own = [check for check, where in zip(checks, covered, strict=True) if any(stage is each for each in where)]
        trial = _of_a_stage(stage, stage.judge(*own))
        # A later stage gets only what the stages before it finish.
        passed_on = [t.finish_rate for t in trials if t.saturated and t.finish_rate and not stage.setup.arrivals_known]
        scale = min([rate, *passed_on]) / trial.rate if trial.rate else 1.0
        finish, ceiling = (figure and figure * scale for figure in (trial.finish_rate, trial.ceiling))
        trials.append(replace(trial, rate=rate, finish_rate=finish, ceiling=ceiling))
    return _deciding(trials)


def _deciding(trials: Sequence[Trial]) -> Trial:
    """The trial of the stage that did worst. Of two that are about as slow, that is the earlier one."""
    status = min((trial.status for trial in trials), key=WORST_FIRST.index)
    worst = [trial for trial in trials if trial.status == status]
    slowest = min((trial.finish_rate or 0 for trial in worst if trial.saturated), default=0)
    found = next((t for t in worst if t.saturated and (t.finish_rate or 0) <= slowest * (1 + CLEAR)), worst[0])
    if status == "pass":
        ceiling = min((trial.ceiling for trial in trials if trial.ceiling), default=None)
        found = replace(found, stage="", ceiling=ceiling, kept_up=min(trial.kept_up for trial in trials))
    peak = max((trial.peak_backlog for trial in trials if trial.peak_backlog is not None), default=None)
    return replace(found, peak_backlog=peak, needs=max(trial.needs for trial in trials))


def _of_a_stage(recording: Recording, verdicts: Sequence[Verdict]) -> Trial:
    curves = recording.curves
    (phase,) = curves.setup.phases
    rate = phase.messages / phase.end
    if not curves.evidence.arrivals_known:
        rate = _slope(*curves.known(curves.accepted, Window(WARM_UP * phase.end, phase.end))) or rate
    if not rate:
        return Trial(0, "inconclusive", phase.end, f"no message reached {curves.setup.queue}", stage=curves.setup.queue)
    trial = _measured(recording, curves, rate)
    load = under_load(curves.history)
    if flaw := broken_load(curves, load):
        limit: Limit = "generator" if flaw.kind is FlawKind.SLOW_GENERATOR else "unknown"
        return replace(trial, reason=flaw.text, limit=limit, saturated=False, ceiling=None)
    undecided = all(verdict.status != "fail" for verdict in verdicts)
    if undecided and curves.producer_errors(np.inf) and (flaw := failed_to_enqueue(curves, load)):
        return replace(trial, reason=flaw.text, limit="unknown", saturated=False, ceiling=None)
    if flaw := missing_samples(curves, load):
        trial = replace(trial, saturated=False, ceiling=None)
        if undecided:
            return replace(trial, reason=flaw.text)
    trial = _judged(trial, curves, verdicts)
    if trial.status == "pass":
        return trial
    if flaw_of_ours := starved_workers(curves, load) or _unsent(curves, trial):
        reason = str(flaw_of_ours)
        return replace(trial, status="inconclusive", reason=reason, limit="generator", saturated=False, too_short=False)
    return replace(trial, limit=_limit(recording, curves, trial, verdicts)) if trial.status == "fail" else trial


def duration_needed(reporting_delay: float, handling_time: float | None) -> float:
    """Returns how long a trial must be. `reporting_delay` is how late commits or stale statistics show progress."""
    return max(COMMITS * reporting_delay, HANDLINGS * (handling_time or 0))


def usual_backlog(recording: Recording) -> float:
    """Returns the backlog that other producers' traffic causes when nothing waits, from a run without load."""
    curves = recording.curves
    pace = pace_in(curves, whole_run(curves.history).later_half)
    return pace.count + pace.finish * (IN_FLIGHT + curves.commit_interval) if pace else 0.0


def _measured(recording: Recording, curves: Curves, rate: float) -> Trial:
    (phase,) = curves.setup.phases
    window = Window(WARM_UP * phase.end, phase.end)
    finish, busy = _finish_rate(curves, window), _busy(curves, window)
    handling = curves.setup.consumers.work or recording.handling_time.percentile(50) or _first_finish(curves)
    enqueued = 1 - float(curves.producer_errors(np.inf)) / max(1, phase.messages)
    finish = finish and finish / max(enqueued, CLEAR)  # in messages of the load, of which some may fail to be enqueued
    error = 0.4 / max(1.0, (finish or 0) * window.duration)
    if not curves.evidence.workers:
        error += curves.setup.sample_interval / 4 / window.duration
    # Consumers that speed up during the trial have not shown all that they can do.
    latest = max(finish or 0, _finish_rate(curves, window.later_half) or 0) if not curves.commit_interval else finish
    margin = error if busy is not None and busy >= ALWAYS_BUSY else error + CLEAR
    kept_up = _kept_up(curves, window, rate, finish, busy)  # a pause at the very end lowers the rate, but not this
    saturated = finish is not None and latest is not None and latest * (1 + margin) < rate and kept_up < 1
    finish_if_always_busy = finish / min(1.0, busy) if finish and busy else None
    if saturated and finish and latest:
        error += latest / finish - 1
    return Trial(
        rate=round(rate, 6),
        status="inconclusive",
        duration=phase.end,
        finish_rate=finish,
        saturated=saturated,
        ceiling=finish if saturated else finish_if_always_busy,
        peak_backlog=recording.backlog.peak,
        time_lag_p99=recording.time_lag.percentile(99),
        kept_up=kept_up,
        error=error,
        stage=curves.setup.queue,
        needs=duration_needed(0 if curves.evidence.workers else curves.reporting_delay, handling),
    )


def _judged(trial: Trial, curves: Curves, verdicts: Sequence[Verdict]) -> Trial:
    trend, *others = verdicts
    failures = [verdict for verdict in verdicts if verdict.status == "fail"]
    load = under_load(curves.history)
    crashed = bool(curves.events(EventKind.CONSUMER_EXITED))
    attached = bool(np.nan_to_num(curves.sampled("consumers")).any())
    if crashed or (failures and not attached and not trial.finish_rate):
        return replace(trial, status="fail", reason=failures[0].message, saturated=False)
    idle = trial.finish_rate is not None and trial.finish_rate * trial.duration < 0.5
    if idle and curves.gain(Sent, "confirmed", load) and not curves.gain(Worked, "failed", load):
        trial = replace(trial, finish_rate=0.0, needs=max(trial.needs, FIRST_FINISH_TIMEOUT))
    if not trial.long_enough:
        why = "the consumers finished nothing so far" if idle else "their commits or handling time need a longer trial"
        return replace(trial, reason=why, too_short=True)
    if trial.saturated and trend.status != "fail":
        short = f"only {say.rate(trial.finish_rate or 0)} were finished"
        if not failures and (_busy(curves, _steady(trial)) or 1) < BUSY:
            return replace(trial, reason=f"{short}, but the workers had time to spare", too_short=True)
        return replace(trial, status="fail", reason=f"{short}, so the backlog must grow")
    if trend.status == "fail" and not trial.saturated and all(others) and _catching_up(curves, trial):
        return replace(trial, reason="the backlog rose, but the consumers were catching up", too_short=True)
    if failures:
        return replace(trial, status="fail", reason=_headline(failures[0]), stage=failures[0].stage or trial.stage)
    if undecided := [verdict for verdict in verdicts if not verdict]:
        return replace(trial, reason=_headline(undecided[0]), too_short=not trend)
    return replace(trial, status="pass")


def _steady(trial: Trial) -> Window:
    return Window(WARM_UP * trial.duration, trial.duration)


def _headline(verdict: Verdict) -> str:
    return verdict.message.partition("\n")[0]


def _catching_up(curves: Curves, trial: Trial) -> bool:
    """Whether the consumers mostly outpace the load. Near capacity, the backlog of one hiccup looks like growth."""
    steps = np.linspace(WARM_UP * trial.duration, trial.duration, 6)
    paces = [finish_rate(curves, Window(start, end)) or 0 for start, end in pairwise(steps)]
    return not curves.commit_interval and float(np.median(paces)) > trial.rate


def _finish_rate(curves: Curves, window: Window) -> float | None:
    """Returns the slope of a line through all the counts, which is far more exact than the first and last alone."""
    if curves.commit_interval:
        return finish_rate(curves, window)
    if curves.progress is ProgressSource.WORKERS:
        at, counts = _within(window, curves.column(Worked, "at"), curves.column(Worked, "processed"))
    else:
        at, counts = curves.known(curves.finished, window)
    return _slope(at, counts)


def _slope(at: Series, counts: Series) -> float | None:
    return max(0.0, round(float(np.polyfit(at, counts, 1)[0]), 4)) if len(at) > 2 else None


def _first_finish(curves: Curves) -> float:
    """Estimates the handling time of consumers that we cannot observe, from the wait for their first finish."""
    at, finished = curves.known(curves.finished, Window(0, np.inf))
    for_good = np.minimum.accumulate(finished[::-1])[::-1] >= 0.99
    if curves.evidence.workers or not for_good.any():
        return 0.0
    return max(0.0, float(at[np.argmax(for_good)]) - curves.reporting_delay - curves.setup.sample_interval)


def _unsent(curves: Curves, trial: Trial) -> str | None:
    """Says so if the generator was falling behind. A slight shortfall makes no message late in a short trial."""
    window = _steady(trial)
    waited = sum(curves.gain(Sent, field, window) for field in ("held", "yielded", "shed"))
    growth = _growth(*_owed(curves, window, "sent"))
    if waited or growth <= trial.rate * CLEAR / 3:
        return None
    return f"the load generator fell behind by {say.rate(growth)}, although the broker had room"


def _owed(curves: Curves, window: Window, stage: str) -> tuple[Series, Series]:
    """Messages that were due and not yet sent, or not yet confirmed."""
    at = curves.column(Sent, "at")
    failed = curves.producer_errors(at) if stage == "confirmed" else 0
    return _within(window, at, curves.column(Sent, "due") - curves.column(Sent, stage) - failed)


def _within(window: Window, at: Series, values: Series) -> tuple[Series, Series]:
    inside = (at >= window.start) & (at <= window.end)
    return at[inside], values[inside]


def _busy(curves: Curves, window: Window) -> float | None:
    pace = pace_in(curves, window)
    return pace.busy if pace else None


def _kept_up(curves: Curves, window: Window, rate: float, finish: float | None, busy: float | None) -> float:
    """Returns the share of the rate that left no growth, on the worst partition: the others cannot help it."""
    in_all = _growth(*curves.known(curves.unserved, window))
    growths = [in_all / rate, _growth(*_owed(curves, window, "confirmed")) / rate]
    at, ends, positions = curves.partition_offsets
    inside = (at >= window.start) & (at <= window.end)
    if inside.sum() > 2:
        at, ends, lags = at[inside], ends[inside], (ends - positions)[inside]
        arrivals = (ends[-1] - ends[0]) / (at[-1] - at[0])
        growths += [min(in_all, _growth(at, lags[:, n])) / arrivals[n] for n in np.flatnonzero(arrivals)]
    if finish is not None and (rate * window.duration < FEW_MESSAGES if busy is None else busy >= ALWAYS_BUSY):
        growths.append(1 - finish / rate)
    worst = float(max(growths))
    return 1.0 if worst <= NEGLIGIBLE and (busy or 0) < ALWAYS_BUSY else float(np.clip(1 - worst - NEGLIGIBLE, 0, 1))


def _growth(at: Series, backlog: Series) -> float:
    """Returns the growth per second between the lowest readings of each half, which commits and hiccups spare."""
    half = len(at) // 2
    if not half:
        return 0.0
    return float((backlog[half:].min() - backlog[:half].min()) / (at[half] - at[0]))


def _limit(recording: Recording, curves: Curves, trial: Trial, verdicts: Sequence[Verdict]) -> Limit:
    """Says what held back a trial that failed."""
    window = _steady(trial)
    busy, limits = _busy(curves, window), curves.setup.limits
    if curves.events(EventKind.CONSUMER_EXITED):
        return "consumers"
    if not trial.saturated and verdicts[0].status != "fail":
        if any(verdict.check == "publish_latency_below" and verdict.status == "fail" for verdict in verdicts):
            return "broker"
        confirming = recording.publish_latency.percentile(99) or 0
        about_lag = any(verdict.check == "time_lag_below" and verdict.status == "fail" for verdict in verdicts)
        return "broker" if about_lag and confirming > (trial.time_lag_p99 or np.inf) / 2 else "consumers"
    if busy is not None and busy >= ALWAYS_BUSY:
        return "consumers"
    # A queue with a limit refuses because its consumers are slow. Any other shortfall is the broker's.
    shut_out = _growth(*_owed(curves, window, "confirmed")) > max(0.0, _growth(*curves.known(curves.backlog, window)))
    if shut_out and curves.refused.any() and (limits.max_length or limits.max_bytes):
        return "consumers"
    starved = busy is not None and busy < BUSY and bool(trial.finish_rate) and _evenly_shared(curves)
    return "broker" if shut_out or starved else "consumers"


def _evenly_shared(curves: Curves) -> bool:
    """Whether the load is spread evenly. If not, one worker can be overloaded while the average has time to spare."""
    if not (partitions := curves.setup.partitions):
        return True
    _, ends, _ = curves.partition_offsets
    if not len(ends):
        return False
    arrived, serving = ends[-1] - ends[0], min(partitions, curves.setup.consumers.count or 1)
    return partitions % serving == 0 and bool(BUSY * arrived.max() <= arrived.mean())
