"""Decides how long to keep watching after the load."""

import math
from collections.abc import Sequence

from ..analysis.verdict import Check
from ..recording.entries import Sample, Sent

PATIENCE = 30.0  # by default we give up once the backlog has not fallen for this long,
LONGEST = 300.0  # and after this long in any case


class DrainDeadline:
    def __init__(self, load_end: float, drain: float | None, checks: Sequence[Check], staleness: float) -> None:
        self._staleness = staleness
        self._progress = load_end
        self._lowest = math.inf
        self._finished_at: float | None = None
        self._empty_since: float | None = None
        if drain is None:
            budget = max((check.watch for check in checks), default=0.0)
            self._earliest, self._latest = load_end + budget, load_end + max(budget, LONGEST)
        else:
            self._earliest = self._latest = load_end + drain

    def over(self, now: float, sample: Sample | None, sent: Sent | None, finished: bool) -> bool:
        """`finished` is whether the generator has had an answer to its last message."""
        if finished and self._finished_at is None:
            self._finished_at = now
        if sample is None:
            return False
        if self._empty(sample):
            return True
        if (left := sample.unfinished) is not None:
            left += sent.due - sent.confirmed - sent.rejected - sent.unknown - sent.shed if sent else 0
            if left < self._lowest or sample.delayed:
                self._lowest, self._progress = left, max(self._progress, sample.at)
        # Up to a reading at or after the deadline, which is what shows a budget to be missed.
        deadline = min(self._latest, max(self._earliest, self._progress + PATIENCE))
        return sample.at >= deadline or now >= deadline + 5

    def _empty(self, sample: Sample) -> bool:
        """Empty for longer than a reading can be stale, and only since the last confirm."""
        if sample.unfinished != 0 or self._finished_at is None or sample.at < self._finished_at:
            self._empty_since = None
            return False
        if self._empty_since is None:
            self._empty_since = sample.at
        return sample.at - self._empty_since >= self._staleness
