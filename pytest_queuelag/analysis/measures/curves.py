"""What arrived, what was finished and what waited over time, by the strongest evidence that a recording has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...recording.entries import Ledger, Sent, Traffic, Witnessed, Worked
from ...recording.history import History
from ..evidence.sources import ProgressSource
from ..evidence.spans import why_spans_are_unused
from ..windows import Window
from .messages.account.balance import Balance, balances_of
from .messages.account.coverage import covered_stages
from .messages.account.wire import wire_counts
from .messages.load_jobs import LoadJobSeries, load_job_series
from .messages.not_enqueued import NotEnqueued
from .messages.traced import TracedMessages
from .messages.witnessed import reading_interval, witnessed_backlog, witnessed_count
from .partitions.batches import Batches, batches_of
from .partitions.commits import batch_interval, partition_commit_interval, skipped_in_time
from .partitions.pending import first_commit_pending
from .timeline import Series, Timeline, lowest_from_then_on

CONFIRM_GRACE = 0.5  # a message that is unanswered for longer is being held back


class RunCurves:
    """The curves of all a run's queues, and the one account of their messages."""

    def __init__(self, histories: Sequence[History]) -> None:
        self.histories = tuple(histories)
        self.covered = covered_stages(histories)
        self._by_name = {history.setup.queue: history for history in histories}
        self._curves: dict[str, Curves] = {}

    def __getitem__(self, queue: str) -> "Curves":
        if queue not in self._curves:
            self._curves[queue] = Curves(self._by_name[queue], self)
        return self._curves[queue]

    def __iter__(self) -> "Iterator[Curves]":
        return (self[queue] for queue in self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    @cached_property
    def balances(self) -> dict[str, Balance]:
        return balances_of({curves.setup.queue: curves for curves in self}, self.covered)


class Curves(Timeline):
    """Each series has a value for each sample, NaN where unknown. Get one from `RunCurves`."""

    def __init__(self, history: History, run: RunCurves) -> None:
        super().__init__(history)
        self.run, name = run, self.setup.queue
        self._last_covered = next((last for last, stages in run.covered.items() if name in stages), name)
        if self.evidence.witness and self._last_covered != name:  # its results come out of a later stage
            self.evidence = replace(self.evidence, witness=False, witness_complete=False)
        self._own_count = bool(self.setup.count_age and self.evidence.workers and self.evidence.arrivals_known)
        self.count_age = 0.0 if self._own_count else self.setup.count_age

    @property
    def balance(self) -> Balance:
        return self.run.balances[self.setup.queue]

    @property
    def covered(self) -> "list[Curves]":
        """The stages that this queue's witness covers, in order and with this one last. Without one, just this."""
        return [self.run[name] for name in self.run.covered.get(self.setup.queue, (self.setup.queue,))]

    @property
    def last_covered(self) -> "Curves":
        """The stage at which the witness that covers this one ends. Without such a witness, this one."""
        return self.run[self._last_covered]

    @cached_property
    def progress(self) -> ProgressSource:
        """The source of all series of progress. Spans need a count of what has arrived."""
        spans = (self.evidence.arrivals_known or self.setup.commits_offsets) and self.trusts_spans
        return ProgressSource.chosen(self.evidence, witness_usable=self.by_witness, spans_usable=spans)

    @cached_property
    def by_witness(self) -> bool:
        """Whether a witness shows the progress. Behind another witness, that needs one arrival for each id."""
        if not self.evidence.witness or self._follows_the_load:
            return self.evidence.witness
        arrived = self.covered[0].arrived
        return arrived is not None and arrived <= self.ledger.confirmed + self.ledger.unknown

    @property
    def by_spans(self) -> bool:
        return not self.by_witness and self.progress is ProgressSource.SPANS

    @property
    def by_commits(self) -> bool:
        """Whether only a group's commits show the progress."""
        return self.setup.commits_offsets and not (self.evidence.workers or self.by_witness or self.by_spans)

    @cached_property
    def first_commit_pending(self) -> bool:
        return self.by_commits and first_commit_pending(self)

    @cached_property
    def batches(self) -> Batches:
        return batches_of(self)

    @property
    def uneven_commits(self) -> bool:
        """Whether batches make some of the commits much further apart than the rest."""
        return self.by_commits and self.batches.longest > max(1.0, 1.5 * self.commit_interval)

    @cached_property
    def spans(self) -> TracedMessages | None:
        return TracedMessages.of(self)

    @cached_property
    def trusts_spans(self) -> bool:
        """Whether each message that was handled has a span, and nothing shows that the spans end before the work."""
        return self.spans is not None and not why_spans_are_unused(self)

    @cached_property
    def arrived(self) -> int | None:
        """How many messages reached this queue in all."""
        balance = self.balance
        all_seen = self.evidence.witness_complete and balance.fates.unseen <= (self.ledger.final_backlog or 0)
        return self.ledger.confirmed if balance.counters.arrived is None and all_seen else balance.counters.arrived

    @cached_property
    def set_aside(self) -> Series:
        """The failures that the test expects, which count as finished. Until a run ends, that is all dead letters."""
        expected = np.floor(self.balance.set_aside * self._share_failed + 1e-9)
        return expected if self.history.all(Ledger) else np.maximum(expected, self.sampled("set_aside"))

    @cached_property
    def depth(self) -> Series:
        """The backlog by the broker. Where its counts are old, our workers' own count is used, which is fresh."""
        total = self.sampled("total")
        if not self._own_count:
            return total
        own = np.maximum(0, np.round(self.accepted - self.taken - self.sampled("delayed")))
        return np.where(np.isnan(total), np.nan, own)

    @cached_property
    def load_jobs(self) -> LoadJobSeries | None:
        return load_job_series(self)

    @cached_property
    def follow_ups(self) -> Series:
        """The part of the depth that the load's unfinished jobs do not explain. It is backlog, and not of the load."""
        if self.load_jobs is None:
            return np.zeros(len(self.times))
        of_load = np.maximum(0, np.round(self.accepted - self.load_jobs.ended - self.deferred))
        return np.fmax(0, self.depth - of_load)

    @cached_property
    def backlog(self) -> Series:
        """Messages that the queue has accepted and nobody has finished."""
        if self.spans and self.by_spans:  # a message that is handled and never acknowledged will come again
            unended = np.maximum(0, np.round(self.accepted - self.spans.ended(self.times) - self.deferred))
            return np.maximum(unended, self.depth * (not self.setup.commits_offsets))
        if not self.by_witness:
            return self.depth
        arrived = self.accepted - (self.setup.initial_backlog or 0)
        unwitnessed = arrived - self.finished - self.dropped - self.deferred - self.superseded
        return np.maximum(witnessed_backlog(self, arrived, unwitnessed), np.where(self.follow_ups, self.depth, 0))

    @cached_property
    def accepted(self) -> Series:
        """Messages that the queue has had in all."""
        initial = self.setup.initial_backlog or 0
        if self.evidence.arrivals_known:
            return initial + self.total(Sent, "confirmed", self.times)
        if self.by_witness and len(self.covered) > 1:
            return initial + self._passed_on
        if self._counted_takes is not None:
            ended = self.dropped - self._taken_and_lost + self.set_aside + self.superseded_unread
            return self._counted_takes + self.depth + self.deferred + ended
        return (
            np.full(len(self.times), np.nan) if self.arrived is None else initial + self.arrived * self._share_sent_on
        )

    @cached_property
    def taken(self) -> Series:
        """Messages that consumers have finished, by our workers' reports or else by the broker."""
        if self._counted_takes is not None:
            return self._counted_takes + self.set_aside
        return self.accepted - self.depth + self.follow_ups - self.deferred - self.dropped

    @cached_property
    def finished(self) -> Series:
        """Messages that consumers have finished, by the strongest evidence."""
        if self.spans and self.by_spans:
            ended = np.maximum(0, self.spans.ended(self.times) - self.dropped)
            return ended if self.setup.commits_offsets else np.minimum(ended, self.taken)
        if not self.by_witness:
            return self.taken
        taken = self.accepted - self.depth + self.follow_ups if self._counted_takes is None else self.taken
        return witnessed_count(self, taken - self.set_aside) + self.set_aside

    @cached_property
    def superseded(self) -> Series:
        """The messages that compaction has removed before a consumer had them, by the strongest evidence."""
        if not self.by_witness:
            return self.superseded_unread
        found = np.maximum.accumulate(self.sampled("superseded"))
        return np.minimum(found, self.balance.superseded) if self.history.all(Ledger) else found

    @cached_property
    def dropped(self) -> Series:
        """The number of messages that have left the queue unprocessed."""
        if not (in_all := self.balance.dropped):
            return np.zeros(len(self.times))
        timed_by_outcomes = (self.by_witness or self.evidence.workers) and self._follows_the_load
        if not timed_by_outcomes and self.drops_timed >= in_all:
            return np.floor(in_all * self._share_failed + 1e-9)
        if not self._follows_the_load:
            lost = self._taken_and_lost
            return lost + (in_all - float(lost.max(initial=0))) * self._share_sent_on
        gone = self.accepted - self.depth + self.follow_ups - self.deferred - self.superseded
        if timed_by_outcomes:
            gone -= self.total(Witnessed if self.by_witness else Worked, "processed", self.times) + self.set_aside
        gone = np.maximum.accumulate(np.fmax(lowest_from_then_on(gone), 0))
        if timed_by_outcomes:
            return np.minimum(gone, in_all)
        return gone * in_all / max(gone.max(initial=0), in_all)  # only their number is known, not their moments

    @property
    def drops_timed(self) -> int:
        """For how many failed or dropped messages a reading or a report shows when that happened."""
        return int(self._failed_so_far.max(initial=0))

    @cached_property
    def held_back(self) -> Series:
        """Messages that are overdue and that the broker has not answered yet."""
        answered = self.settled(self.times)
        overdue = self.total(Sent, "due", self.times - CONFIRM_GRACE) > answered + 0.5
        overdue &= self.times >= CONFIRM_GRACE  # before the first report, a total reads as that report's
        return np.where(overdue, self.total(Sent, "due", self.times) - answered, 0.0)

    @cached_property
    def refused(self) -> Series:
        rejected = self.total(Sent, "rejected", self.times) - self._rejected_in_error(self.times)
        return rejected + self.total(Sent, "shed", self.times)

    @cached_property
    def waiting(self) -> Series:
        """The backlog, with the jobs that wait for a retry and the load that the broker holds back.

        Where the harness saw the deliveries, a reading cannot go below what was confirmed and not yet finished.
        """
        backlog = self.backlog + self.sampled("retries")
        if self.evidence.workers and self.evidence.arrivals_known and self.ledger.final_backlog is not None:
            slack = 1.5 * self.setup.sample_interval  # reports come from different processes, at different times
            accepted = (self.setup.initial_backlog or 0) + self.total(Sent, "confirmed", self.times - slack)
            finished = self.total(Worked, "processed", self.times + slack) + self.sampled("delayed")
            gone = (self.balance.dropped or 0) + self.balance.set_aside + self.sampled("superseded").max(initial=0)
            backlog = np.maximum(backlog, np.floor(accepted - finished - gone))
        return backlog + self.held_back

    @cached_property
    def unserved(self) -> Series:
        """All that was offered and not finished. A queue cannot keep this level by refusing, dropping or compacting."""
        compacted = self.superseded - np.nan_to_num(self.superseded[:1])  # a preload may have been, before the start
        if not self.progress.by_outcomes:
            compacted -= skipped_in_time(self, self.broker_commit_interval)
        return self.waiting + self.refused + self.dropped + compacted + self.vanished(self.times)

    @cached_property
    def not_enqueued(self) -> NotEnqueued | None:
        """None unless the user's own producer sent the load, and some of it was not confirmed."""
        if self.setup.producer == "harness" or not self.ledger.rejected + self.ledger.unknown:
            return None
        return NotEnqueued(self, self.balance.facts, {stage: stage.balance.facts for stage in self.run})

    def producer_errors(self, at: ArrayLike) -> Series:
        """Calls of the user's own producer that failed, and not from back-pressure. They are not lag."""
        return self._rejected_in_error(at) + self.total(Sent, "unknown", at) * bool(self.not_enqueued)

    def _rejected_in_error(self, at: ArrayLike) -> Series:
        share = 1 - self.not_enqueued.back_pressure / max(1, self.ledger.rejected) if self.not_enqueued else 0
        return share * self.total(Sent, "rejected", at)

    def vanished(self, at: ArrayLike) -> Series:
        """Publishes that got no answer, and that nobody saw afterwards. The user's own producer has `not_enqueued`."""
        doubtful = 0 if self.not_enqueued else self.balance.fates.doubtful
        return self.total(Sent, "unknown", at) * (doubtful / max(1, self.ledger.unknown))

    @property
    def reporting_delay(self) -> float:
        """How late a fall of the backlog may show, where that is enough to matter to a budget."""
        stale = 0 if self._own_count else self.setup.staleness
        delay = max(stale, reading_interval(self)) + self.commit_interval
        return delay if delay > 0.5 else 0.0

    @cached_property
    def commit_interval(self) -> float:
        """How far apart the steps of `finished` are; 0 where progress shows at once."""
        if self.by_witness or (self.by_spans and self.setup.commits_offsets):
            return batch_interval(self.times, self.finished)
        return self.broker_commit_interval

    @cached_property
    def broker_commit_interval(self) -> float:
        """How far apart a foreign consumer's commits, or its batches of acknowledgements, are."""
        if self.evidence.workers:
            return 0.0
        if self.setup.commits_offsets:
            return partition_commit_interval(self)
        return batch_interval(self.times, self.taken, self.sampled("in_flight"))

    @cached_property
    def _follows_the_load(self) -> bool:
        """Whether the load's messages are known to come here: at once, or through the stages that a witness covers."""
        return any(stage.evidence.arrivals_known for stage in self.covered)

    @cached_property
    def _counted_takes(self) -> Series | None:
        """What consumers have processed, where that is counted and need not be derived from the backlog."""
        if self.evidence.workers:
            return self.total(Worked, "processed", self.times)
        if self.setup.commits_offsets:
            reached = self.at_each_sample(self.partition_offsets[2].sum(axis=1) - self.skipped_offsets.sum(axis=1))
            trimmed = self.deferred + (self.trimmed if len(self.trimmed) else 0)
            failed = self.balance.dead_letters.total + self.balance.passed.skipped  # the group commits those too
            dead = failed * self._share_failed
            return reached - reached[np.argmax(~np.isnan(reached))] - trimmed - dead if len(reached) else reached
        if not self._follows_the_load and not self.setup.retry_queues and wire_counts(self).complete:
            return self._answers("acknowledged") + self._answers("auto_acked") - self._published_dead_letters
        counted = self.sampled("finished")
        return None if np.isnan(counted).all() else counted

    @cached_property
    def _taken_and_lost(self) -> Series:
        """The messages that consumers took and the witness never saw. Both `_counted_takes` and `dropped` have them."""
        in_all = (self.balance.dropped or 0) - (self.balance.by_the_broker or 0)
        if not self.evidence.witness or in_all <= 0 or self._counted_takes is None:
            return np.zeros(len(self.times))
        unwitnessed = self._counted_takes - self.total(Witnessed, "processed", self.times)
        return np.minimum(np.maximum.accumulate(np.fmax(lowest_from_then_on(unwitnessed), 0)), in_all)

    @property
    def _published_dead_letters(self) -> Series:
        return self.balance.dead_letters.published * self._share_failed

    def _answers(self, total: str) -> Series:
        """One of the totals of the programs' traffic at each sample, summed over their copies."""
        latest: dict[int, int] = {}
        times, sums = [-np.inf], [0]
        for traffic in self.history.all(Traffic):
            sums.append(sums[-1] + getattr(traffic, total) - latest.get(traffic.consumer, 0))
            times.append(traffic.at)
            latest[traffic.consumer] = getattr(traffic, total)
        return np.array(sums, dtype=np.float64)[np.searchsorted(times, self.times, side="right") - 1]

    @cached_property
    def _failed_so_far(self) -> Series:
        """The messages that were seen to fail or to be dropped up to each sample, by the source that shows the most."""
        rejected = np.zeros(len(self.times)) if self.setup.retry_queues else self._answers("rejected")
        dead = self.sampled("set_aside") if self.balance.dead_letters.total else np.zeros(len(self.times))
        if wire_counts(self).rejected >= self.balance.dead_letters.total:  # other stages may share their queue
            dead = np.minimum(dead, rejected)
        skipped = np.minimum(self._answers("skipped"), self.balance.passed.skipped)
        return np.maximum.accumulate(np.maximum(self.drops_shown + dead + skipped, rejected))

    @cached_property
    def _share_failed(self) -> Series:
        """The share of the failures that had happened by each sample."""
        for seen in (self._failed_so_far, self.total(Worked, "failed", self.times)):
            if seen.any():
                return np.asarray(seen / seen.max())
        return self._share_sent_on

    @cached_property
    def _passed_on(self) -> Series:
        """The messages that have left the earlier stages that the witness covers, and so are owed a result here."""
        *earlier, _ = self.covered
        entries = [stage for stage in earlier if stage.evidence.arrivals_known] or earlier[:1]
        came = sum(self._at_own_times(s, s.accepted - (s.setup.initial_backlog or 0)) for s in entries)
        kept = (s.depth - s.follow_ups + s.deferred + s.dropped + s.set_aside + s.superseded for s in earlier)
        passed = np.maximum(0, came - sum(map(self._at_own_times, earlier, kept)))
        if len(entries) > 1:  # a message that went to several of them has one result
            passed *= len(self.balance.fates.owed) / max(1, sum(stage.ledger.confirmed for stage in entries))
        passed = lowest_from_then_on(passed)
        times, ends, _ = self.partition_offsets
        if len(times) and (written := (ends - ends[0]).sum(axis=1))[-1]:  # sooner than the earlier stage's commits
            scale = min(1.0, passed.max(initial=0) / written[-1])
            passed = np.maximum(passed, np.interp(self.times, times, written * scale))
        return np.maximum(passed, self.total(Witnessed, "processed", self.times))

    def _at_own_times(self, stage: "Curves", series: Series) -> Series:
        times, values = stage.known(series, Window(0, np.inf))
        return np.interp(self.times, times, values) if len(times) else np.zeros(len(self.times))

    @cached_property
    def _share_sent_on(self) -> Series:
        """The share of its messages that a stage has had. A later one's are taken to come as the first ends them."""
        progress = self.total(Sent, "confirmed", self.times)
        first = next((stage for stage in self.run if stage.evidence.arrivals_known), self)
        if not self.evidence.arrivals_known and first is not self and not np.isnan(first.taken).all():
            progress = self._at_own_times(first, np.maximum(lowest_from_then_on(first.taken), 0))
        return progress / max(1.0, progress.max(initial=0))
