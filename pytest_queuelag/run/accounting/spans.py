"""Notes what the spans of one queue's programs say of each message, and turns that into a recording's entries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...arrays import Integers
from ...load.schedule import AnySchedule
from ...recording.entries import CallTotals, Entry, SpanCalls, SpanTotals, Traced
from ...recording.id_sets import IdSet
from ...traces.job import Attempt, Calls, FurtherCalls, add_call
from .timings import TimingBook

HANDLED, SUCCEEDED = 1, 2
MOST_LAYERS, MOST_NAMES, MOST_ERRORS = 4, 50, 20
OTHER_CALLS = "other calls"
LATELY = 3.0  # seconds before the end of a run
CLOCK_SLACK = 0.5  # seconds by which a span may seem to begin before its message was due


class SpanLedger:
    """A client library and the framework above it may each have a span for a message. The longer one is its handler.

    Its times count from `base`, on the monotonic clock, since programs begin on a preload before the run's clock does.
    """

    def __init__(self, schedule: AnySchedule, interval: float, base: float) -> None:
        self.spans, self.problem = 0, ""
        self._schedule, self._base = schedule, base
        self._width = max(interval, schedule.duration / 2000)
        self._layers: dict[str, _Layer] = {}

    @property
    def handlers(self) -> "_Layer | None":
        return max(self._layers.values(), key=lambda layer: layer.seconds, default=None)

    def add(self, row: Attempt | FurtherCalls) -> None:
        if row.layer not in self._layers and len(self._layers) < MOST_LAYERS:
            self._layers[row.layer] = _Layer(self._schedule, self._width, self._base)
        if layer := self._layers.get(row.layer):
            layer.add(row)

    def close(
        self, origin: float, end: float, timings: TimingBook, owed: IdSet, redact: Callable[[str], str]
    ) -> list[Entry]:
        """Returns the entries, and adds the messages' times to `timings`. `owed` are known to have arrived."""
        traced = Traced(spans=self.spans, problem=redact(self.problem))
        if (layer := self.handlers) is None:
            return [traced]
        shift = self._base - origin
        ids = np.flatnonzero(layer.state)
        began, ended = (column[ids].astype(np.float64) + shift for column in (layer.began, layer.ended))
        due = self._schedule.due(ids)
        if ((due > 0) & (began < due - CLOCK_SLACK)).any():
            problem = "its spans begin before their messages were sent, so the program's clock is not this machine's"
            return [replace(traced, problem=problem)]
        handled, succeeded = IdSet.of(ids), layer.state[ids] & SUCCEEDED > 0
        timings.since_due("span_lag", ids, began)
        timings.since_due("span_lag", (owed - handled).numbers(), end, open=True)
        done = ids[succeeded & (ended <= end)]  # the harness may suspend a program once the run has ended
        timings.durations("span_handling", done, layer.took[done].astype(np.float64))
        steps = np.maximum(0, np.ceil(ended / self._width)).astype(np.int64)
        traced = replace(
            traced,
            handled=handled.encoded(),
            failed=IdSet.of(ids[~succeeded]).encoded(),
            width=self._width,
            ended=tuple(np.bincount(steps).tolist()),
            repeated=layer.repeated,
            working_from=_lowest(ids[ended > end - LATELY]) if layer.last_end + shift >= end else None,
            late_calls=layer.late_calls,
            last_work=round(max(0.0, layer.last_work + shift), 4),
            errors=_redacted(layer.errors, redact),
        )
        return [traced, *layer.totals(shift), *layer.call_totals(shift, redact)]


class _Layer:
    """The spans of one instrumentation."""

    def __init__(self, schedule: AnySchedule, width: float, base: float) -> None:
        self.state = np.zeros(schedule.total, dtype=np.uint8)
        # When each message was first begun, when it ended, and how long its success took.
        self.began, self.ended, self.took = (np.zeros(schedule.total, dtype=np.float32) for _ in range(3))
        self.handled = self.succeeded = 0  # different messages
        self.repeated = self.late_calls = 0
        self.seconds = self.longest = self.last_end = self.last_work = 0.0
        self.errors: Counter[str] = Counter()
        self._width, self._calls_width, self._base = width, max(1.0, 10 * width), base
        # For each step of time, what it adds to the fields of SpanTotals by copy, and to those of SpanCalls.
        self._by_copy: defaultdict[int, defaultdict[int, Any]] = defaultdict(lambda: defaultdict(Counter))
        self._handlers: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0.0])
        self._calls: defaultdict[int, Calls] = defaultdict(dict)
        self._names: set[str] = set()

    def add(self, row: Attempt | FurtherCalls) -> None:
        end = row.end - self._base
        if isinstance(row, Attempt):
            if not (ids := [id for id in row.ids if id < len(self.state)]) or row.start < self._base:
                return
            self._note_messages(ids, row.start - self._base, end, row.failed)
            self._note_time(row, len(ids), row.start - self._base, end)
        elif row.late:
            self.late_calls, self.last_work = self.late_calls + 1, max(self.last_work, end)
        for error in row.errors:
            if error in self.errors or len(self.errors) < MOST_ERRORS:
                self.errors[error] += 1
        calls = self._calls[int(end // self._calls_width)]
        for name, figures in row.calls.items():
            if len(self._names) < MOST_NAMES:
                self._names.add(name)
            add_call(calls, name if name in self._names else OTHER_CALLS, *figures)

    def totals(self, shift: float) -> Iterator[SpanTotals]:
        for consumer, steps in sorted(self._by_copy.items()):
            sums: Counter[str] = Counter()
            for step in sorted({*steps, *(step - 1 for step in steps)}):  # one before each rise shows when it began
                sums.update(steps.get(step, ()))
                fields = {name: round(value, 4) for name, value in sums.items()}
                yield SpanTotals(at=_end_of(step, self._width, shift), consumer=consumer, **fields)

    def call_totals(self, shift: float, redact: Callable[[str], str]) -> Iterator[SpanCalls]:
        attempts, seconds = 0, 0.0
        sums: Calls = {}
        for step, calls in sorted(self._calls.items()):
            attempts, seconds = attempts + int(self._handlers[step][0]), seconds + self._handlers[step][1]
            for name, figures in calls.items():
                add_call(sums, redact(name), *figures)
            totals = {
                name: CallTotals(calls=int(count), seconds=round(took, 4), errors=int(errors))
                for name, (count, took, errors) in sums.items()
            }
            at = _end_of(step, self._calls_width, shift)
            yield SpanCalls(at=at, attempts=attempts, seconds=round(seconds, 4), calls=totals)

    def _note_messages(self, ids: Sequence[int], start: float, end: float, failed: bool) -> None:
        for id in ids:
            state = int(self.state[id])
            if not state or start < self.began[id]:
                self.began[id] = start
            if state & SUCCEEDED:
                self.repeated += not failed
                continue
            self.state[id] = HANDLED if failed else HANDLED | SUCCEEDED
            self.ended[id] = max(end, float(self.ended[id])) if failed else end
            self.took[id] = (end - start) / len(ids)
            self.handled, self.succeeded = self.handled + (not state), self.succeeded + (not failed)
            self.last_work = max(self.last_work, end)
        self.last_end = max(self.last_end, end)

    def _note_time(self, attempt: Attempt, messages: int, start: float, end: float) -> None:
        steps, last = self._by_copy[attempt.sender.consumer], int(end // self._width)
        for step in range(int(start // self._width), last + 1):
            inside = min(end, (step + 1) * self._width) - max(start, step * self._width)
            steps[step]["failed_seconds" if attempt.failed else "seconds"] += inside
        steps[last]["failed" if attempt.failed else "succeeded"] += messages
        if attempt.errors and not attempt.failed:
            steps[last]["recovered"] += messages
        handlers = self._handlers[int(end // self._calls_width)]
        handlers[:] = handlers[0] + messages, handlers[1] + end - start
        self.seconds, self.longest = self.seconds + end - start, max(self.longest, end - start)


def _end_of(step: int, width: float, shift: float) -> float:
    return round(max(0.0, (step + 1) * width + shift), 4)


def _lowest(ids: Integers) -> int | None:
    return int(ids.min()) if len(ids) else None


def _redacted(errors: Counter[str], redact: Callable[[str], str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for text, count in errors.items():
        counts[redact(text)] += count
    return dict(counts)
