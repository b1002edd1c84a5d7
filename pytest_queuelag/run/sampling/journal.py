"""Collects one queue's entries as they arrive from the generator, the consumers and the sampler."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from ...arrays import Integers
from ...brokers.clients import JobCounts
from ...brokers.faults import Fault
from ...consumers.pool import PoolReport
from ...consumers.worker import FOREIGN
from ...generator.job import Progress
from ...load.schedule import AnySchedule
from ...recording.causes import EventKind, Fact
from ...recording.entries import (
    ConsumerEvent,
    DeadLetters,
    End,
    Entry,
    Event,
    Facts,
    FaultSpan,
    Health,
    OfAProgram,
    Relayed,
    Sample,
    Sent,
    Setup,
    Stacks,
    Traffic,
    Witnessed,
    Worked,
)
from ...recording.history import History
from ...recording.id_sets import NO_IDS, IdSet
from ...relay.job import RelayReport
from ..accounting.jobs import JobBook
from ..accounting.ledger import MessageLedger
from ..accounting.may_fail import MayFail
from ..accounting.routed_load import RoutedLoad
from ..accounting.spans import SpanLedger
from .stack_log import StackLog

MAX_PROBLEMS = 10  # different reasons for a failed attempt that are kept


class Journal:
    def __init__(self, schedule: AnySchedule, interval: float, redact: Callable[[str], str]) -> None:
        self.interval = interval  # seconds between readings
        self.origin: float | None = None  # when the load began, on the monotonic clock
        self.sample: Sample | None = None  # the latest of each
        self.sent: Sent | None = None
        self._whole_sent: Sent | None = None
        self.workers = PoolReport()
        self.witness_calls: deque[tuple[float, float]] = deque(maxlen=20)  # when the latest began and ended
        self.first_id = 0  # that the load's first message carries; the ledger counts from 0
        self._ledger = MessageLedger(schedule)
        self.routed_load = RoutedLoad(0, schedule)
        self.spans: SpanLedger | None = None  # of a traced queue, once its programs have stopped
        self._redact = redact
        self._entries: list[Entry] = []
        self._lock = threading.Lock()
        self._timings_drained = 0.0
        # By their index, the entries that a later stage would have had, while no message has been routed here:
        self._if_later: dict[int, Sent | Witnessed] = {}
        self._problems: set[str] = set()
        self._ids = range(schedule.total)
        self._jobs = JobBook(schedule, redact)
        self._stacks = StackLog(schedule)
        self._failed_jobs: dict[Fact, IdSet] = {}
        self._traffic: dict[int, Traffic] = {}  # the latest of each consumer
        self._answered: list[tuple[float, ...]] = []

    @property
    def now(self) -> float:
        return self.clock(time.monotonic())

    @property
    def owed(self) -> Sent | None:
        """The latest report on the load that may come here: the routed part, or all of it if none is routed here."""
        return self._whole_sent if self.routed_load.got_none else self.sent

    @property
    def confirmed(self) -> int:
        return sent.confirmed if (sent := self.owed) else 0

    def clock(self, moment: float) -> float:
        """A moment of the monotonic clock on the run's timeline, where all before the load is 0."""
        return 0.0 if self.origin is None else round(max(0.0, moment - self.origin), 4)

    def add(self, entry: Entry) -> None:
        with self._lock:
            self._entries.append(entry)

    def since(self, count: int) -> list[Entry]:
        with self._lock:
            return self._entries[count:]

    def event(self, kind: str, detail: str = "", at: float | None = None) -> None:
        self.add(Event(at=self.now if at is None else at, kind=str(kind), detail=self._redact(detail)))

    def read(self, sample: Sample) -> None:
        self.add(sample)
        self.sample = sample

    def published(self, progress: Progress) -> None:
        with self._lock:
            whole, progress = progress, self.routed_load.of(progress)
            accepted = whole.confirmed if self.routed_load.got_none else ()
            self._ledger.published(progress, self.routed_load.missing(progress), accepted)
            self._entries += [replace(event, detail=self._redact(event.detail)) for event in progress.events]
            if progress.sent:
                if whole.sent and self.routed_load.got_none:
                    self._if_later[len(self._entries)] = self._whole_sent = whole.sent
                self._entries.append(progress.sent)
                self.sent = progress.sent
            if self.now - self._timings_drained > max(1.0, 2 * self._ledger.timings.width):
                self._timings_drained = self.now
                self._entries += self._ledger.timings.drain()

    def worked(self, report: PoolReport) -> None:
        self.workers = report
        if self.origin is None:
            return
        self._note_problems(report.problems)
        with self._lock:
            self._ledger.handled(self._from_zero(report.attempts), self.origin)
            self._entries.append(
                Worked(
                    at=self.clock(report.at),
                    workers=report.workers,
                    processed=self._ledger.finished - self._ledger.duplicated,
                    repeated=self._ledger.duplicated,
                    failed=self._ledger.failed,
                    busy=round(report.busy, 3),
                    slip=round(report.slip, 3),
                )
            )

    def time_every_attempt(self) -> None:
        """For a queue with retry queues: each attempt on a message has its time lag, and not only the first."""
        self._ledger.every_attempt = self._ledger.deliveries.every_attempt = True

    def witnessed(self, id: int, at: float) -> None:
        with self._lock:
            self._ledger.witnessed(id, at)

    def witnessed_all(self, ids: Integers, asked_at: float, early: Sequence[tuple[int, float]] = ()) -> None:
        """Keep the answer of a function witness that was called at `asked_at`. `early` ids were seen before."""
        self.witness_calls.append((asked_at, self.now))
        with self._lock:
            self._ledger.seen_earlier(early)
            self._ledger.witnessed_all(ids, self.now)
            self._note_witnessed(asked_at, polled=True)

    def note_witnessed(self) -> None:
        """Keep the count that an output queue has reached."""
        with self._lock:
            self._note_witnessed(self.now, polled=False)

    def jobs(self, counts: JobCounts, at: float) -> None:
        self._note_problems(counts.errors)
        with self._lock:
            self._entries += self._jobs.entries(counts, at)
        for fact, ids in ((Fact.GIVEN_UP, counts.discarded_ids), (Fact.DEAD, counts.dead_ids)):
            if ids:
                self._failed_jobs[fact] = IdSet.of(
                    [id - self.first_id for id in ids if id - self.first_id in self._ids]
                )

    def compacted(self, count: int, kept: Sequence[int]) -> None:
        with self._lock:
            self._ledger.compacted(count, [id - self.first_id for id in kept])

    def unwitnessed(self) -> int:
        with self._lock:
            return self._ledger.unwitnessed(routed=not self.routed_load.got_none)

    def awaited(self, dead: IdSet) -> int:
        with self._lock:
            return self._ledger.awaited(dead)

    def acknowledged_each_once(self) -> bool:
        """Whether the relay saw each confirmed message delivered once and acknowledged, by its id, and no other."""
        with self._lock:
            ledger, copies = self._ledger, self._traffic.values()
            counts = {ledger.confirmed, sum(t.delivered for t in copies), sum(t.acknowledged for t in copies)}
            once = counts == {ledger.deliveries.acknowledged} and not any(t.redelivered for t in copies)
            return once and ledger.all_acknowledged()

    def unprocessed(self) -> int:
        return max(0, self._ledger.confirmed - self._ledger.finished + self._ledger.duplicated)

    def unacknowledged(self) -> int | None:
        """The backlog of a stream's slowest reader, by its traffic. None if a message has come and no reader has."""
        with self._lock:
            ledger, readers = self._ledger, [t.consumer for t in self._traffic.values() if t.subscriptions]
            if self.origin and not any(
                traffic.subscriptions or traffic.delivered for traffic in self._traffic.values()
            ):
                return None
            done = [
                ledger.deliveries.highest.get(reader, -1) + 1 for reader in readers if self._traffic[reader].delivered
            ]
            return max(0, ledger.confirmed - min([ledger.deliveries.acknowledged, *done]))

    def add_program_entry(self, entry: OfAProgram) -> None:
        """Keeps an entry about a program, whose time is on the monotonic clock."""
        entry = replace(entry, at=self.clock(entry.at))
        if isinstance(entry, Stacks):
            with self._lock:
                self._entries += self._stacks.add(entry)
            return
        self.add(replace(entry, detail=self._redact(entry.detail)) if isinstance(entry, ConsumerEvent) else entry)

    def add_relay_report(self, report: RelayReport) -> None:
        entries: list[OfAProgram] = [*report.events, *report.traffic, Relayed(at=report.at, **report.own_usage)]
        for entry in (*entries, *report.slots):
            self.add_program_entry(entry)
        with self._lock:
            self._traffic.update((traffic.consumer, traffic) for traffic in report.traffic)
            self._ledger.deliveries.redelivered(id - self.first_id for id in report.redelivered_ids)
            self._ledger.fetched(id - self.first_id for id in report.fetched_ids)
            self._answered += report.answered  # programs begin on a preload before the run's clock starts
            if self.origin is not None and self._answered:
                self._ledger.deliveries.add(self._from_zero(self._answered), self.origin)
                self._answered = []

    def traffic(self) -> list[Traffic]:
        """Returns the latest totals of each copy of the program."""
        with self._lock:
            return list(self._traffic.values())

    def health(self, reading: Health) -> None:
        if reading != Health():
            self.add(replace(reading, at=self.now))

    def fault(self, fault: Fault, end: float) -> None:
        """Put a fault on the timeline if it overlaps the run."""
        assert self.origin is not None
        if fault.began is None or (fault.ended or math.inf) < self.origin or self.clock(fault.began) > end:
            return
        self.add(
            FaultSpan(
                kind=fault.kind,
                node=fault.node,
                serial=fault.serial,
                start=self.clock(fault.began),
                effect=fault.took_effect and self.clock(fault.took_effect),
                end=fault.ended and self.clock(fault.ended),
            )
        )

    def become_a_later_stage(self) -> None:
        """For a queue to which the exchange routed none of the load, so that only other stages can have fed it."""
        with self._lock:
            self._ledger.owe_the_whole_load()
            for index, entry in self._if_later.items():
                self._entries[index] = entry

    def close(
        self,
        setup: Setup,
        end: float,
        facts: Facts,
        *,
        may_fail: MayFail,
        dead_letters: Sequence[DeadLetters] = (),
        counted_dead: int | None = None,
        witnessed: bool = False,
        still_queued: int | None = None,
        **counts: Any,
    ) -> History:
        """Ends the journal, and gives the queue's history. `counts` are the Ledger's fields that the broker gives.

        `dead_letters` may have come from this queue. `counted_dead` are those that the broker only counts, and is None
        if the dead letters could not be read.
        """
        with self._lock:
            answering = any(traffic.delivered > traffic.auto_acked for traffic in self._traffic.values())
            by_id = answering and setup.arrivals_known and setup.producer != "locustfile"
            dead = IdSet.union(IdSet.decoded(letters.ids) for letters in dead_letters)
            ledger, ids = self._ledger.close(
                end, setup, witnessed=witnessed, dead=dead, still_queued=still_queued if by_id else None
            )
            if counted_dead is not None:
                given_up = min(counted_dead, len(ids[Fact.DISCARDED] & ids[Fact.FAILED]))
                counts["dead_lettered"] = dict(+Counter(delivery_limit=counted_dead - given_up, rejected=given_up))
            if self.spans and self.origin is not None:
                owed = ids[Fact.CONFIRMED] if setup.arrivals_known else NO_IDS
                self._entries += self.spans.close(self.origin, end, self._ledger.timings, owed, self._redact)
            ids |= self._failed_jobs
            self._entries += self._jobs.rest(end)
            self._entries += self._stacks.rest()
            ids[Fact.MAY_FAIL] = self._ledger.timings.of_type(may_fail.type) if may_fail.type else may_fail.ids
            encoded = {fact.value: each.encoded() for fact, each in ids.items() if each}
            facts = replace(facts, ids=encoded, may_fail_share=may_fail.share, due=self._ledger.due_times())
            own = [letters for letters in dead_letters if letters.stages[0] == setup.queue]
            ledger = replace(ledger, unrouted=self.routed_load.unrouted, **counts)
            return History([setup, *self._entries, *self._ledger.timings.drain(), *own, facts, ledger, End(at=end)])

    def _note_witnessed(self, at: float, *, polled: bool) -> None:
        entry = Witnessed(at=at, processed=self._ledger.witnessed_count(), polled=polled)
        if self.routed_load.got_none:
            self._if_later[len(self._entries)] = replace(entry, processed=self._ledger.witnessed_count(routed=False))
        self._entries.append(entry)

    def _from_zero(self, rows: Sequence[Any]) -> Sequence[Any]:
        """Rows that begin with a message's id, with that counted from the load's first message."""
        return [(max(FOREIGN, id - self.first_id), *rest) for id, *rest in rows] if self.first_id else rows

    def _note_problems(self, problems: Sequence[str]) -> None:
        for problem in problems:
            if problem not in self._problems and len(self._problems) < MAX_PROBLEMS:
                self._problems.add(problem)
                self.event(EventKind.ATTEMPT_FAILED, problem)
