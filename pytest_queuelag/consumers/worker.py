"""One worker: a thread that consumes and acknowledges, on a connection of its own."""

import math
import threading
import time
import traceback
import zlib
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..brokers.clients import BulkReceiver, Delivery, Endpoint, Receiver
from .work import Outcome, WorkPlan

FOREIGN = -1  # the id recorded for a message that this run did not send
FOREIGN_MESSAGE = "the simulated workers got a message that the harness did not send, left it in the queue and stopped"
POLL = 0.02
BATCH_WAIT = 0.05  # how long a batch waits to be filled
RETRY_PAUSE = 0.01  # without it, a message that always fails would take a whole core


@dataclass(frozen=True)
class PoolJob:
    endpoint: Endpoint
    run: str
    count: int
    prefetch: int
    plan: WorkPlan
    seed: int
    report_interval: float
    attempts: int | None = None
    batch: int = 1
    stop_timeout: float = math.inf  # for a worker that a deploy replaces
    own_only: bool = False  # whether a message that no harness sent must be left in the queue


class Attempt(NamedTuple):
    """One message handled once. Times are on the monotonic clock."""

    id: int  # FOREIGN if this run did not send it
    taken: float
    ended: float
    outcome: int = Outcome.PROCESSED
    lane: int = 0  # its partition, or a hash of its key: messages of one lane are expected in order


Row = tuple[int, float, float, int, int]  # an Attempt as a plain tuple, which is far cheaper to make and to pickle


def _row(id: int | None, key: bytes | None, partition: int, taken: float, ended: float, outcome: int) -> Row:
    return (FOREIGN if id is None else id, taken, ended, outcome, partition if key is None else zlib.crc32(key))


@dataclass
class PoolState:
    """What the workers of a pool share."""

    job: PoolJob  # of the workers that start from now on
    released: bool = False
    closing: bool = False
    attempts: deque[Row] = field(default_factory=deque)
    failures: Counter[object] = field(default_factory=Counter)  # by message
    problems: deque[str] = field(default_factory=lambda: deque(maxlen=10))
    crash: str | None = None


class Worker(threading.Thread):
    def __init__(self, state: PoolState, number: int) -> None:
        super().__init__(name=f"queuelag-worker-{number}", daemon=True)
        self.stopping = self.killed = self.paused = False
        self.stop_by = math.inf  # when it is killed, once a deploy has asked it to stop
        self.number = number
        self.job = state.job
        self.work = state.job.plan.work(f"{state.job.seed}/{number}")
        self._state = state
        self._receiver: Receiver | None = None
        self._bulk: BulkReceiver | None = None  # the receiver, if it need not hand over messages one by one
        self._busy: tuple[float, float | None] = (0.0, None)  # (seconds busy before, busy since when or None)

    @property
    def attached(self) -> bool:
        return self._receiver is not None and self._receiver.attached

    @property
    def at_work(self) -> bool:
        return self._busy[1] is not None

    def busy(self, now: float) -> float:
        before, since = self._busy
        return before if since is None else before + now - since

    def record_late_work(self, now: float) -> None:
        """Records as processed the messages whose handler succeeded after it had timed out."""
        while self.work.late:
            taken, batch = self.work.late.popleft()
            for delivery in batch:
                self._record(delivery, taken, now, Outcome.PROCESSED)

    def run(self) -> None:
        try:
            self._receiver = receiver = self.job.endpoint.receiver(self.job.prefetch)
            in_bulk = self.work.instant and not self.job.own_only
            self._bulk = receiver if in_bulk and isinstance(receiver, BulkReceiver) else None
            try:
                while not self.stopping:
                    self._step(receiver)
            finally:
                self._go_idle()
                self.work.close()
                if self.killed:
                    receiver.abandon()
                else:
                    receiver.close()
        except Exception:
            self._state.crash = f"a worker crashed:\n{traceback.format_exc(limit=-3)}"

    def _step(self, receiver: Receiver) -> None:
        if self.paused or not self._state.released or not receiver.attached:
            self._go_idle()
            receiver.idle(POLL)
            return
        if (first := receiver.take(0)) is None:
            self._go_idle()
            if (first := receiver.take(5 * POLL)) is None:
                return
        batch = [first]
        full_by = time.monotonic() + BATCH_WAIT
        while len(batch) < self.job.batch:
            if not (another := receiver.take(max(0, full_by - time.monotonic()))):
                break
            batch.append(another)
        if self.job.own_only and any(delivery.run is None for delivery in batch):
            self._state.crash = FOREIGN_MESSAGE
            self.stopping = True
            return
        taken = time.monotonic()
        if self._busy[1] is None:
            self._busy = (self._busy[0], taken)
        outcome = self.work(batch, lambda: self._keep_waiting(receiver))
        self._settle(receiver, batch, outcome, taken)
        if self._bulk and not (self.stopping or self.paused):
            self._process_buffered(self._bulk)

    def _process_buffered(self, receiver: BulkReceiver) -> None:
        messages = receiver.ack_buffered(self.job.run)
        now, processed = time.monotonic(), int(Outcome.PROCESSED)
        self._state.attempts.extend([_row(id, key, partition, now, now, processed) for id, key, partition in messages])

    def _settle(self, receiver: Receiver, batch: list[Delivery], outcome: Outcome, taken: float) -> None:
        """Records the attempt, and acknowledges, retries or gives up each message. A killed worker only records."""
        state, ended = self._state, time.monotonic()
        if outcome is Outcome.PROCESSED and not self.killed:
            for delivery in batch:
                self._record(delivery, taken, ended, outcome)
                receiver.ack(delivery)
            return
        outcomes = [self._after_failure(delivery) if outcome is Outcome.FAILED else outcome for delivery in batch]
        for delivery, its_outcome in zip(batch, outcomes, strict=True):
            self._record(delivery, taken, ended, its_outcome)
        if outcome is Outcome.FAILED:
            state.problems.append(self.work.problem)
            time.sleep(RETRY_PAUSE)
        if outcome is Outcome.INTERRUPTED or self.killed:
            return
        replies = {Outcome.FAILED: receiver.retry, Outcome.GIVEN_UP: receiver.give_up}
        for delivery, its_outcome in zip(batch, outcomes, strict=True):
            replies.get(its_outcome, receiver.ack)(delivery)

    def _record(self, delivery: Delivery, taken: float, ended: float, outcome: Outcome) -> None:
        id = delivery.id if delivery.run == self.job.run else None
        self._state.attempts.append(_row(id, delivery.key, delivery.partition or 0, taken, ended, int(outcome)))

    def _after_failure(self, delivery: Delivery) -> Outcome:
        if self.job.attempts is None:
            return Outcome.FAILED
        key = delivery.body if delivery.id is None else (delivery.run, delivery.id)
        self._state.failures[key] += 1
        return Outcome.FAILED if self._state.failures[key] < self.job.attempts else Outcome.GIVEN_UP

    def _keep_waiting(self, receiver: Receiver) -> bool:
        receiver.keep_alive()
        return not (self.killed or self._state.closing)

    def _go_idle(self) -> None:
        self.work.on_idle()
        self._busy = (self.busy(time.monotonic()), None)
