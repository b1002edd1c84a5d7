"""Keeps each message from when it is sent until it has its outcome, and applies the refusal policy."""

import heapq
import math
from array import array
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from ..arrays import Integers
from ..brokers.clients import Outgoing
from ..brokers.columns import Columns, packed, unpacked
from ..brokers.message import Message
from ..load.refusals import RefusalPolicy
from ..load.response_ids import ResponseId
from ..recording.causes import EventKind
from ..recording.entries import OUTCOMES, Event
from .job import Progress

PRESSURE_SECONDS = 1.0  # how long shed() goes on shedding after a refusal


class InFlight:
    """The ids that have no outcome yet. Adding or removing only notes the ids, which are compared once in a while."""

    def __init__(self) -> None:
        self._added, self._removed = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._added) - len(self._removed)

    def add(self, ids: Sequence[int]) -> None:
        self._added.extend(ids)

    def remove(self, ids: Sequence[int]) -> None:
        self._removed.extend(ids)
        if len(self._removed) > max(2**15, len(self)):
            self._added, self._removed = packed(self._left()), array("q")

    def ids(self) -> list[int]:
        return sorted(self._left().tolist())

    def _left(self) -> Integers:
        return np.setdiff1d(unpacked(self._added), unpacked(self._removed), assume_unique=True)


class Outbox:
    def __init__(
        self, policy: RefusalPolicy, now: Callable[[], float], clock_started: Callable[[], bool], shards: int = 1
    ) -> None:
        self._shards = shards  # how many generators there are; each is taken to send as much as this one
        self.progress = Progress()
        self.in_flight = InFlight()  # including those that wait for a retry
        self.totals = dict.fromkeys((*OUTCOMES, "refusals"), 0)
        self.reasons: Counter[str] = Counter()  # of each refusal, and each message without an answer
        self.throttle_time = 0.0
        self.http_responses = 0
        self._policy = policy
        self._now = now
        self._clock_started = clock_started
        self._retries: list[tuple[float, int]] = []  # a heap of (when, id)
        self._attempts: dict[int, int] = {}
        self._kept: dict[int, Outgoing] = {}  # the messages in flight, if the policy may send them again
        self._last_refusal = -math.inf
        self._backlog = 0  # the last reading, plus what has been confirmed since

    @property
    def settled(self) -> int:
        return sum(self.totals.values()) - self.totals["refusals"]

    @property
    def _expected_backlog(self) -> int:
        return self._backlog + len(self.in_flight) * self._shards

    def set_backlog(self, backlog: int) -> None:
        self._backlog = backlog

    def allowance(self) -> float:
        """How many more messages the policy lets out now."""
        limit = self._policy.throttle_above
        return math.inf if limit is None else max(0, math.ceil((limit - self._expected_backlog) / self._shards))

    def admit(self, batch: Columns) -> Columns:
        """Puts a batch in flight, and returns the messages to send: those that the policy does not shed."""
        if self._policy.shed_below is None:
            self.in_flight.add(batch.ids)
        else:
            admitted = []
            for outgoing in batch:
                shed = self._sheddable(outgoing.message) and self._under_pressure()
                self.in_flight.add([outgoing.id])
                if shed:
                    self._settle("shed", [outgoing.id])
                else:
                    admitted.append(outgoing)
            batch = Columns.of(admitted)
        if self._policy.attempts > 1:
            self._kept.update(zip(batch.ids, batch, strict=True))
        return batch

    def due_retries(self) -> list[Outgoing]:
        again = []
        while self._retries and self._retries[0][0] <= self._now():
            again.append(self._kept[heapq.heappop(self._retries)[1]])
        return again

    def close(self) -> None:
        self._settle("rejected", [id for _, id in self._retries])
        self.progress.abandoned = self.in_flight.ids()
        self.unknown(self.progress.abandoned, "still unconfirmed when the run ended")

    def confirmed(self, ids: Sequence[int]) -> None:
        self._backlog += len(ids) * self._shards
        self.progress.confirmed_at.extend(array("d", [self._now() if self._clock_started() else math.nan]) * len(ids))
        self._settle("confirmed", ids)

    def answered_over_http(self) -> None:
        self.http_responses += 1

    def identified(self, id: int, found: ResponseId) -> None:
        self.progress.response_ids.append((id, found))

    def rejected(self, ids: Sequence[int], reason: str) -> None:
        if not ids:
            return
        self._note_once(EventKind.REFUSED, reason)
        self.reasons[reason] += len(ids)
        self.totals["refusals"] += len(ids)
        self._last_refusal = now = self._now()
        for id in ids:
            attempt = self._attempts[id] = self._attempts.get(id, 0) + 1
            if attempt < self._policy.attempts and not self._sheddable(self._kept[id].message):
                heapq.heappush(self._retries, (now + self._policy.pause(attempt), id))
            else:
                self._settle("rejected", [id])

    def unknown(self, ids: Sequence[int], reason: str) -> None:
        """Settles messages that got no answer. They are not retried: the broker may have them already."""
        if ids:
            self._note_once(EventKind.UNKNOWN, reason)
            self.reasons[reason] += len(ids)
            self._settle("unknown", ids)

    def throttled(self, seconds: float) -> None:
        self.throttle_time += seconds

    def note(self, kind: str, detail: str = "") -> None:
        at = round(self._now(), 4) if self._clock_started() else 0.0
        self.progress.events.append(Event(at=at, kind=str(kind), detail=detail))

    def _note_once(self, kind: str, detail: str) -> None:
        if not any((event.kind, event.detail) == (kind, detail) for event in self.progress.events):
            self.note(kind, detail)

    def _settle(self, outcome: str, ids: Sequence[int]) -> None:
        self.totals[outcome] += len(ids)
        getattr(self.progress, outcome).extend(ids)
        self.in_flight.remove(ids)
        if self._kept or self._attempts:
            for id in ids:
                self._kept.pop(id, None)
                self._attempts.pop(id, None)

    def _sheddable(self, message: Message) -> bool:
        return (message.priority or 0) < (self._policy.shed_below or 0)

    def _under_pressure(self) -> bool:
        limit = self._policy.shed_above
        too_long = limit is not None and self._expected_backlog >= limit
        return too_long or self._now() - self._last_refusal < PRESSURE_SECONDS
