"""Keeps each message from when it is sent until it has its outcome, and applies the refusal policy."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Sequence

from ..brokers.clients import Outgoing
from ..brokers.columns import Columns
from ..brokers.message import Message
from ..load.refusals import RefusalPolicy
from ..recording.causes import EventKind
from ..recording.entries import OUTCOMES, Event
from .job import Progress

PRESSURE_SECONDS = 1.0  # how long shed() goes on shedding after a refusal


class Outbox:
    def __init__(
        self, policy: RefusalPolicy, now: Callable[[], float], clock_started: Callable[[], bool], shards: int = 1
    ) -> None:
        self._shards = shards  # how many generators there are; each is taken to send as much as this one
        self.progress = Progress()
        self.in_flight: set[int] = set()  # including those that wait for a retry
        self.totals = dict.fromkeys((*OUTCOMES, "refusals"), 0)
        self.reasons: Counter[str] = Counter()  # of each refusal, and each message without an answer
        self.throttle_time = 0.0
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
            self.in_flight.update(batch.ids)
        else:
            for id, message in zip(batch.ids, batch.messages, strict=True):
                if self._sheddable(message) and self._under_pressure():
                    self._settle("shed", [id])
                else:
                    self.in_flight.add(id)
            batch = Columns.of([outgoing for outgoing in batch if outgoing.id in self.in_flight])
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
        self.progress.abandoned = sorted(self.in_flight)
        self.unknown(self.progress.abandoned, "still unconfirmed when the run ended")

    def confirmed(self, ids: Sequence[int]) -> None:
        self._backlog += len(ids) * self._shards
        self.progress.confirmed_at += [self._now() if self._clock_started() else math.nan] * len(ids)
        self._settle("confirmed", ids)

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
        self.in_flight.difference_update(ids)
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
