"""Records one queue of a run, from its state before the load to the ledger of what became of each message."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from ...brokers.queue import Queue
from ...recording.causes import DropCause, FaultKind
from ...recording.entries import DeadLetters, Entry, Facts, FaultSpan, Sample, Setup, Tally
from ...recording.history import History
from ..accounting.acknowledgements import Acknowledgements
from ..accounting.dead_letters import DeadLetterQueues
from ..accounting.routed_load import RoutedLoad
from ..accounting.witness import FunctionWitness, OutputWitness
from ..control.queue_consumers import QueueConsumers
from ..plan import RunPlan
from .queue_sampler import QueueSampler
from .retry_queues import RetryQueues


class LastReading(NamedTuple):
    sample: Sample
    backlog: int | None
    tally: Tally | None
    loss_causes: list[str]


class QueueRecorder:
    """It is made before any preload, and puts all that needs stopping on `parts`. It serves as a Feed meanwhile."""

    def __init__(
        self,
        plan: RunPlan,
        index: int,
        run: str,
        consumers: QueueConsumers,
        dead_letters: DeadLetterQueues,
        parts: ExitStack,
    ):
        self.plan, self.consumers, self._run = plan.queues[index], consumers, run
        self.journal = journal = consumers.journal
        self.queue = self.plan.queue
        journal.first_id = plan.first_id
        self.witness: OutputWitness | FunctionWitness | None = None
        self.sampler = QueueSampler(self.plan, run, journal, consumers, parts)
        if self.plan.route and self.plan.witness:
            self.sampler.readings.unfinished = journal.unwitnessed
        elif self.plan.route and self.plan.consumers and (self.plan.has_workers or self.plan.consumers.setup.observed):
            self.sampler.readings.unfinished = journal.unprocessed if self.plan.has_workers else journal.unacknowledged
        journal.routed_load = RoutedLoad(index, plan.schedule)
        self._may_fail, self._facts = plan.may_fail, Facts(first_id=plan.first_id, own_ids=plan.own_id is not None)
        self._dead_letters = dead_letters
        self._failures_are_final = len(plan.queues) == 1 and not self.plan.roles.retries
        self.sampler.readings.fed = lambda: self.fed
        self.sampler.readings.dead_letters = dead_letters.counter(self.plan)
        if retries := self.plan.roles.retries:
            journal.time_every_attempt()
            self.sampler.readings.retry_queues = RetryQueues(retries, parts)

    @property
    def fed(self) -> bool:
        """Whether the load itself reaches this queue. Otherwise it is a later stage."""
        return self.plan.route is not None and not self.journal.routed_load.got_none

    def begin(self, plan: RunPlan, initial_backlog: int | None) -> None:
        """Notes the queue's state before the load. `initial_backlog` is from an exact reading."""
        journal, queue = self.journal, self.queue
        self.setup = plan.setup(self.plan, initial_backlog)
        unlimited = (self.setup.limits.max_length, self.setup.limits.max_bytes) == (None, None)
        journal.routed_load.never_refuses = not isinstance(plan.target, Queue) and len(plan.queues) > 1 and unlimited
        self._acknowledgements = None if self.plan.has_workers else Acknowledgements(queue, self._each_once)
        may_be_later = self.plan.has_workers and (self.plan.route is None or len(plan.queues) > 1)
        self._tally_before = queue.tally(unused=Tally(finished=0)) if may_be_later else None

    def since(self, count: int) -> list[Entry]:
        return self.journal.since(count)

    def awaited_results(self) -> int:
        """Returns for how many messages the witness may yet show a result."""
        if (missing := self.journal.unwitnessed()) and self._failures_are_final:
            return self.journal.awaited(self._dead_letters.ids_so_far())
        return missing

    def count_acknowledgements(self) -> None:
        """Takes the broker's count before the consumers stop. Busy ones are suspended, so that it fits the backlog."""
        handle, acknowledgements = self.consumers.handle, self._acknowledgements
        if not (handle and handle.count and acknowledgements and acknowledgements.counted):
            return
        sample, readings = self.journal.sample, self.sampler.readings
        at_work = sample is None or sample.total != 0
        if at_work:
            handle.pause(handle.count)
            sample = readings.sample(readings.take(exact=True), self.journal.now)
        if sample and (left := self._left(sample.unfinished)) is not None:
            acknowledgements.count_while_attached(left, self.journal.confirmed + sample.planned)
        if at_work:
            handle.pause(0)

    def read_last(self, end: float) -> LastReading:
        """Reads the broker once the load and all consumers have stopped. Any thread may call it."""
        readings = self.sampler.readings
        loss_causes = self._loss_causes()  # now, as the last reading would also show how we have ended the consumers
        last = readings.sample(readings.take(exact=True), end)
        # On a stream, a message that the consumer has passed over looks like one that it has yet to reach.
        final = last.unfinished if self.queue.traits.shows_backlog or not last.unfinished else None
        left = self._left(final)
        tally = (
            self._acknowledgements.closing(left, self.journal.confirmed + last.planned)
            if self._acknowledgements and left is not None
            else None
        )
        return LastReading(last, final, tally, loss_causes)

    def close(
        self, end: float, reading: LastReading | None, dead_letters: Sequence[DeadLetters], all_read: bool | None
    ) -> History:
        """Gives the queue's history. A run that was interrupted has no last reading.

        That reading comes before those of the dead letters and the witness, so a message that moves on in between is
        counted twice. In the other order it would seem lost. `all_read` is None without a dead-letter queue.
        """
        readings, setup = self.sampler.readings, self._final_setup()
        if reading is None:
            return self.journal.close(setup, end, self._facts, may_fail=self._may_fail)
        last, final, tally, loss_causes = reading
        if last.superseded:
            self.journal.compacted(last.superseded, readings.kept_ids(self._run))
        witnessed = self.witness is not None and self.witness.complete()
        if all_read is False or (self.witness and not witnessed):
            final = tally = None
        self.sampler.read_jobs(end, final=True)
        removed = {
            " or ".join(readings.loss_causes): readings.vanished,
            DropCause.FAILED_JOBS.value: self.sampler.discarded_jobs,
        }
        drop_rules = (*setup.limits.drop_rules, *(loss_causes if self.consumers.handle else self._loss_causes()))
        published = self.journal.sent.requests if self.journal.sent and self.plan.route else {}
        return self.journal.close(
            replace(setup, limits=replace(setup.limits, drop_rules=drop_rules)),
            end,
            self._facts,
            may_fail=self._may_fail,
            dead_letters=[letters for letters in dead_letters if setup.queue in letters.stages],
            counted_dead=readings.dead or 0 if all_read else readings.dead if all_read is None else None,
            dead_letter_queue=self.queue.dead_letter.name if self.queue.dead_letter and readings.dead else "",
            witnessed=witnessed,
            still_queued=last.unfinished,
            final_backlog=final,
            deferred=last.retries + last.delayed,
            tally=tally,
            published=self._published(),
            removed={cause: count for cause, count in removed.items() if count},
            requests=dict(Counter(published) + Counter(self.journal.workers.requests) + Counter(readings.requests)),
        )

    def become_a_later_stage(self) -> None:
        self.journal.become_a_later_stage()
        self.setup = replace(self.setup, arrivals_known=False)

    def _each_once(self) -> bool:
        """At a later stage, only the broker counts what arrived."""
        return self.fed and self.setup.arrivals_known and self.journal.acknowledged_each_once()

    def _final_setup(self) -> Setup:
        phases = self.journal.routed_load.spans(routed=self.setup.arrivals_known)
        return replace(self.setup, phases=phases, unreached=tuple(p.name for p in self.setup.phases[len(phases) :]))

    def _published(self) -> int:
        """Returns the fewest messages that other stages published here for Workers, where the broker counts that."""
        before = None if self.fed else self._tally_before
        return max(0, now.published - before.published) if before and (now := self.queue.tally()) else 0

    def _loss_causes(self) -> list[str]:
        faults = [entry.kind for entry in self.since(0) if isinstance(entry, FaultSpan)]
        if FaultKind.CONSUMERS_KILLED in faults and self.queue.traits.loses_taken:
            return [*self.sampler.readings.loss_causes, DropCause.CONSUMER_KILLED.value]
        return list(self.sampler.readings.loss_causes)

    def _left(self, backlog: int | None) -> int | None:
        """How many messages have left the queue. For a later stage, that assumes that the whole load reaches it."""
        initial, sent = self.setup.initial_backlog, self.journal.owed
        if backlog is None or initial is None or sent is None:
            return None
        return initial + sent.confirmed - backlog
