"""One queue under a run: its consumers, its sampler, its witnesses, and its closing balance."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from ..brokers.clients import Backlog, Delivery
from ..brokers.queue import Queue
from ..consumers.base import Assignment, ConsumerHandle
from ..recording.causes import DropCause, FaultKind
from ..recording.entries import Entry, FaultSpan, Sample, Setup
from ..recording.history import History
from .acknowledgements import Acknowledgements
from .attach import await_attached
from .journal import Journal
from .plan import RunPlan
from .readings import Readings
from .sampler import Sampler
from .tap import Tap
from .witness import FunctionWitness, OutputWitness

WITNESS_PATIENCE = 5.0  # a consumer may acknowledge first and do its work afterwards


class QueueRecorder:
    """A Feed, whose steps are called in the order in which they stand. All that needs stopping is put on `parts`."""

    def __init__(
        self, plan: RunPlan, index: int, run: str, stem: Path, parts: ExitStack, on_sample: Callable[[], None]
    ):
        self._plan, self._own = plan, plan.queues[index]
        self.queue = queue = self._own.queue
        self.journal = journal = Journal(plan.schedule, index, plan.interval, queue.cluster.redact)
        self.consumers: ConsumerHandle | None = None
        self.witness: OutputWitness | FunctionWitness | None = None
        self._unwitnessed = (-1, 0.0)  # their number, and since when it has been that
        self._discarded_jobs = 0
        self._run = run
        self._parts = parts
        self._on_sample = on_sample
        log_stem = stem.with_name(f"{stem.name}-{index + 1}-{re.sub(r'[^A-Za-z0-9_.-]', '-', queue.name)[:60]}")
        self._assignment = Assignment(queue, run, plan.schedule.seed, plan.interval, log_stem, journal.worked)
        queue.begin_run(workers=self._own.has_workers)
        self._readings = Readings(queue)
        parts.callback(self._readings.close)
        self._sampler = Sampler(plan.interval, self._sample, lambda error: self._note(Backlog(error=error)))
        parts.callback(self._sampler.stop)
        if self._own.has_workers:  # they take nothing until released, so they can attach while the rest starts
            self._start_consumers()

    @property
    def setup(self) -> Setup:
        return self._setup

    @property
    def outstanding(self) -> Sample | None:
        """The latest sample, corrected by what the broker does not show.

        That is what our workers have in hand, or that a consumer which never commits has had every message witnessed.
        """
        sample, sent = self.journal.sample, self.journal.sent
        if sample is None or sample.total is None:
            return sample
        never_commits = self.queue.group and sent and sample.total >= sent.confirmed
        if self.witness and never_commits and not self.journal.unwitnessed():
            return replace(sample, total=0)
        if self.queue.traits.shows_taken:
            return sample
        return replace(sample, total=sample.total + self.journal.workers.at_work)

    def since(self, count: int) -> list[Entry]:
        return self.journal.since(count)

    def prepare(self) -> None:
        """Before any preload."""
        queue = self.queue
        self._setup = self._plan.setup(self._own, self._readings.take(exact=True).total)
        limits, behind_exchange = self._setup.limits, not isinstance(self._plan.target, Queue)
        unlimited = (limits.max_length, limits.max_bytes) == (None, None)
        self.journal.share.never_refuses = behind_exchange and len(self._plan.queues) > 1 and unlimited
        self._acknowledgements = None if self._own.has_workers else Acknowledgements(queue)
        self._jobs = None if self._own.has_workers else queue.job_reader(self._run)
        if self._jobs:
            self._parts.callback(self._jobs.close)
        self._tap = Tap(queue.dead_letter_copies, self._on_dead_letter) if queue.dead_letter_copies else None
        if self._tap:
            self._parts.callback(self._tap.stop)

    def launch(self) -> None:
        """After any preload, which the user's programs would otherwise start on."""
        if not self._own.has_workers:
            self._start_consumers()

    def await_consumers(self) -> None:
        def read() -> Backlog | Sample | None:
            return self.journal.sample if self.journal.origin else self._readings.take()

        if self.consumers:
            await_attached(self.queue, self.consumers, read, workers=self._own.has_workers)
            if self._jobs:
                self._jobs.consumers_attached()

    def first_sample(self) -> None:
        filled = self._plan.schedule.preloaded or self._setup.initial_backlog
        exact = filled and self._own.has_workers  # any other consumer is at work already, and the clock must start
        self._note(self._readings.take(exact=bool(exact)))

    def start(self, origin: float) -> None:
        self.journal.origin = origin
        if self.consumers:
            self.consumers.release()
        self._sampler.start()

    def witness_is_done(self) -> bool:
        """Whether the witness has seen every message, or has shown nothing new for a while. Called repeatedly."""
        if self.witness is None or (self.outstanding and self.outstanding.unfinished):
            return True
        missing, now, sample = self.journal.unwitnessed(), self.journal.now, self.journal.sample
        if missing != self._unwitnessed[0]:
            self._unwitnessed = (missing, now)
        since = self._unwitnessed[1]
        # The backlog by the witness is known only at a sample, so one must follow its last result.
        sampled = sample is not None and sample.at >= since + self._plan.interval
        return (not missing and sampled) or now - since >= WITNESS_PATIENCE + self.witness.pause

    def stop_sampling(self) -> None:
        self._sampler.stop()

    def stop_consumers(self, complete: bool) -> None:
        if not self.consumers:
            return
        if complete and self.consumers.count and self._acknowledgements and self._acknowledgements.counted:
            self._count_acknowledgements(self.consumers, self._acknowledgements)
        self.consumers.stop()

    @property
    def holds_up_witnesses(self) -> bool:
        """Whether this is a later stage in which messages may still be on their way."""
        return self._own.route is None and (self.journal.sample is None or self.journal.sample.total != 0)

    def close(self, end: float, complete: bool, later_stages_busy: bool) -> History:
        """Called once the load and all consumers have stopped."""
        phases = self.journal.share.spans()
        setup = replace(self._setup, phases=phases, unreached=tuple(p.name for p in self._setup.phases[len(phases) :]))
        if not complete:
            return self.journal.close(setup, end)
        loss_causes = self._loss_causes()  # now, as the last reading would also show how we have ended the consumers
        # In this order, a message that moves on in between is counted twice. In the other it would seem lost.
        last = self._readings.sample(self._readings.take(exact=True), end)
        final, counted = last.unfinished, self._readings.dead
        dead_letters_seen = self._tap.caught_up() if self._tap else counted is not None
        witnessed = self.witness is not None and self.witness.complete()
        if (self._tap and not dead_letters_seen) or (self.witness and not witnessed):
            final = None
        behind = witnessed and later_stages_busy
        left = self._left(final)
        tally = self._acknowledgements.closing(left) if self._acknowledgements and left is not None else None
        self._read_jobs(end, final=True)
        balance = {
            "final_backlog": final,
            "deferred": last.retries + last.delayed,
            "tally": tally,
            "witness_behind": behind,
            "removed": self._removed(),
            "requests": self._requests(),
        }
        limits = replace(
            setup.limits,
            drop_rules=(*setup.limits.drop_rules, *(loss_causes if self.consumers else self._loss_causes())),
        )
        setup = replace(setup, limits=limits)
        return self.journal.close(setup, end, dead_letters_seen, witnessed and not behind, counted or 0, **balance)

    def _loss_causes(self) -> list[str]:
        faults = [entry.kind for entry in self.since(0) if isinstance(entry, FaultSpan)]
        if FaultKind.CONSUMERS_KILLED in faults and self.queue.traits.loses_taken:
            return [*self._readings.loss_causes, DropCause.CONSUMER_KILLED.value]
        return list(self._readings.loss_causes)

    def _removed(self) -> dict[str, int]:
        causes = {
            " or ".join(self._readings.loss_causes): self._readings.vanished,
            DropCause.FAILED_JOBS.value: self._discarded_jobs,
        }
        return {cause: count for cause, count in causes.items() if count}

    def _requests(self) -> dict[str, int]:
        sent = self.journal.sent.requests if self.journal.sent and self._own.route else {}
        return dict(Counter(sent) + Counter(self.journal.workers.requests) + Counter(self._readings.requests))

    def _start_consumers(self) -> None:
        if self._own.consumers:
            self.consumers = self._own.consumers.start(self._assignment)
            self._parts.callback(self.consumers.stop)

    def _count_acknowledgements(self, consumers: ConsumerHandle, acknowledgements: Acknowledgements) -> None:
        """Consumers that still have work are suspended meanwhile, so that the backlog and the count agree."""
        backlog = self.journal.sample.total if self.journal.sample else None
        at_work = backlog != 0
        if at_work:
            consumers.pause(consumers.count)
            backlog = self._readings.take(exact=True).total
        if (left := self._left(backlog)) is not None:
            acknowledgements.count_while_attached(left)
        if at_work:
            consumers.pause(0)

    def _left(self, backlog: int | None) -> int | None:
        """How many messages have left the queue. For a later stage, that assumes that the whole load reaches it."""
        initial, sent = self._setup.initial_backlog, self.journal.sent
        if backlog is None or initial is None or sent is None:
            return None
        return initial + sent.confirmed - backlog

    def _read_jobs(self, at: float, *, final: bool = False) -> None:
        if self._jobs and (counts := self._jobs.read(final=final)):
            self._discarded_jobs = counts.discarded
            self.journal.jobs(counts, at)

    def _sample(self) -> None:
        self._note(self._readings.take())
        self._on_sample()

    def _note(self, backlog: Backlog) -> None:
        sample = self._readings.sample(backlog, self.journal.now)
        self._read_jobs(sample.at)
        uncounted = sample.total is not None and not self.queue.traits.counts_consumers
        consumers = self.consumers.count if self.consumers and uncounted else sample.consumers
        self.journal.read(replace(sample, consumers=consumers, removed=sample.removed + self._discarded_jobs))

    def _on_dead_letter(self, delivery: Delivery) -> None:
        if delivery.run in (self._run, None):
            self.journal.died(delivery.id, delivery.death or "unknown")
