"""Sends each message when it is due, whatever became of the earlier ones."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable

import numpy as np

from ..brokers.clients import requests_of
from ..brokers.columns import Columns
from ..brokers.message import Message
from ..load.messages import only_message, split_keys
from ..recording.entries import Sent
from .job import Kind, LoadJob, Progress
from .outbox import Outbox
from .shards import Shard

# Sends are at least this far apart, and what falls due in between goes out together. It adds up to that much to
# a latency, and saves the broker a disk write for each message.
TICK = 0.005
LONGEST_WAIT = 0.02
BATCH = 500  # the most messages to send before reading confirms again
BYTES_IN_FLIGHT = 32 * 2**20  # more would only wait in buffers, for longer than a client waits for a confirm
FLAT_OUT = 0.9  # a generator that spends more of its time sending is itself the limit, even at its cap
LATE = 0.5  # a message that we, not the broker, delay by more than this is late
_DEFAULT_KIND = Kind()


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
        self._job = job
        self._shard = Shard(job.schedule, shard, shards)
        self._max_in_flight = max(1, len(range(shard, job.max_in_flight, shards)))
        self._report = report
        self._clock = clock
        self._origin: float | None = None
        self._preloading = False
        self._stopped = False
        self._next = 0  # the first of this shard's messages not yet sent
        self._due_times: list[float] = []  # of the messages from _next on
        self._due_us: list[int] = []  # the same, in microseconds
        self._bytes = self._late = self._most_in_flight = 0
        self._held = self._yielded = self._stall = 0.0
        self._excused = 0.0  # how much of the present delay is not the generator's doing
        self._cpu_at_start = self._resume_below = 0.0
        self._routed = any(job.routes)  # a route is given the whole message, with its key
        self._source, self._keys_of = (job.source, None) if self._routed else split_keys(job.source)
        self._only_message = only_message(self._source)
        self._last_message: Message | None = None
        self._last_kind: Kind | None = None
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
        left = max(0, self._shard.total - self._next)
        del self._due_times[left:], self._due_us[left:]

    def backlog(self, total: int) -> None:
        self._outbox.set_backlog(total)

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        next_report = next_step = previous = self._clock()
        reported, worked = None, 0.0
        try:
            while not self._stopped:
                began = self._clock()
                if began >= next_step or len(self._outbox.in_flight) < self._resume_below:
                    was_at_cap, self._resume_below = self._resume_below > 0, 0.0
                    next_step = began + self._step(began - previous, worked, was_at_cap)
                    previous, worked = began, self._clock() - began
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
        shard, now = self._shard, self._now
        if self._publisher.connected and (again := self._outbox.due_retries()):
            self._publisher.send(again)
        first = self._next + len(self._due_times)
        if len(self._due_times) < BATCH and first < shard.total:
            times = shard.due(np.arange(first, min(first + 4 * BATCH, shard.total)))
            self._due_times += times.tolist()
            self._due_us += np.rint(times * 1e6).astype(np.int64).tolist()
        if self._origin is None:
            owed = min(BATCH, shard.preloaded - self._next) if self._preloading else 0
            return 0 if owed and self._send(owed, late_if_due_before=0) == BATCH else TICK
        owed = min(BATCH, bisect_right(self._due_times, now))
        if not owed:
            self._excused = 0.0
            return min(LONGEST_WAIT, self._due_times[0] - now) if self._due_times else LONGEST_WAIT
        self._stall = max(self._stall, min(gap, now - self._due_times[0]))
        at_once = owed > 1 and self._due_times[0] == self._due_times[owed - 1]  # a preload cannot be on time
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
        elif count == owed < BATCH:
            self._excused = 0.0
        elif was_at_cap and worked < FLAT_OUT * gap:  # any longer than it meant to wait is a stall of its own
            self._held += min(gap, LONGEST_WAIT)
            self._excused += min(gap, LONGEST_WAIT)
        if count < allowed and self._publisher.connected:  # at the in-flight cap: resume once 5% of it is free
            self._resume_below = len(self._outbox.in_flight) * 19 / 20
            if len(self._outbox.in_flight) >= BATCH:  # the broker has plenty to do meanwhile
                return LONGEST_WAIT
        return 0 if count == BATCH else TICK

    def _send(self, owed: int, late_if_due_before: float) -> int:
        """Sends up to `owed` messages, and returns how many were sent or shed."""
        in_flight = self._outbox.in_flight
        room = self._max_in_flight - len(in_flight) if self._publisher.connected else 0
        ids = self._shard.ids(self._next, min(owed, room))
        messages = self._messages(ids)
        del messages[len(self._due_times) :]  # the load may have been cut while a user's function waited
        if not messages:
            return 0
        count, only = len(messages), self._only_message
        ids, due_us = ids[:count], self._due_us[:count]
        late = bisect_left(self._due_times, late_if_due_before)
        del self._due_times[:count], self._due_us[:count]
        self._next += count
        self._note_kinds(ids, messages)
        if batch := self._outbox.admit(Columns(list(ids), due_us, messages, self._keys(ids, messages))):
            self._bytes += len(only.body) * len(batch) if only else sum([len(each.body) for each in batch.messages])
            self._late += min(len(batch), late)
            self._most_in_flight = max(self._most_in_flight, len(in_flight))
            self._publisher.send(batch)
        return count

    def _keys(self, ids: range, messages: list[Message]) -> list[bytes | None]:
        if self._keys_of:
            return self._keys_of(ids)
        return [self._only_message.key] * len(ids) if self._only_message else [message.key for message in messages]

    def _messages(self, ids: range) -> list[Message]:
        """Makes the messages for as many of the ids as BYTES_IN_FLIGHT has room for, by the mean size so far."""
        room = BYTES_IN_FLIGHT - len(self._outbox.in_flight) * self._bytes // max(self._next, 1)
        if self._only_message is not None:
            return [self._only_message] * min(len(ids), room // max(len(self._only_message.body), 1) + 1)
        messages = []
        for id in ids:
            if room < 0:
                break
            messages.append(message := self._source(id))
            room -= len(message.body)
        return messages

    def _note_kinds(self, ids: range, messages: list[Message]) -> None:
        for id, message in zip(ids, messages, strict=False):
            if message.type is None and message.priority is None and not self._routed:
                self._last_message = self._last_kind = None
            elif message is not self._last_message:
                misses = tuple(n for n, route in enumerate(self._job.routes) if route and not route(message))
                kind = Kind(message.type, message.priority, misses, 0 < len(misses) == len(self._job.routes))
                self._last_message, self._last_kind = message, None if kind == _DEFAULT_KIND else kind
            if self._last_kind:
                self._outbox.progress.kinds.append((id, self._last_kind))
            elif message is self._only_message:
                return

    def _flush(self) -> None:
        outbox = self._outbox
        progress, outbox.progress = outbox.progress, Progress()
        progress.connected, progress.problem = self._publisher.connected, self._publisher.problem
        progress.issued, progress.settled, progress.finished = self._next, outbox.settled, self._finished
        if self._origin is not None:
            now = self._now
            progress.sent = Sent(
                at=round(now, 4),
                due=self._shard.due_by(now),
                sent=self._next - outbox.totals["shed"],
                **outbox.totals,
                reasons=dict(outbox.reasons),
                requests=requests_of(self._job.publish_target),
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
