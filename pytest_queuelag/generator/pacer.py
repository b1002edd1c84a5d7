"""Sends each message when it is due, whatever became of the earlier ones."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ..brokers.clients import requests_of
from ..brokers.columns import Columns, packed
from ..recording.entries import Sent
from .job import LoadJob, Progress
from .maker import MessageMaker
from .outbox import Outbox
from .shards import Shard

# Sends are at least this far apart, and what falls due in between goes out together. It adds up to that much to
# a latency, and saves the broker a disk write for each message.
TICK = 0.005
LONGEST_WAIT = 0.02
LONGEST_IDLE_WAIT = 0.05  # with no message in flight, the publisher has nothing to do until the next is due
# How many messages to send before reading confirms again: as many as take a tick to send, within these bounds.
BATCH, LARGEST_BATCH = 500, 2000
BYTES_IN_FLIGHT = 32 * 2**20  # more would only wait in buffers, for longer than a client waits for a confirm
# Much of the cost of sending is for each batch. So at the cap on messages in flight, sending resumes once this share of
# them has been answered, or after this many seconds if the broker has plenty to do meanwhile.
RESUME_SHARE, LONGEST_WAIT_AT_CAP = 0.2, 0.1
FLAT_OUT = 0.9  # a generator that spends more of its time sending is itself the limit, even at its cap
LATE = 0.5  # a message that we, not the broker, delay by more than this is late


class Pacer:
    """Sends one shard of a schedule. The run's commands call its public methods while run() is looping."""

    def __init__(
        self,
        job: LoadJob,
        report: Callable[[Progress], None],
        clock: Callable[[], float] = time.monotonic,
        *,
        shard: int = 0,
        shards: int = 1,
    ) -> None:
        self.commands: deque[tuple[Any, ...]] = deque()  # from another thread: a method's name, and its arguments
        self._job = job
        self._shard = Shard(job.schedule, shard, shards)
        self._max_in_flight = max(1, len(range(shard, job.max_in_flight, shards)))
        self._report = report
        self._clock = clock
        self._origin: float | None = None
        self._preloading = False
        self._stopped = False
        self._next = 0  # the first of this shard's messages not yet sent
        self._due_times = np.empty(0)  # of the messages from _next on
        self._bytes = self._late = self._most_in_flight = 0
        self._held = self._yielded = self._stall = 0.0
        self._excused = 0.0  # how much of the present delay is not the generator's doing
        self._cpu_at_start = self._resume_below = 0.0
        self._maker = MessageMaker(job)
        self._batch = BATCH
        self._outbox = Outbox(
            job.on_refusal, lambda: clock() - (self._origin or 0), lambda: self._origin is not None, shards
        )
        self._publisher = job.publish_target.publisher(job.run, self._outbox)

    def preload(self) -> None:
        self._preloading = True

    def start(self, origin: float) -> None:
        self._cpu_at_start = time.process_time()
        self._origin = origin

    def align(self, origin: float) -> None:
        self._origin = origin

    def cut(self, time: float) -> None:
        self._shard.cut(time)
        self._due_times = self._due_times[: max(0, self._shard.total - self._next)]

    def backlog(self, total: int) -> None:
        self._outbox.set_backlog(total)

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        next_report = next_step = previous = self._clock()
        reported, worked = None, 0.0
        try:
            while not self._stopped:
                while self.commands:
                    name, *arguments = self.commands.popleft()
                    getattr(self, name)(*arguments)
                began = self._clock()
                if began >= next_step or len(self._outbox.in_flight) < self._resume_below:
                    was_at_cap, self._resume_below = self._resume_below > 0, 0.0
                    next_step = began + self._step(began - previous, worked, was_at_cap)
                    previous, worked = began, self._clock() - began
                if self._origin is not None and len(self._due_times) and not self._outbox.in_flight:
                    next_due = self._origin + float(self._due_times[0])
                    next_step = max(next_step, min(next_due, previous + LONGEST_IDLE_WAIT))
                self._publisher.pump(next_step - self._clock())
                preloaded = self._outbox.settled >= self._shard.preloaded
                state = (self._publisher.connected, self._origin, preloaded, self._finished)
                if self._clock() >= next_report or state != reported:
                    interval = self._job.report_interval  # by the run's clock, so that all shards report together
                    reported, next_report = state, self._clock() + interval - self._now % interval
                    self._flush()
            self._outbox.close()
            self._flush()
        finally:
            self._publisher.close()

    @property
    def _now(self) -> float:
        return 0.0 if self._origin is None else self._clock() - self._origin

    @property
    def _finished(self) -> bool:
        return self._origin is not None and self._outbox.settled >= max(self._shard.total, self._next)

    def _step(self, gap: float, worked: float, was_at_cap: bool) -> float:
        """Sends what is due and fits in flight, and returns the seconds until the next step.

        The previous step began `gap` seconds ago, and took `worked` of them. With `was_at_cap`, it ran out of room.
        """
        shard, now, batch = self._shard, self._now, self._batch
        if self._publisher.connected and (again := self._outbox.due_retries()):
            self._publisher.send(again)
        first = self._next + len(self._due_times)
        if len(self._due_times) < batch and first < shard.total:
            more = shard.due(np.arange(first, min(first + 4 * batch, shard.total)))
            self._due_times = np.concatenate([self._due_times, more])
        if self._origin is None:
            owed = min(batch, shard.preloaded - self._next) if self._preloading else 0
            return 0 if owed and self._send(owed, late_if_due_before=0) == batch else TICK
        if not len(self._due_times):
            self._excused = 0.0
            return LONGEST_WAIT
        owed, next_due = min(batch, int(self._due_times.searchsorted(now, side="right"))), float(self._due_times[0])
        if not owed:
            self._excused = 0.0
            return min(LONGEST_WAIT, next_due - now)
        self._stall = max(self._stall, min(gap, now - next_due))
        at_once = owed > 1 and next_due == self._due_times[owed - 1]  # a preload cannot be on time
        allowed = int(min(owed, self._outbox.allowance()))
        count = self._send(allowed, now - self._excused - LATE)
        if count < allowed and worked < FLAT_OUT * gap:
            self._held += gap
            self._excused += gap
        elif allowed < owed:
            self._yielded += gap
            self._excused += gap
        elif at_once:
            self._excused += gap
        elif count == owed < batch:
            self._excused = 0.0
        elif was_at_cap and worked < FLAT_OUT * gap:  # any longer than it meant to wait is a stall of its own
            meant = min(gap, LONGEST_WAIT_AT_CAP if len(self._outbox.in_flight) >= BATCH else LONGEST_WAIT)
            self._held += meant
            self._excused += meant
        if count < allowed and self._publisher.connected:
            plenty = len(self._outbox.in_flight) >= BATCH
            self._resume_below = len(self._outbox.in_flight) * (1 - RESUME_SHARE if plenty else 0.95)
            if plenty:
                return LONGEST_WAIT_AT_CAP
        return 0 if count == batch else TICK

    def _send(self, owed: int, late_if_due_before: float) -> int:
        """Sends up to `owed` messages, and returns how many were sent or shed."""
        in_flight = self._outbox.in_flight
        room = self._max_in_flight - len(in_flight) if self._publisher.connected else 0
        if min(owed, room) <= 0:
            return 0
        ids, began = self._shard.ids(self._next, min(owed, room)), self._clock()
        mean_size = self._bytes / max(self._next, 1)
        picks, keys, messages = self._maker.make(ids, BYTES_IN_FLIGHT - int(len(in_flight) * mean_size))
        count = min(len(picks), len(self._due_times))  # the load may have been cut while a user's function waited
        if not count:
            return 0
        due, self._due_times = self._due_times[:count], self._due_times[count:]
        self._next += count
        due_us = np.rint(due * 1e6).astype(np.int64)
        batch = Columns(packed(ids[:count]), packed(due_us), packed(picks[:count]), keys[:count], messages)
        self._outbox.progress.kinds += self._maker.kinds(batch.ids, batch.picks, messages)
        self._outbox.progress.bodies.extend(self._maker.digests(batch.ids, batch.picks, messages))
        if batch := self._outbox.admit(batch):
            self._bytes += batch.body_bytes
            self._late += min(len(batch), int(due.searchsorted(late_if_due_before)))
            self._most_in_flight = max(self._most_in_flight, len(in_flight))
            self._publisher.send(batch)
        self._batch = min(max(BATCH, int(count * TICK / max(self._clock() - began, 1e-9))), LARGEST_BATCH)
        return count

    def _due_by(self, now: float) -> int:
        """Asks the schedule, which is slow, only if the due times at hand do not tell."""
        if len(self._due_times) and 0 <= now < self._due_times[-1]:
            return self._next + int(self._due_times.searchsorted(now, side="right"))
        return self._shard.due_by(now)

    def _flush(self) -> None:
        outbox = self._outbox
        progress, outbox.progress = outbox.progress, Progress()
        progress.connected, progress.problem = self._publisher.connected, self._publisher.problem
        progress.issued, progress.settled, progress.finished = self._next, outbox.settled, self._finished
        if self._origin is not None:
            now = self._now
            progress.sent = Sent(
                at=round(now, 4),
                due=self._due_by(now),
                sent=self._next - outbox.totals["shed"],
                **outbox.totals,
                reasons=dict(outbox.reasons),
                requests=requests_of(self._job.publish_target),
                http_responses=outbox.http_responses,
                most_in_flight=self._most_in_flight,
                throttled=round(outbox.throttle_time, 3),
                yielded=round(self._yielded, 3),
                bytes=self._bytes,
                late=self._late,
                held=round(self._held, 3),
                cpu=round(time.process_time() - self._cpu_at_start, 3),
                stall=round(self._stall, 3),
            )
            self._stall = 0.0
        self._report(progress)
