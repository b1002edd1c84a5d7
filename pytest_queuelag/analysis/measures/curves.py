"""A recording's entries as series over time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...recording.causes import DropCause
from ...recording.entries import OUTCOMES, Event, FaultSpan, Ledger, Sample, Sent, Worked
from ...recording.history import History
from ..evidence.known import Evidence
from ..windows import Window

Series = NDArray[np.float64]

CONFIRM_GRACE = 0.5  # a message that is unanswered for longer is being held back
USUAL_COMMIT_INTERVAL = 5.0  # Kafka clients' default


class Curves:
    def __init__(self, history: History, run: Sequence[History] = ()) -> None:
        self.history = history
        self.run = run
        self.evidence = Evidence.of(history)
        self.setup = history.setup
        self.samples = history.all(Sample)
        self._columns: dict[tuple[type, str], Series] = {}
        self.times = self.sampled("at")
        self.backlog = self.sampled("total")
        self.count_age = self.setup.count_age
        if self.count_age and self.setup.consumers.observed and self.setup.fed:  # our own count is fresh
            own = np.maximum(0, np.round(self.accepted - self.finished - self.sampled("delayed")))
            self.backlog, self.count_age = np.where(np.isnan(self.backlog), np.nan, own), 0.0

    def sampled(self, field: str) -> Series:
        """NaN where unknown."""
        return self.column(Sample, field)

    def column(self, kind: type[Sent] | type[Worked] | type[Sample], field: str) -> Series:
        if (kind, field) not in self._columns:
            entries = self.history.all(kind)
            self._columns[kind, field] = np.array([getattr(e, field) for e in entries], dtype=np.float64)
        return self._columns[kind, field]

    def total(self, kind: type[Sent] | type[Worked], field: str, at: ArrayLike) -> Series:
        """A running total at any times."""
        if not self.history.all(kind):
            return np.zeros(np.shape(at))
        return np.asarray(
            np.interp(np.asarray(at, dtype=np.float64), self.column(kind, "at"), self.column(kind, field))
        )

    def gain(self, kind: type[Sent] | type[Worked], field: str, window: Window) -> float:
        """How much a running total rose. From the start of the run, that includes any preload."""
        start, end = self.total(kind, field, [window.start, window.end])
        return float(end - (start if window.start else 0))

    def message_size(self, window: Window) -> float:
        """The mean size of the bodies that were sent."""
        return self.gain(Sent, "bytes", window) / max(1, self.gain(Sent, "sent", window))

    def events(self, *kinds: str) -> list[Event]:
        return [event for event in self.history.all(Event) if event.kind in kinds]

    def known(self, series: Series, window: Window) -> tuple[Series, Series]:
        """The times and values of a series' good readings in a window."""
        chosen = self.within(window) & ~np.isnan(series)
        return self.times[chosen], series[chosen]

    def within(self, window: Window) -> NDArray[np.bool_]:
        return (self.times >= window.start) & (self.times <= window.end)

    def settled(self, at: ArrayLike) -> Series:
        """Messages that have had their answer, or were shed."""
        return np.asarray(np.sum([self.total(Sent, outcome, at) for outcome in OUTCOMES], axis=0))

    def arrival_rate(self, window: Window) -> float:
        if not self.setup.fed and (rate := self._rate(self.times, self.accepted, window)) is not None:
            return rate
        # The count at the end of each phase is known exactly, and the rate may change there, between reports.
        phases = self.setup.phases
        points = {0.0: 0.0, **dict(zip(self.column(Sent, "at"), self.column(Sent, "due"), strict=True))}
        points.update(zip((p.end for p in phases), np.cumsum([p.messages for p in phases]), strict=True))
        times = sorted(points)
        start, end = np.interp([window.start, window.end], times, [points[time] for time in times])
        return float(end - start) / window.duration if window.duration else 0.0

    def finish_rate(self, window: Window) -> float | None:
        if self.setup.consumers.observed:
            return self._rate(self.column(Worked, "at"), self.column(Worked, "processed"), window)
        if self.commit_interval and (rate := self._rate_between_commits(window)) is not None:
            return rate
        return self._rate(self.times, self.finished, window)

    def _rate_between_commits(self, window: Window) -> float | None:
        """This does not depend on where in the sawtooth the window falls. None if commits do not span the window."""
        times, _, positions = self.partition_offsets
        moved = (np.diff(positions, axis=0) > 0) & ((times >= window.start) & (times <= window.end))[1:, None]
        rate, slack = 0.0, 1.5 * self.commit_interval
        for number, column in enumerate(moved.T):
            if len(commits := np.flatnonzero(column) + 1):
                first, last = commits[0], commits[-1]
                if first == last or times[first] - window.start > slack or window.end - times[last] > slack:
                    return None
                rate += float((positions[last, number] - positions[first, number]) / (times[last] - times[first]))
        return rate or None

    def _rate(self, times: Series, counts: Series, window: Window) -> float | None:
        good = ~np.isnan(counts)
        if good.sum() < 2 or not window.duration:
            return None
        start, end = np.interp([window.start, window.end], times[good], counts[good])
        return max(0.0, float(end - start) / window.duration)

    @cached_property
    def partition_offsets(self) -> tuple[Series, Series, Series]:
        """The times of the good readings, with the ends and the positions: a row a reading, a column a partition."""
        readings = [sample for sample in self.samples if sample.ends]
        shape = (len(readings), min((len(sample.ends) for sample in readings), default=0))
        ends = np.array([sample.ends[: shape[1]] for sample in readings], dtype=np.float64).reshape(shape)
        positions = np.array([sample.positions[: shape[1]] for sample in readings], dtype=np.float64).reshape(shape)
        return np.array([sample.at for sample in readings]), ends, positions

    @cached_property
    def ledger(self) -> Ledger:
        return next(iter(self.history.all(Ledger)), Ledger(confirmed=0))

    @cached_property
    def accepted(self) -> Series:
        """Messages that the queue has had in all, at each sample."""
        if not self.setup.fed:
            seen = self.setup.consumers.observed or self.setup.partitions
            return self.finished + self.backlog if seen else np.full(len(self.times), np.nan)
        return (self.setup.initial_backlog or 0) + self.total(Sent, "confirmed", self.times)

    @cached_property
    def finished(self) -> Series:
        """Messages that consumers have finished, at each sample."""
        if self.setup.consumers.observed:
            return self.total(Worked, "processed", self.times)
        if self.setup.partitions:
            reached = np.array([sum(s.positions) if s.positions else np.nan for s in self.samples])
            return reached - reached[np.argmax(~np.isnan(reached))] - self.dropped if len(reached) else reached
        return self.accepted - self.backlog - self.put_off - self.dropped

    @cached_property
    def put_off(self) -> Series:
        """Messages that are neither in the backlog nor finished."""
        return self.sampled("retries") + self.sampled("delayed")

    @cached_property
    def held_back(self) -> Series:
        """Messages that are overdue and that the broker has not answered yet."""
        answered = self.settled(self.times)
        overdue = self.total(Sent, "due", self.times - CONFIRM_GRACE) > answered + 0.5
        return np.where(overdue, self.total(Sent, "due", self.times) - answered, 0.0)

    @cached_property
    def refused(self) -> Series:
        return self.total(Sent, "rejected", self.times) + self.total(Sent, "shed", self.times)

    @cached_property
    def dropped_in_all(self) -> int | None:
        """Messages that left the queue without being processed. None if nothing shows that."""
        ledger, setup = self.ledger, self.setup
        dead = sum((ledger.dead_lettered or {}).values())
        if self._seen_through:
            return dead + ledger.discarded + max(0, ledger.unfinished - (ledger.final_backlog or 0))
        if self._some_drops_show or (len(self._trimmed) and not setup.limits.drop_rules):
            in_the_end = int(self._trimmed.max(initial=0)) + dead + sum(ledger.removed.values())
            return max(int(self._drops_shown.max(initial=0)), in_the_end)
        tally, left = ledger.tally, ledger.final_backlog
        if tally and left is not None and setup.initial_backlog is not None and setup.fed:
            missing = max(dead, setup.initial_backlog + ledger.confirmed - left - tally.finished)
            # A node that goes down takes its counts along, and then a shortfall proves nothing.
            if missing == dead or not any(f.node and "alarm" not in f.kind for f in self.history.all(FaultSpan)):
                return missing
        # With no count, nothing is known of a queue that is set to drop. A delivery limit alone, which every
        # quorum queue has, drops only what keeps failing.
        seen = tally is not None or setup.consumers.observed
        return None if any(rule != DropCause.DELIVERY_LIMIT or not seen for rule in setup.limits.drop_rules) else dead

    @property
    def drops_are_counted(self) -> bool:
        """Otherwise `dropped_in_all` is unknown, or only the fewest that there can have been."""
        only_some = self._some_drops_show and self.setup.limits.drop_rules and not self._seen_through
        return self.dropped_in_all is not None and not only_some

    @property
    def _some_drops_show(self) -> bool:
        return bool(self._drops_shown.any() or self.ledger.removed)

    @property
    def _seen_through(self) -> bool:
        """Whether each message is accounted for. A witness serves where the broker cannot count what it drops."""
        ledger, setup = self.ledger, self.setup
        uncounted = ledger.tally is None and (
            ledger.removed or set(setup.limits.drop_rules) - {DropCause.DELIVERY_LIMIT}
        )
        seen = setup.consumers.observed or (ledger.witnessed and (uncounted or setup.loses_taken))
        return bool(seen and setup.fed and ledger.final_backlog is not None)

    @cached_property
    def dropped(self) -> Series:
        """The same so far, at each sample."""
        in_all = self.dropped_in_all
        if not in_all:
            return np.zeros(len(self.times))
        if self._drops_shown.max(initial=0) == in_all and not (self.setup.consumers.observed and self.setup.fed):
            return self._drops_shown
        gone = self.accepted - self.backlog - self.put_off - (self.finished if self.setup.consumers.observed else 0)
        # Readings jitter, but what has gone stays gone: take the lowest from each moment on.
        gone = np.fmax(np.fmin.accumulate(gone[::-1])[::-1], 0)
        gone = np.maximum.accumulate(gone)
        if self.setup.consumers.observed:
            return np.minimum(gone, in_all)
        return gone * in_all / max(gone.max(initial=0), in_all)  # only their number is known, not their moments

    @cached_property
    def _drops_shown(self) -> Series:
        """Those that the broker's readings show."""
        return self.sampled("removed") + (self._trimmed if len(self._trimmed) else 0)

    @cached_property
    def _trimmed(self) -> Series:
        """Empty unless the broker's readings show what is removed ahead of the consumers."""
        shown = self.sampled("dropped")
        known = shown[~np.isnan(shown)]
        return np.nan_to_num(np.fmax.accumulate(shown) - known[0]) if len(known) else known

    @cached_property
    def waiting(self) -> Series:
        """The backlog, with the jobs that wait for a retry and the load that the broker holds back.

        Where the harness saw the deliveries, a reading cannot go below what was confirmed and not yet finished.
        """
        backlog = self.backlog + self.sampled("retries")
        if self.setup.consumers.observed and self.setup.fed and self.ledger.final_backlog is not None:
            slack = 1.5 * self.setup.sample_interval  # reports come from different processes, at different times
            accepted = (self.setup.initial_backlog or 0) + self.total(Sent, "confirmed", self.times - slack)
            finished = self.total(Worked, "processed", self.times + slack) + self.sampled("delayed")
            backlog = np.maximum(backlog, np.floor(accepted - finished - (self.dropped_in_all or 0)))
        return backlog + self.held_back

    @cached_property
    def unserved(self) -> Series:
        """All that was offered and not finished. A queue cannot keep this level by refusing or dropping."""
        return self.waiting + self.refused + self.dropped + self.vanished(self.times)

    def vanished(self, at: ArrayLike) -> Series:
        """Publishes that got no answer, and that nobody saw afterwards."""
        return self.total(Sent, "unknown", at) * (self.ledger.doubtful / max(1, self.ledger.unknown))

    @property
    def blur(self) -> float:
        """How late a fall of the backlog may show, where that is enough to matter to a budget."""
        own_count = self.setup.count_age and not self.count_age
        delay = (0 if own_count else self.setup.staleness) + self.commit_interval
        return delay if delay > 0.5 else 0.0

    @cached_property
    def commit_interval(self) -> float:
        """How far apart a foreign consumer's commits are; 0 where progress shows at once."""
        times, _, positions = self.partition_offsets
        if self.setup.consumers.observed or not len(times):
            return 0.0
        moved = np.diff(positions, axis=0) > 0
        pauses = np.concatenate([np.diff(times[1:][column]) for column in moved.T])
        if len(pauses):
            typical = float(np.median(pauses))
            return typical if typical > 1.5 * self.setup.sample_interval else 0.0
        return USUAL_COMMIT_INTERVAL if any(sample.consumers for sample in self.samples) else 0.0
