"""One queue under a run: its consumers, its sampler, its witnesses, and its closing balance."""

import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from ..brokers.clients import Backlog, Delivery
from ..brokers.queue import Queue
from ..consumers.base import Assignment, Crew
from ..errors import BrokerError, HarnessError
from ..recording.entries import LOGGED_FAILURES, Entry, FaultSpan, Sample, Setup, Tally
from ..recording.history import History
from ..waiting import wait_for
from .journal import Journal
from .plan import Plan
from .readings import Readings
from .sampler import Sampler
from .tap import Tap
from .witness import FunctionWitness, Output, OutputWitness

ATTACH_TIMEOUT = 60.0
UNSEEN_START = 2.0  # for programs of which nothing shows when they are ready
WITNESS_PATIENCE = 5.0  # a consumer may acknowledge first and do its work afterwards


class Watch:
    """A Feed, whose steps are called in the order in which they stand. All that needs stopping is put on `parts`."""

    def __init__(self, plan: Plan, index: int, run: str, stem: Path, parts: ExitStack, on_sample: Callable[[], None]):
        self._plan, self._own = plan, plan.queues[index]
        self.queue = queue = self._own.queue
        self.journal = journal = Journal(plan.schedule, index, queue.cluster.redact)
        self.crew: Crew | None = None
        self._tally_when_empty: Tally | None = None
        self._run = run
        self._parts = parts
        self._on_sample = on_sample
        log_stem = stem.with_name(f"{stem.name}-{index + 1}-{re.sub(r'[^A-Za-z0-9_.-]', '-', queue.name)[:60]}")
        self._assignment = Assignment(queue, run, plan.schedule.seed, plan.interval, log_stem, journal.worked)
        self._observed = self._own.consumers is not None and self._own.consumers.setup.observed
        queue.begin_run(workers=self._observed)
        self._readings = Readings(queue)
        parts.callback(self._readings.close)
        self._sampler = Sampler(plan.interval, self._sample, lambda error: self._note(Backlog(error=error)))
        parts.callback(self._sampler.stop)
        if self._observed:  # these take nothing until they are released, so they can attach while the rest starts
            self._start_crew()

    @property
    def setup(self) -> Setup:
        return self._setup

    @property
    def outstanding(self) -> Sample | None:
        """The latest sample. What our workers have in hand is added where the broker no longer shows it."""
        sample = self.journal.sample
        if sample is None or sample.total is None or self.queue.traits.shows_taken:
            return sample
        return replace(sample, total=sample.total + self.journal.workers.at_work)

    def since(self, count: int) -> list[Entry]:
        return self.journal.since(count)

    def prepare(self) -> None:
        """Before any preload."""
        queue, witness = self.queue, self._own.witness
        self._setup = self._plan.setup(self._own, self._readings.take(exact=True).total)
        limits, behind_exchange = self._setup.limits, not isinstance(self._plan.target, Queue)
        unlimited = (limits.max_length, limits.max_bytes) == (None, None)
        self.journal.share.never_refuses = behind_exchange and len(self._plan.queues) > 1 and unlimited
        self._tally = None if self._observed else queue.tally(unused=Tally(finished=0))
        self._tap = Tap(queue.dead_letter_copies, self._on_dead_letter) if queue.dead_letter_copies else None
        if self._tap:
            self._parts.callback(self._tap.stop)
        self._witness: OutputWitness | FunctionWitness | None = None
        if isinstance(witness, Output):
            self._witness = OutputWitness(witness, self._run, self.journal, self._parts)
        elif witness:
            self._witness = FunctionWitness(witness, self.journal)

    def launch(self) -> None:
        """After any preload, which the user's programs would otherwise start on."""
        if not self._observed:
            self._start_crew()

    def await_consumers(self) -> None:
        if (crew := self.crew) is None:
            return

        since = time.monotonic()

        def seen_by_broker() -> bool:
            if not self.queue.traits.counts_consumers:
                listeners = crew.count if self._observed or not crew.count else self.queue.listeners()
                return time.monotonic() - since >= UNSEEN_START if listeners is None else listeners >= crew.count
            reading = self.journal.sample if self.journal.origin else self._readings.take()
            if reading is None or reading.total is None:
                return self._observed
            return (reading.consumers or 0) >= crew.count

        def alive() -> None:
            if problem := crew.failure() or next(iter(crew.exits()), None):
                raise HarnessError(self.queue.cluster.redact(problem))

        what = f"{crew.count} consumer(s) to attach to {self.queue.name}"
        try:
            wait_for(what, lambda: crew.attached(seen_by_broker), timeout=ATTACH_TIMEOUT, guard=alive)
        except BrokerError as error:
            raise HarnessError(f"{error}\n{crew.last_words()}".strip()) from None

    def first_sample(self) -> None:
        filled = self._plan.schedule.preloaded or self._setup.initial_backlog
        exact = filled and self._observed  # any other consumer is at work already, and the clock must start
        self._note(self._readings.take(exact=bool(exact)))

    def start(self, origin: float) -> None:
        self.journal.origin = origin
        if self.crew:
            self.crew.release()
        self._sampler.start()

    def await_witness(self) -> None:
        """Once the queue is empty: wait for as long as the witness is still catching up."""
        if self._witness is None or (self.journal.sample and self.journal.sample.unfinished):
            return
        missing, since = None, time.monotonic()
        while missing != 0 and time.monotonic() - since < WITNESS_PATIENCE:
            time.sleep(0 if missing is None else 0.25)
            self._witness.refresh()
            if (now := self.journal.unwitnessed()) != missing:
                missing, since = now, time.monotonic()

    def stop_sampling(self) -> None:
        self._sampler.stop()

    def stop_consumers(self, complete: bool) -> None:
        """The broker can lose a consumer's last acknowledgements from its count when that one goes."""
        if self.crew:
            if complete and self.journal.sample and self.journal.sample.total == 0:
                self._tally_when_empty = self._closing_tally(0)
            self.crew.stop()

    @property
    def holds_up_witnesses(self) -> bool:
        """Whether this is a later stage in which messages may still be on their way."""
        return not self._setup.fed and (self.journal.sample is None or self.journal.sample.total != 0)

    def close(self, end: float, complete: bool, later_stages_busy: bool) -> History:
        """Called once the load and all consumers have stopped."""
        phases = self.journal.share.spans()
        setup = replace(self._setup, phases=phases, unreached=tuple(p.name for p in self._setup.phases[len(phases) :]))
        if not complete:
            return self.journal.close(setup, end)
        perils = self._perils()  # now, as the last reading would also show how we have ended the consumers
        # In this order, a message that moves on in between is counted twice. In the other it would seem lost.
        last = self._readings.sample(self._readings.take(exact=True), end)
        final, counted = last.unfinished, self._readings.dead
        dead_letters_seen = self._tap.caught_up() if self._tap else counted is not None
        witnessed = self._witness is not None and self._witness.complete()
        if (self._tap and not dead_letters_seen) or (self._witness and not witnessed):
            final = None
        behind = witnessed and later_stages_busy
        tally = (final == 0 and self._tally_when_empty) or self._closing_tally(final, whole_or_none=bool(self.crew))
        balance = {
            "final_backlog": final,
            "put_off": last.retries + last.delayed,
            "tally": tally,
            "witness_behind": behind,
            "removed": self._removed(),
            "requests": self._requests(),
        }
        limits = replace(
            setup.limits, drop_rules=(*setup.limits.drop_rules, *(perils if self.crew else self._perils()))
        )
        setup = replace(setup, limits=limits)
        return self.journal.close(setup, end, dead_letters_seen, witnessed and not behind, counted or 0, **balance)

    def _perils(self) -> list[str]:
        killed = any(isinstance(entry, FaultSpan) and entry.kind == "consumers_killed" for entry in self.since(0))
        return [*self._readings.perils, *["the killing of a consumer"] * (killed and self.queue.traits.loses_taken)]

    def _removed(self) -> dict[str, int]:
        causes = {
            " or ".join(self._readings.perils): self._readings.vanished,
            LOGGED_FAILURES: self.crew.discards if self.crew else 0,
        }
        return {cause: count for cause, count in causes.items() if count}

    def _requests(self) -> dict[str, int]:
        sent = self.journal.sent.requests if self.journal.sent and self._setup.fed else {}
        return dict(Counter(sent) + Counter(self.journal.workers.requests) + Counter(self._readings.requests))

    def _start_crew(self) -> None:
        if self._own.consumers:
            self.crew = self._own.consumers.start(self._assignment)
            self._parts.callback(self.crew.stop)

    def _closing_tally(self, final: int | None, whole_or_none: bool = False) -> Tally | None:
        """The broker's counts trail, so they get time to reach the number of messages that have left the queue."""
        before, initial, sent = self._tally, self._setup.initial_backlog, self.journal.sent
        if before is None or final is None or initial is None or sent is None:
            return None
        left = initial + (sent.confirmed if self._setup.fed else 0) - final
        if self._setup.fed and not left:
            return Tally(finished=0)
        tally = None

        def reached() -> bool:
            nonlocal tally
            if (now := self.queue.tally()) and now.finished >= before.finished:
                tally = Tally(
                    finished=now.finished - before.finished, redelivered=max(0, now.redelivered - before.redelivered)
                )
            return tally is not None and tally.finished >= left

        with suppress(BrokerError):
            wait_for("the broker's count", reached, timeout=self.queue.counting_delay, interval=0.1)
            return tally
        return None if whole_or_none else tally

    def _sample(self) -> None:
        self._note(self._readings.take())
        self._on_sample()

    def _note(self, backlog: Backlog) -> None:
        sample = self._readings.sample(backlog, self.journal.now)
        if crew := self.crew:
            uncounted = sample.total is not None and not self.queue.traits.counts_consumers
            consumers = crew.count if uncounted else sample.consumers
            sample = replace(sample, consumers=consumers, removed=sample.removed + crew.discards)
        self.journal.read(sample)

    def _on_dead_letter(self, delivery: Delivery) -> None:
        if delivery.run in (self._run, None):
            self.journal.died(delivery.id, delivery.death or "unknown")
