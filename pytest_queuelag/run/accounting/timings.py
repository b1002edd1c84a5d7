"""Gathers durations into the Timings entries of a recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Integers
from ...generator.job import MessageKind
from ...load.schedule import AnySchedule, Times
from ...recording.buckets import bucket_of
from ...recording.entries import TimingKind, Timings
from ...recording.id_sets import IdSet

_BUCKETS = 2**13
_SLOTS = 2001
_LABELS = 256  # pairs of a type and a priority that are told apart; any more count as plain messages
_GATHERED = 4096  # messages that wait for their due times. Looking up one takes as long as looking up hundreds


class _Group(NamedTuple):
    kind: TimingKind
    open: bool
    since_due: bool  # whether its values are moments. Otherwise they are durations


class TimingBook:
    def __init__(self, schedule: AnySchedule) -> None:
        self.width = max(0.1, schedule.duration / (_SLOTS - 1))
        self._schedule = schedule
        self._labels: dict[tuple[str | None, int | None], int] = {(None, None): 0}
        self._label_of = np.zeros(schedule.total, dtype=np.uint8)
        # A consumer may report a message before the generator has said what kind it is, so labels are looked up
        # only on draining.
        self._pending: defaultdict[tuple[TimingKind, bool], list[tuple[Integers, Integers]]] = defaultdict(list)
        self._gathered: defaultdict[_Group, list[tuple[Integers, Times]]] = defaultdict(list)
        self._gathered_count = 0

    def priorities(self, messages: int) -> tuple[int, ...]:
        """The priorities that the first `messages` had. A message without one counts as 0."""
        labels = list(self._labels)
        used = np.unique(self._label_of[:messages]) if len(labels) > 1 else ()
        return tuple(sorted({labels[label][1] or 0 for label in used}))

    def of_type(self, type: str) -> IdSet:
        return IdSet.where(np.isin(self._label_of, [label for (its, _), label in self._labels.items() if its == type]))

    def learn(self, kinds: Sequence[tuple[int, MessageKind]]) -> None:
        for id, kind in kinds:
            if len(self._labels) < _LABELS:
                self._labels.setdefault(kind[:2], len(self._labels))
            self._label_of[id] = self._labels.get(kind[:2], 0)

    def since_due(self, kind: TimingKind, ids: Integers, moments: Times | float, *, open: bool = False) -> None:
        """Add the time from each message's due time to its moment."""
        self._gather(_Group(kind, open, since_due=True), ids, moments)

    def durations(self, kind: TimingKind, ids: Integers, seconds: Times) -> None:
        self._gather(_Group(kind, open=False, since_due=False), ids, seconds)

    def drain(self) -> Iterator[Timings]:
        self._bucket_the_gathered()
        pending, self._pending = self._pending, defaultdict(list)
        labels = list(self._labels)
        for (kind, open), parts in pending.items():
            ids, keys = (np.concatenate(column) for column in zip(*parts, strict=True))
            if len(labels) > 1 and kind != "publish_latency":
                keys += self._label_of[ids].astype(np.int64) * _BUCKETS
            keys, counts = np.unique(keys, return_counts=True)
            cells, firsts = np.unique(keys // _BUCKETS, return_index=True)
            pieces = zip(np.split(keys % _BUCKETS, firsts[1:]), np.split(counts, firsts[1:]), strict=True)
            for cell, (buckets, tallies) in zip(cells.tolist(), pieces, strict=True):
                (phase, slot), (type, priority) = divmod(cell // _LABELS, _SLOTS), labels[cell % _LABELS]
                yield Timings(
                    kind=kind,
                    phase=phase,
                    due=round(slot * self.width, 4),
                    width=self.width,
                    buckets=tuple(buckets.tolist()),
                    counts=tuple(tallies.tolist()),
                    open=open,
                    type=type,
                    priority=priority,
                )

    def _gather(self, group: _Group, ids: Integers, values: Times | float) -> None:
        if len(ids):
            self._gathered[group].append((ids, np.full(len(ids), values, np.float64)))
            self._gathered_count += len(ids)
        if self._gathered_count >= _GATHERED:
            self._bucket_the_gathered()

    def _bucket_the_gathered(self) -> None:
        gathered, self._gathered, self._gathered_count = self._gathered, defaultdict(list), 0
        for group, parts in gathered.items():
            ids, values = (np.concatenate(column) for column in zip(*parts, strict=True))
            due = self._schedule.due(ids)
            cells = self._schedule.phase_of(ids) * _SLOTS + (due / self.width).astype(np.int64)
            buckets = bucket_of(values - due if group.since_due else values)
            self._pending[group.kind, group.open].append((ids, cells * _LABELS * _BUCKETS + buckets))
