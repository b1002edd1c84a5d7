"""One load over several generators: each takes every nth message, and their reports merge into one."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..load.schedule import Ids, Schedule, Times
from ..recording.entries import OUTCOMES, Event, Sent
from .job import Progress

_ID_LISTS = (*OUTCOMES, "abandoned")
_SUMMED = ("due", "sent", *OUTCOMES, "refusals", "most_in_flight", "bytes", "late")
_WORST = ("throttled", "yielded", "held", "cpu")


class Lane:
    """One generator's part of a schedule. It numbers its messages from 0, and `ids` gives their ids."""

    def __init__(self, schedule: Schedule, index: int, lanes: int) -> None:
        self._schedule = schedule
        self._index = index
        self._lanes = lanes
        self.cut = schedule.cut

    @property
    def total(self) -> int:
        return self._of_first(self._schedule.total)

    @property
    def preloaded(self) -> int:
        return self._of_first(self._schedule.preloaded)

    def ids(self, first: int, count: int) -> range:
        return range(first * self._lanes + self._index, (first + count) * self._lanes, self._lanes)

    def due(self, numbers: Ids) -> Times:
        return self._schedule.due(numbers * self._lanes + self._index)

    def due_by(self, time: float) -> int:
        return self._of_first(self._schedule.due_by(time))

    def _of_first(self, count: int) -> int:
        return len(range(self._index, count, self._lanes))


class Merger:
    """Gives the reports that a single generator would have made."""

    def __init__(self, lanes: int) -> None:
        self._latest = [Progress() for _ in range(lanes)]
        self._fresh: set[int] = set()
        self._news = Progress()
        self._at = self._stall = 0.0
        self._learned = [0] * lanes

    def hear(self, lane: int, report: Progress) -> Progress | None:
        """Once the clock runs, there is news only when all have reported, so that totals are of one moment."""
        shift = sum(self._learned) - self._learned[lane]  # unplanned messages get their ids as they are heard of
        self._learned[lane] += len(report.due_times)
        for name in _ID_LISTS:
            ids = getattr(report, name)
            getattr(self._news, name).extend([id + shift for id in ids] if shift else ids)
        for name in ("confirmed_at", "due_times", "kinds", "events"):
            getattr(self._news, name).extend(getattr(report, name))
        self._latest[lane] = report
        if report.sent:
            self._fresh.add(lane)
            self._stall = max(self._stall, report.sent.stall)
        return self.flush() if len(self._fresh) in (0, len(self._latest)) else None

    def note(self, kind: str, detail: str) -> None:
        self._news.events.append(Event(at=0, kind=kind, detail=detail))

    def flush(self) -> Progress:
        news, latest = self._news, self._latest
        news.issued, news.settled = sum(r.issued for r in latest), sum(r.settled for r in latest)
        news.connected, news.finished = all(r.connected for r in latest), all(r.finished for r in latest)
        news.problem = next((r.problem for r in latest if not r.connected and r.problem), "")
        if self._fresh:
            reports = [r.sent for r in latest if r.sent]
            # While a lane is silent, nothing is known of the whole beyond its last report.
            at = (fmean if len(self._fresh) == len(latest) else min)([sent.at for sent in reports])
            self._at = max(self._at, round(at, 4))
            news.sent = _together(reports, self._at, self._stall)
        self._news, self._fresh, self._stall = Progress(), set(), 0.0
        return news


def _together(reports: Sequence[Sent], at: float, stall: float) -> Sent:
    totals: dict[str, Any] = {name: sum(getattr(sent, name) for sent in reports) for name in _SUMMED}
    totals |= {name: max(getattr(sent, name) for sent in reports) for name in _WORST}
    for name in ("reasons", "requests"):
        totals[name] = dict(sum((Counter(getattr(sent, name)) for sent in reports), Counter[str]()))
    return Sent(at=at, stall=stall, **totals)
