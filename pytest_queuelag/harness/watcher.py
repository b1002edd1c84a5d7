"""Watches queues that belong to someone else, for any length of time, and changes nothing."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ..analysis import wording as say
from ..analysis.evidence import flaws as evidence
from ..analysis.evidence import old_counts
from ..analysis.measures.curves import Curves
from ..analysis.measures.drain import forecast
from ..analysis.trend import Trend, assess
from ..analysis.windows import Window
from ..brokers.clients import Backlog
from ..brokers.queue import Queue
from ..recording.causes import DropCause
from ..recording.entries import End, Health, Sample, Setup, Tally, Worked
from ..recording.history import History
from ..reporting.prometheus.metrics import QueueMetrics, Reading
from .readings import Readings, described
from .sampler import Sampler

MOST_READINGS = 1200


@dataclass(frozen=True)
class Outlook:
    """One queue now. None is unknown, and for `drain_seconds` also never."""

    name: str
    trend: str
    reason: str
    growth_per_second: float | None
    drain_seconds: float | None
    backlog: int | None
    consumers: int | None
    arrived_per_second: float | None
    finished_per_second: float | None
    oldest_seconds: float | None
    oldest_may_be_older: bool
    alarms: list[str] | None
    error: str | None


class Lookout:
    """What has been seen of one queue in the last `window` seconds. Any thread may call it."""

    def __init__(self, setup: Setup, window: float) -> None:
        self._window, self._spacing = window, window / MOST_READINGS
        self._setup = replace(setup, sample_interval=max(setup.sample_interval, self._spacing))  # of those kept
        self._metrics = QueueMetrics(setup)
        self._lock = threading.Lock()
        self._kept: deque[tuple[Sample, int | None]] = deque()  # each with the count of finished messages
        self._tally: Tally | None = None
        self._finished = 0
        self._perils: dict[str, float] = {}  # when each last struck

    def note(self, sample: Sample, tally: Tally | None = None, peril: str | None = None) -> None:
        with self._lock:
            if peril:
                self._perils[peril] = sample.at
            if tally:  # the broker's count starts again when a node does
                self._finished += max(0, tally.finished - (self._tally or tally).finished)
                self._tally = tally
                self._metrics.add(Worked(at=sample.at, workers=sample.consumers or 0, processed=self._finished))
            self._metrics.add(sample)
            kept = self._kept
            if len(kept) > 1 and kept[-1][0].at - kept[-2][0].at < self._spacing:
                kept.pop()
            kept.append((sample, self._metrics.finished if tally or sample.ends else None))
            while kept[0][0].at < sample.at - self._window:
                kept.popleft()

    def note_health(self, health: Health) -> None:
        with self._lock:
            self._metrics.add(health)

    def readings(self) -> list[Reading]:
        with self._lock:
            return list(self._metrics.readings())

    def outlook(self, now: float) -> Outlook:
        with self._lock:
            kept, metrics = list(self._kept), self._metrics
            sample, alarms, oldest = metrics.sample, metrics.alarms, metrics.oldest
            age, predates = (oldest.age, oldest.predates) if oldest else (None, False)
            perils = [peril for peril, at in self._perils.items() if at >= now - self._window]
        if sample and sample.oldest is not None:
            age, predates = sample.oldest, False
        curves = Curves(History([self._setup, *(sample for sample, _ in kept), End(at=now)]))
        window = Window(kept[0][0].at if kept else 0.0, now)
        counts = [(s.at, count) for s, count in kept if count is not None and s.at >= window.later_half.start]
        finish = None
        if sample and counts and (seconds := counts[-1][0] - counts[0][0]) > 3 * curves.blur:
            finish = (counts[-1][1] - counts[0][1]) / seconds
        trend = _trend(curves, window, finish)
        if perils and trend.kind != "growing":
            trend = Trend("inconclusive", None, f"messages may have been removed by {' or '.join(perils)}")
        backlog = sample.total if sample else None
        shrinking = -trend.growth if trend.kind == "draining" and trend.growth else 0.0
        return Outlook(
            name=self._setup.queue,
            trend=trend.kind,
            reason=trend.reason,
            growth_per_second=trend.growth,
            drain_seconds=None if backlog is None else forecast(backlog, 0.0, shrinking),
            backlog=backlog,
            consumers=sample.consumers if sample else None,
            arrived_per_second=None if finish is None or trend.growth is None else max(0.0, finish + trend.growth),
            finished_per_second=finish,
            oldest_seconds=age,
            oldest_may_be_older=predates,
            alarms=None if alarms is None else [f"{alarm.resource} on {alarm.node}" for alarm in alarms],
            error=kept[-1][0].error if kept else None,
        )


def _trend(curves: Curves, window: Window, finish: float | None) -> Trend:
    if flaw := old_counts.too_short(curves, window):
        return Trend("inconclusive", None, flaw)
    unserved = curves.backlog + curves.sampled("retries") + curves.dropped
    trend = assess(curves.times, unserved, commit_interval=max(curves.commit_interval, curves.count_age))
    if trend.kind == "growing":
        return trend
    if flaw := evidence.missing_samples(curves, window.later_half):
        return Trend("inconclusive", None, flaw)
    if trend.growth is not None and (flaw := _false_calm(curves, window.later_half, finish)):
        return Trend("inconclusive", None, flaw)
    return trend


def _false_calm(curves: Curves, window: Window, finish: float | None) -> str | None:
    """Why a backlog that does not grow may be no credit to the consumers."""
    _, backlog = curves.known(curves.backlog, window)
    if not backlog.min():
        return None
    if finish == 0 or (finish is None and (np.diff(backlog) >= 0).all()):
        return f"nothing was seen to be finished, with {say.counted(backlog[-1], 'message')} waiting"
    limits = curves.setup.limits
    ways = [rule for rule in limits.drop_rules if rule != DropCause.DELIVERY_LIMIT]
    if limits.max_bytes or (limits.max_length and backlog.max() >= limits.max_length):
        ways = ways or ["its length limit"]
    if ways and curves.known(curves.sampled("ready"), window)[1].all():
        return f"messages keep waiting, and the queue may be kept from growing by {' and '.join(ways)}"
    return None


class Watcher:
    def __init__(self, queues: Sequence[Queue], interval: float, window: float) -> None:
        self._queues, self._interval = queues, interval
        self._lookouts = [
            Lookout(replace(described(queue), fed=False, sample_interval=interval, limits=queue.limits()), window)
            for queue in queues
        ]
        self._origin = time.monotonic()

    @property
    def now(self) -> float:
        return time.monotonic() - self._origin

    def outlooks(self) -> list[Outlook]:
        return [lookout.outlook(self.now) for lookout in self._lookouts]

    def readings(self) -> list[Reading]:
        return [reading for lookout in self._lookouts for reading in lookout.readings()]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Each queue has a thread, so that one which does not answer leaves no gap in the others."""
        with ExitStack() as parts:
            for queue, lookout in zip(self._queues, self._lookouts, strict=True):
                self._follow(queue, lookout, parts)
            if (cluster := self._queues[0].cluster).has_alarms:
                monitor = cluster.monitor()
                parts.callback(monitor.close)

                def read() -> None:
                    health = replace(monitor.read(), at=self.now)
                    for lookout in self._lookouts:
                        lookout.note_health(health)

                self._repeat(read, lambda _: None, parts)  # alarms that are not read expire, and are unknown
            yield

    def _follow(self, queue: Queue, lookout: Lookout, parts: ExitStack) -> None:
        readings = Readings(queue)
        parts.callback(readings.close)

        def note(backlog: Backlog) -> None:
            tally = None if backlog.finished is None else Tally(finished=backlog.finished)
            sample = readings.sample(backlog, self.now)
            lookout.note(sample, None if backlog.total is None else tally or queue.tally(), backlog.peril)

        self._repeat(lambda: note(readings.take()), lambda error: note(Backlog(error=error)), parts)

    def _repeat(self, read: Callable[[], None], on_error: Callable[[str], None], parts: ExitStack) -> None:
        sampler = Sampler(self._interval, read, on_error)
        parts.callback(sampler.stop)
        sampler.start()
