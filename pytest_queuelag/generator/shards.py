"""Splits one load over several generators: each sends every nth message, and their reports are merged into one."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..arrays import Integers
from ..load.schedule import Schedule, Times
from ..recording.entries import OUTCOMES, Event, Sent
from .job import Progress

_ID_LISTS = (*OUTCOMES, "abandoned")
_SUMMED = ("due", "sent", *OUTCOMES, "refusals", "http_responses", "most_in_flight", "bytes", "late")
_WORST = ("throttled", "yielded", "held", "cpu")


class Shard:
    """One generator's part of a schedule. It numbers its messages from 0, and `ids` gives their ids."""

    def __init__(self, schedule: Schedule, index: int, shards: int) -> None:
        self._schedule = schedule
        self._index = index
        self._shards = shards
        self.cut = schedule.cut

    @property
    def total(self) -> int:
        return self._count_among_first(self._schedule.total)

    @property
    def preloaded(self) -> int:
        return self._count_among_first(self._schedule.preloaded)

    def ids(self, first: int, count: int) -> Integers:
        return np.arange(first * self._shards + self._index, (first + count) * self._shards, self._shards)

    def due(self, numbers: Integers) -> Times:
        return self._schedule.due(numbers * self._shards + self._index)

    def due_by(self, time: float) -> int:
        return self._count_among_first(self._schedule.due_by(time))

    def _count_among_first(self, count: int) -> int:
        return len(range(self._index, count, self._shards))


class ProgressMerger:
    """Merges the shards' reports into those that a single generator would have made."""

    def __init__(self, shards: int) -> None:
        self._latest = [Progress() for _ in range(shards)]
        self._reported: set[int] = set()
        self._pending = Progress()
        self._at = self._stall = 0.0
        self._learned = [0] * shards

    def add(self, shard: int, report: Progress) -> Progress | None:
        """Takes a shard's report, and returns the merged report if one is ready.

        Once the clock runs, that is only when every shard has reported, so that the totals are of one moment.
        """
        shift = sum(self._learned) - self._learned[shard]  # a locustfile's requests get ids in report order
        self._learned[shard] += len(report.due_times)
        for name in _ID_LISTS:
            ids = getattr(report, name)
            getattr(self._pending, name).extend([id + shift for id in ids] if shift else ids)
        self._pending.response_ids += [(id + shift, found) for id, found in report.response_ids]
        for name in ("confirmed_at", "due_times", "kinds", "bodies", "events"):
            getattr(self._pending, name).extend(getattr(report, name))
        self._latest[shard] = report
        if report.sent:
            self._reported.add(shard)
            self._stall = max(self._stall, report.sent.stall)
        return self.flush() if len(self._reported) in (0, len(self._latest)) else None

    def note(self, kind: str, detail: str) -> None:
        self._pending.events.append(Event(at=0, kind=kind, detail=detail))

    def flush(self) -> Progress:
        merged, latest = self._pending, self._latest
        merged.issued, merged.settled = sum(r.issued for r in latest), sum(r.settled for r in latest)
        merged.connected, merged.finished = all(r.connected for r in latest), all(r.finished for r in latest)
        merged.problem = next((r.problem for r in latest if not r.connected and r.problem), "")
        if self._reported:
            reports = [r.sent for r in latest if r.sent]
            # While a shard is silent, nothing is known of the whole beyond its last report.
            times = [sent.at for sent in reports]
            at = fmean(times) if len(self._reported) == len(latest) else min(times)
            self._at = max(self._at, round(at, 4))
            merged.sent = _combined(reports, self._at, self._stall)
        self._pending, self._reported, self._stall = Progress(), set(), 0.0
        return merged


def _combined(reports: Sequence[Sent], at: float, stall: float) -> Sent:
    totals: dict[str, Any] = {name: sum(getattr(sent, name) for sent in reports) for name in _SUMMED}
    totals |= {name: max(getattr(sent, name) for sent in reports) for name in _WORST}
    for name in ("reasons", "requests"):
        totals[name] = dict(sum((Counter(getattr(sent, name)) for sent in reports), Counter[str]()))
    return Sent(at=at, stall=stall, **totals)
