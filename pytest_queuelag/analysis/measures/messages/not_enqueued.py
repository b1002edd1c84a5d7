"""The messages that the user's own producer failed to enqueue, and which of those the test expects."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ....recording.causes import EventKind, Fact, is_back_pressure
from ....recording.entries import Facts, Sent
from ....recording.id_sets import IdSet
from ...windows import Window
from ..timeline import Timeline
from .account.facts import StageFacts

_ARRIVED = (Fact.PROCESSED, Fact.FAILED, Fact.WITNESSED, Fact.ACKNOWLEDGED, Fact.REJECTED)


class NotEnqueued:
    """A call that failed, and whose message a consumer or a witness saw all the same, did enqueue it."""

    def __init__(self, stage: Timeline, facts: StageFacts, run: Mapping[Timeline, StageFacts]) -> None:
        self._stage, self._run, ledger = stage, run, stage.ledger
        sources = [facts, *(each for each in run.values() if each.by_id)]
        arrived = IdSet.union(each[fact] for each in sources for fact in _ARRIVED)
        refused, unanswered = facts[Fact.REFUSED] - arrived, facts[Fact.UNANSWERED] - arrived
        self._refused_unidentified = ledger.rejected - len(facts[Fact.REFUSED])  # in recordings without those ids
        self._refused, self._unanswered = refused - facts[Fact.MAY_FAIL], unanswered - facts[Fact.MAY_FAIL]
        self.calls = ledger.confirmed + ledger.rejected + ledger.unknown
        self.allowed = math.ceil(round(facts.may_fail_share * self.calls, 6))
        self.reasons = Counter(reports[-1].reasons if (reports := stage.history.all(Sent)) else {})
        refusals = {event.detail for event in stage.events(EventKind.REFUSED)}
        self._bad_requests = sum(self.reasons[each] for each in refusals if not is_back_pressure(each, stage.setup))

    def unexpected(self, window: Window) -> int:
        """How many of those that were due in the window the test does not expect."""
        return self._count(window) if self._count(Window(0, np.inf)) > self.allowed else 0

    @property
    def back_pressure(self) -> int:
        """The refusals that mean "no more for now", apart from those that `may_fail=` expects."""
        refused = len(self._refused) + self._refused_unidentified
        return 0 if refused + len(self._unanswered) <= self.allowed else max(0, refused - self._bad_requests)

    def _count(self, window: Window) -> int:
        refused = self._due_in(self._refused, window) + self._refused_unidentified
        if self._stage.setup.expects_refusals or any(map(_was_full, self._run)):
            refused = min(refused, self._bad_requests)
        return refused + self._due_in(self._unanswered, window)

    def _due_in(self, ids: IdSet, window: Window) -> int:
        """Counts all of them where the recording has no due times."""
        if not ids or not (facts := self._stage.history.all(Facts)) or not facts[0].due:
            return len(ids)
        due = np.interp(ids.numbers(), *np.array(facts[0].due).T)
        return int(((due >= window.start) & (due < window.end)).sum())


def _was_full(stage: Timeline) -> bool:
    """A length limit states that the queue is to refuse. Readings may miss its peak, so half of it is enough."""
    limit = limit_in_messages(stage)
    return limit is not None and any((sample.total or 0) >= limit / 2 for sample in stage.samples)


def limit_in_messages(stage: Timeline) -> int | None:
    """The most messages that the queue takes, by its limits on length and on bytes."""
    limits, size = stage.setup.limits, stage.message_size(Window(0, np.inf))
    by_size = None if limits.max_bytes is None or not size else int(limits.max_bytes / size)
    return min((limit for limit in (limits.max_length, by_size) if limit is not None), default=None)
