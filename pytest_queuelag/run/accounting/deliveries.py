"""Follows the messages of a run through a program's traffic, at one byte each."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...arrays import Integers
from ...recording.causes import Fact
from ...recording.id_sets import IdSet
from ...relay.reading import Answer
from ...relay.window import Handled
from .flags import OrderCheck, having, mark
from .timings import TimingBook

ANSWERED, ACKNOWLEDGED, REFUSED, REJECTED, REDELIVERED = 1, 2, 4, 8, 16


class DeliveryLedger:
    def __init__(self, timings: TimingBook, total: int) -> None:
        self.order = OrderCheck()
        self.every_attempt, self.retried = False, 0  # whether later attempts are timed too, and how many were
        self.answered = self.acknowledged = self.refused = 0  # different messages
        self.highest: dict[int, int] = {}  # by consumer, the highest id that it has acknowledged
        self._timings = timings
        self._state = np.zeros(total, dtype=np.uint8)

    def add(self, rows: Sequence[Sequence[float]], origin: float) -> None:
        """Each row has the fields of Handled, and then the consumer."""
        table = np.array(rows, dtype=np.float64).reshape(-1, len(Handled._fields) + 1)
        table = table[table[:, 0] < len(self._state)]
        ids, answers, lanes, consumers = (table[:, column].astype(np.int64) for column in (0, 4, 5, 6))
        earliest, latest, acknowledged = table[:, 1] - origin, table[:, 2] - origin, answers == Answer.ACKNOWLEDGED
        self.answered += len(new := mark(self._state, ids, np.ones(len(ids), dtype=bool), ANSWERED))
        if self.every_attempt:
            self.retried += len(ids) - len(new)
            new = np.arange(len(ids))
        self._timings.since_due("began", ids[new], earliest[new])
        self._timings.since_due("answered", ids[new], latest[new])
        self._timings.durations("handling", ids[acknowledged], table[acknowledged, 3])
        self.refused += len(mark(self._state, ids, ~acknowledged, REFUSED))
        self._state[ids[answers == Answer.REJECTED]] |= REJECTED
        self.acknowledged += len(new := mark(self._state, ids, acknowledged, ACKNOWLEDGED))
        self.order.add(ids[new], lanes[new])
        for consumer in set(consumers[acknowledged].tolist()):
            highest = int(ids[acknowledged & (consumers == consumer)].max())
            self.highest[consumer] = max(highest, self.highest.get(consumer, 0))

    def redelivered(self, ids: Iterable[int]) -> None:
        for id in ids:
            if 0 <= id < len(self._state):
                self._state[id] |= REDELIVERED

    def facts(self) -> dict[Fact, IdSet]:
        flags = {Fact.ACKNOWLEDGED: ACKNOWLEDGED, Fact.REJECTED: REJECTED, Fact.REDELIVERED: REDELIVERED}
        return {fact: having(self._state, flag) for fact, flag in flags.items()}

    def unanswered(self, ids: Integers) -> Integers:
        return np.compress(self._state[ids] & ANSWERED == 0, ids)
