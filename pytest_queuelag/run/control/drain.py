"""Decides how long to keep watching after the load."""

import math
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ...analysis.evidence.load import PRODUCER_DELAY
from ...analysis.measures.time.stacks.activity import Activity
from ...analysis.verdict import Check
from ...generator.handle import Generator
from ...recording.entries import Frames, Sample, Sent, Stacks
from ..links import longest_transit
from ..plan import RunPlan
from ..sampling.queue_recorder import QueueRecorder
from ..sampling.readings import NO_BACKLOG
from .exits import Exits
from .tracing import Tracing

PATIENCE = 30.0  # by default we give up once the backlog has not fallen for this long,
LONGEST = 300.0  # and after this long in any case
WITNESS_PATIENCE = 5.0  # a consumer may acknowledge first and do its work afterwards
COUNT_PAUSE = 1e-7  # seconds for each message between two counts of missing results: about 20 times what a count takes
IN_TRANSIT = 0.5
COMMIT_PATIENCE = 6.0  # a traced group that has committed so lately is given the time to commit the rest
CONFIRM_GRACE = 5.0  # how long after the load its last confirms may take, however short `drain` is

WaitUntil = Callable[[Callable[[], bool]], None]


def await_drain(
    plan: RunPlan,
    recorders: Sequence[QueueRecorder],
    generator: Generator,
    exits: Exits,
    tracing: Tracing,
    drain: float | None,
    wait_until: WaitUntil,
) -> None:
    """Waits for the queues to empty and for the witnesses to catch up. `drain` limits the first, counted from now."""
    clock = recorders[0].journal
    end = clock.now
    # A message may be between two stages, or between the user's API and the queue, while all read as empty.
    out_of_sight = not all(recorder.queue.traits.shows_taken for recorder in recorders)
    in_transit = IN_TRANSIT if len(plan.queues) > 1 or out_of_sight else 0
    if plan.producer != "harness":
        in_transit = PRODUCER_DELAY
    in_transit += longest_transit([queue.queue for queue in plan.queues])
    drains = {r: DrainDeadline(end, drain, plan.checks, r.queue.staleness + in_transit) for r in recorders}
    spans = {recorder: SpanDeadline(recorder, tracing) for recorder in recorders}
    witnesses = [WitnessDeadline(recorder) for recorder in recorders]

    def drained() -> bool:
        now, finished = clock.now, generator.finished
        if exits.harness_broken or exits.no_consumer_left:
            return True
        if not finished and now < end + CONFIRM_GRACE:
            return False
        for witness in witnesses if finished else ():
            witness.follow(now)
        # Each is asked every time: a queue that was empty may be filled again by the stage before it.
        answers = [drain.over(now, spans[r].outstanding(), r.journal.sent, finished) for r, drain in drains.items()]
        return all(answers)

    wait_until(drained)
    limit = end + drain if drain is not None else max([clock.now + PATIENCE, *(end + c.watch for c in plan.checks)])
    handlers = [HandlersDeadline(r, limit) for r in recorders if not r.witness and not r.plan.has_workers]
    wait_until(lambda: exits.harness_broken or False not in [each.over(clock.now) for each in handlers])
    latest = clock.now + LONGEST
    sources: list[WitnessDeadline | SpanDeadline] = [*witnesses, *spans.values()]
    wait_until(lambda: False not in [source.over(clock.now) for source in sources] or clock.now >= latest)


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
        """Whether to stop watching. `finished` is whether the generator has had an answer to its last message."""
        if finished and self._finished_at is None:
            self._finished_at = now
        if sample is None:
            return False
        if self._empty(sample) or (finished and sample.error == NO_BACKLOG):
            return True
        if (left := sample.unfinished) is not None:
            left += sent.due - sent.confirmed - sent.rejected - sent.unknown - sent.shed if sent else 0
            if left < self._lowest or sample.delayed:
                self._lowest, self._progress = left, max(self._progress, sample.at)
        # Up to a reading at or after the deadline, which is what shows a budget to be missed.
        deadline = min(self._latest, max(self._earliest, self._progress + PATIENCE))
        return sample.at >= deadline or now >= deadline + 5

    def _empty(self, sample: Sample) -> bool:
        """Whether the queue has been empty, since the last confirm, for longer than a reading can be stale."""
        if sample.unfinished != 0 or self._finished_at is None or sample.at < self._finished_at:
            self._empty_since = None
            return False
        if self._empty_since is None:
            self._empty_since = sample.at
        return sample.at - self._empty_since >= self._staleness


class HandlersDeadline:
    """Once its queue is empty, a consumer gets until `limit` for the work on messages that its stacks still show."""

    def __init__(self, recorder: QueueRecorder, limit: float) -> None:
        self._recorder, self._limit = recorder, limit
        self._next_look, self._idle_since = 0.0, -math.inf

    def over(self, now: float) -> bool:
        journal, sample = self._recorder.journal, outstanding(self._recorder)
        if sample is None or sample.unfinished != 0 or sample.at >= self._limit or now >= self._limit + 5:
            return True
        if now >= self._next_look:
            entries = journal.since(0)
            frames, stacks = (
                [e for e in entries if isinstance(e, Frames)],
                [e for e in entries if isinstance(e, Stacks)],
            )
            if Activity(self._recorder.setup, frames, stacks).at_work_until(journal.now):
                self._idle_since, self._next_look = math.inf, now + max(0.2, 20 * (journal.now - now))
            else:
                self._idle_since, self._next_look = min(self._idle_since, now), math.inf
        return sample.at >= self._idle_since  # a drain shows only at a reading


class WitnessDeadline:
    """Once its queue is empty, a witness gets time for the results that are still to come."""

    def __init__(self, recorder: QueueRecorder) -> None:
        self._recorder = recorder
        self._missing, self._since = -1, 0.0  # the results that it may yet show, and since when that has been so
        self._patient_from: float | None = None
        self._next_count = 0.0

    def follow(self, now: float) -> None:
        """Notes what the witness still lacks, if the queue is empty. Call it once the whole load has been sent."""
        if not self._is_awaited() or (now < self._next_count and not self._out_of_patience(now)):
            return
        if (missing := self._recorder.awaited_results()) != self._missing:
            self._missing, self._since = missing, now
        self._next_count = now + self._recorder.journal.confirmed * COUNT_PAUSE

    def over(self, now: float) -> bool:
        journal = self._recorder.journal
        if not self._is_awaited():
            return True
        self.follow(now)
        self._patient_from = now if self._patient_from is None else self._patient_from
        # The backlog by the witness is known only at a sample, so one must follow its last result.
        sampled = journal.sample is not None and journal.sample.at >= self._since + journal.interval
        return (not self._missing and sampled) or self._out_of_patience(now)

    def _out_of_patience(self, now: float) -> bool:
        if self._patient_from is None or (witness := self._recorder.witness) is None:
            return False
        return now - max(self._since, self._patient_from) >= WITNESS_PATIENCE + witness.pause

    def _is_awaited(self) -> bool:
        return self._recorder.witness is not None and not (
            (sample := outstanding(self._recorder)) and sample.unfinished
        )


class SpanDeadline:
    """Spans end the wait for a group that commits rarely, and get time to arrive once a queue is empty."""

    def __init__(self, recorder: QueueRecorder, tracing: Tracing) -> None:
        self._recorder, self._tracing = recorder, tracing
        self._read, self._committed_at = 0, -math.inf  # how many of the journal's entries, and what they showed
        self._positions: tuple[int, ...] = ()
        self._empty_since: float | None = None

    def outstanding(self) -> Sample | None:
        queue, journal, sample = self._recorder.queue, self._recorder.journal, outstanding(self._recorder)
        if not (sample and sample.total and queue.traits.commits_offsets):
            return sample
        only_ours = queue.ours and self._recorder.setup.initial_backlog == 0 and sample.total <= journal.confirmed
        if not only_ours or self._recorder.witness or not self._tracing.all_succeeded(queue, journal.confirmed):
            return sample
        return sample if sample.at < self._last_commit() + COMMIT_PATIENCE else replace(sample, total=0)

    def over(self, _: float) -> bool:
        if (sample := self.outstanding()) is None or sample.unfinished != 0:
            return True
        self._empty_since = self._empty_since or time.monotonic()
        return not self._tracing.may_send_more(
            self._recorder.queue, self._recorder.journal.confirmed, self._empty_since
        )

    def _last_commit(self) -> float:
        entries = self._recorder.since(self._read)
        self._read += len(entries)
        for sample in (entry for entry in entries if isinstance(entry, Sample) and entry.positions):
            if self._positions and sample.positions != self._positions:
                self._committed_at = sample.at
            self._positions = sample.positions
        return self._committed_at


def outstanding(recorder: QueueRecorder) -> Sample | None:
    """The latest sample, corrected by what the broker does not show.

    That is what our workers have in hand, or that a consumer which never commits has had every message witnessed.
    """
    journal, queue = recorder.journal, recorder.queue
    sample, sent = journal.sample, journal.owed
    if sample is None or sample.total is None:
        return sample
    if sample.planned and recorder.witness and journal.unwitnessed():  # a follow-up may yet give the result
        return replace(sample, total=sample.total + sample.planned)
    never_commits = queue.group and sent and sample.total >= sent.confirmed
    if recorder.witness and never_commits and not journal.unwitnessed():
        return replace(sample, total=sample.in_flight or 0)  # the broker keeps what is never acknowledged
    return sample if queue.traits.shows_taken else replace(sample, total=sample.total + journal.workers.at_work)
