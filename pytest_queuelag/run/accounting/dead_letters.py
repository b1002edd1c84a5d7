"""Reads each dead-letter queue of a run once, however many stages share it, and finds the ids of its messages."""

import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

import numpy as np

from ...brokers.clients import Delivery
from ...brokers.message import digest_of
from ...brokers.queue import Queue
from ...errors import BrokerError, UsageError
from ...load.phases import MAX_MESSAGES
from ...recording.causes import DropCause
from ...recording.entries import DeadLetters, Setup
from ...recording.id_sets import IdSet
from ..plan import QueuePlan, RunPlan
from .bodies import BodyIndex
from .ids import UNKNOWN
from .tap import Tap

Cause = tuple[str, str]  # the queue from which the broker moved a message, and why; both are empty if it does not say


class _Reader:
    """Reads one queue. With a `tapped` queue it gets each message as it comes, and otherwise it counts them.

    A counted queue is browsed at the end, where that is possible. Its count begins at its lowest reading.
    """

    def __init__(self, queue: Queue, tapped: Queue | None, run: str, first_id: int, parts: ExitStack) -> None:
        self.queue, self._run, self._first_id = queue, run, first_id
        self.stages: list[QueuePlan] = []
        self.count = 0
        self.ids: defaultdict[Cause, array[int]] = defaultdict(lambda: array("q"))
        self.digests: defaultdict[Cause, array[int]] = defaultdict(lambda: array("q"))  # of those without our header
        self._lock = threading.Lock()
        self._lowest: int | None = None
        self._tap = Tap(tapped, self._on_delivery) if tapped else None
        if self._tap:
            parts.callback(self._tap.stop)
        else:
            self._probe = parts.enter_context(closing(queue.endpoint.probe()))
            if self._probe.read().consumers:
                raise UsageError(
                    f"the dead-letter queue {queue.name!r} has consumers, so its messages cannot be counted"
                )

    @property
    def has_messages(self) -> bool:
        """Whether it has read the messages themselves, and not only their number."""
        return bool(self.ids or self.digests)

    def read(self, *, exact: bool = False) -> bool:
        """Brings `count` up to date, and returns whether that worked. Each stage's sampler calls it."""
        if self._tap:
            return not exact or self._tap.caught_up()
        with self._lock:
            if (total := (self._probe.read_exact() if exact else self._probe.read()).total) is None:
                return False
            self._lowest = total if self._lowest is None else min(self._lowest, total)
            self.count = max(self.count, total - self._lowest)
            return True

    def browse(self) -> None:
        if not self._tap and self.count:
            try:
                for delivery in islice(self.queue.browse(), self._lowest, None):
                    self._note(delivery)
            except BrokerError:  # the count stands
                self.ids.clear()
                self.digests.clear()

    def _on_delivery(self, delivery: Delivery) -> None:
        self.count += self._note(delivery)

    def _note(self, delivery: Delivery) -> bool:
        if delivery.run not in (None, self._run):
            return False
        cause = delivery.last_death or ("", delivery.death or "")
        if delivery.run and delivery.id is not None and 0 <= delivery.id - self._first_id < MAX_MESSAGES:
            self.ids[cause].append(delivery.id - self._first_id)
        else:
            self.digests[cause].append(digest_of(delivery.body))
        return True


class DeadLetterQueues:
    """The queues that the stages name or lead to, and the copies that a broker sends us of a stage's dead letters."""

    def __init__(self, plan: RunPlan, run: str, bodies: BodyIndex, parts: ExitStack) -> None:
        self._bodies = bodies
        self._plan = plan
        self._copies: dict[str, _Reader] = {}  # by the stage's label
        self._shared: dict[tuple[object, str], _Reader] = {}  # by cluster and name
        for stage in plan.queues:
            queue, targets = stage.queue, stage.roles.dead_letters
            come_back = queue.dead_letter and queue.dead_letter.name in [each.name for each in stage.roles.retries]
            if (copies := queue.dead_letter_copies) and not come_back:
                self._copies[stage.label] = _Reader(queue.dead_letter or copies, copies, run, plan.first_id, parts)
            if copies and targets and targets[0].backlog().consumers:  # then only the copies can be counted
                continue
            for target in targets:
                if (key := (target.cluster, target.name)) not in self._shared:
                    tapped = target.tap() if target.traits.keeps_position else None
                    self._shared[key] = _Reader(target, tapped, run, plan.first_id, parts)
                self._shared[key].stages.append(stage)

    def counter(self, stage: QueuePlan) -> Callable[[], int]:
        """Returns a function that reads how many messages a stage's dead-letter queues have had, from any stage."""
        shared, copies = self._shared_by(stage), self._copies.get(stage.label)

        def count() -> int:
            for reader in shared:
                reader.read()
            return max(sum(reader.count for reader in shared), copies.count if copies else 0)

        return count

    def ids_so_far(self) -> IdSet:
        """Returns the dead letters that have been read while the run goes on, and that have our header."""
        readers = (*self._copies.values(), *self._shared.values())
        return IdSet.union(IdSet.of(ids[:]) for reader in readers for ids in [*reader.ids.values()])

    def close(self, setups: Sequence[Setup]) -> tuple[list[DeadLetters], dict[str, bool]]:
        """Returns the run's dead letters, and for each stage that has any such queue whether it was read to its end."""
        read = {reader: reader.read(exact=True) for reader in (*self._copies.values(), *self._shared.values())}
        found = [each for label, reader in self._copies.items() for each in self._of_copies(label, reader)]
        for reader in self._shared.values():
            reader.browse()
            found += self._by_id(reader) if reader.has_messages else self._by_count(reader, setups)
        complete = {}
        for stage in self._plan.queues:
            if readers := [*self._shared_by(stage), *filter(None, [self._copies.get(stage.label)])]:
                complete[stage.label] = all(read[reader] for reader in readers)
        return found, complete

    def _shared_by(self, stage: QueuePlan) -> list[_Reader]:
        return [reader for reader in self._shared.values() if any(each is stage for each in reader.stages)]

    def _of_copies(self, label: str, reader: _Reader) -> Iterator[DeadLetters]:
        for cause in {*reader.ids, *reader.digests}:
            yield self._entry(reader, cause, (label,), cause[1] or "unknown", published=False)

    def _by_id(self, reader: _Reader) -> Iterator[DeadLetters]:
        """A message that the broker did not move there from a stage was published there by a consumer."""
        labels = {stage.queue.name: stage.label for stage in reader.stages}
        ours = {queue.name for stage in self._plan.queues for queue in (stage.queue, *stage.roles.retries)}
        for cause in sorted({*reader.ids, *reader.digests}):
            source, reason = cause
            if source in labels:
                if labels[source] not in self._copies:
                    yield self._entry(reader, cause, (labels[source],), reason, published=False)
            elif not source or source in ours:
                yield self._entry(reader, cause, tuple(s.label for s in reader.stages), "rejected", published=True)

    def _by_count(self, reader: _Reader, setups: Sequence[Setup]) -> Iterator[DeadLetters]:
        labels = tuple(stage.label for stage in reader.stages)
        rules = {rule for setup in setups if setup.queue in labels for rule in setup.limits.drop_rules}
        reason = "unknown" if rules & {DropCause.TTL, DropCause.DROP_HEAD} else "rejected"
        if (count := reader.count - sum(self._copies[label].count for label in labels if label in self._copies)) > 0:
            yield DeadLetters(stages=labels, queue=reader.queue.name, reason=reason, count=count, unidentified=count)

    def _entry(
        self, reader: _Reader, cause: Cause, stages: tuple[str, ...], reason: str, *, published: bool
    ) -> DeadLetters:
        ids = np.append(np.array(reader.ids[cause], dtype=np.int64), self._bodies.ids_of(reader.digests[cause]))
        known = (ids != UNKNOWN) & (ids < self._plan.schedule.total)
        return DeadLetters(
            stages=stages,
            queue=reader.queue.name,
            reason=reason,
            count=len(ids),
            ids=IdSet.of(ids[known]).encoded(),
            unidentified=int(np.count_nonzero(~known)),
            published=published,
        )
