"""A queue's probe, whose readings become the samples of a recording."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...brokers.clients import Backlog, LogProbe, requests_of
from ...brokers.queue import Queue, Roles
from ...recording.entries import DEAD_LETTERS, Sample, Setup
from .held_jobs import with_held_jobs
from .retry_queues import RetryQueues

# The fields that a sample takes from a reading as they are.
_COPIED = (
    *("total", "ready", "in_flight", "consumers", "ends", "positions", "oldest"),
    *("written", "arrived", "takes_counted", "unordered"),
    *("superseded", "skipped", "uncommitted", "stable", "departures", "unassigned"),
)
NO_ROLES = Roles()
NO_BACKLOG = (
    "a stream keeps its messages after they are read, so the broker shows no backlog; "
    "start the consumer with consumers=, or give the run witness="
)


def described(queue: Queue, roles: Roles = NO_ROLES) -> Setup:
    """The part of a set-up that a queue knows without asking its broker."""
    return Setup(
        broker=queue.cluster.broker,
        queue=queue.name,
        kind=queue.kind,
        group=queue.group,
        partitions=queue.partitions,
        phases=(),
        staleness=queue.staleness,
        count_age=queue.count_age,
        prefetches=queue.traits.prefetches,
        loses_taken=queue.traits.loses_taken,
        keeps_position=queue.traits.keeps_position,
        commits_offsets=queue.traits.commits_offsets,
        bad_requests=queue.traits.bad_requests,
        remedies={code.value: words for code, words in queue.traits.remedies.items()},
        states_facts=True,
        has_alarms=queue.cluster.has_alarms,
        lacks=tuple(lack for lack in queue.traits.lacks if lack != DEAD_LETTERS or not roles.dead_letters),
        retry_queues=tuple(retry.name for retry in roles.retries),
        retry_groups={retry.name: retry.group for retry in roles.retries if retry.group},
        dead_letter_queues=tuple(dead.name for dead in roles.dead_letters),
    )


class Readings:
    """Reads a queue for one run. Delayed and dead messages count from their lowest reading, as the rest are older."""

    def __init__(self, queue: Queue) -> None:
        self.dead: int | None = None
        self.vanished = 0
        self.loss_causes: list[str] = []
        self._queue = queue
        self._endpoint = queue.endpoint
        self._probe = self._endpoint.probe()
        self._dead_letters = 0
        self._lowest: dict[str, int] = {}
        self.fed: Callable[[], bool] = lambda: True  # whether the load itself reaches the queue
        self.retry_queues: RetryQueues | None = None
        self.dead_letters: Callable[[], int] = lambda: 0  # reads how many its dead-letter queues have had
        self.unfinished: Callable[[], int | None] = lambda: None  # the run's own count, if anything shows it

    @property
    def requests(self) -> dict[str, int]:
        return requests_of(self._endpoint)

    def take(self, *, exact: bool = False) -> Backlog:
        """Takes a reading. An exact one has only the broker's figures, since the ledger is compared with it."""
        # Retries first, as they come back from there.
        retries = self.retry_queues.read(exact=exact) if self.retry_queues else Backlog(total=0)
        backlog = self._probe.read_exact() if exact else self._probe.read()
        backlog = with_held_jobs(backlog, self._queue.held_jobs(), exact=exact, fed=self.fed())
        self._dead_letters = self.dead_letters()
        if retries.total is None:
            return Backlog(error=retries.error)
        backlog = replace(backlog, new_retries=backlog.new_retries + retries.total) if retries.total else backlog
        if not self._queue.traits.shows_backlog and backlog.error is None:
            total = self.unfinished()
            backlog = replace(backlog, total=total, error=NO_BACKLOG if total is None else None)
        for name in ("delayed", "dead"):
            if (count := getattr(backlog, name)) is not None:
                self._lowest[name] = min(count, self._lowest.get(name, count))
        if backlog.dead is not None:
            self.dead = max(self.dead or 0, self._rise(backlog, "dead"))
        self.vanished += backlog.vanished
        if backlog.loss_cause and backlog.loss_cause not in self.loss_causes:
            self.loss_causes.append(backlog.loss_cause)
        return backlog

    def sample(self, backlog: Backlog, at: float) -> Sample:
        return Sample(
            at=at,
            **{name: getattr(backlog, name) for name in _COPIED},
            dropped=backlog.lost,
            retries=backlog.new_retries,
            delayed=self._rise(backlog, "delayed") if self._queue.traits.delays_load else backlog.planned_load,
            planned=backlog.planned_follow_ups,
            set_aside=self._dead_letters,
            removed=(self.dead or 0) + self.vanished,
            error=self._queue.cluster.redact(backlog.error) if backlog.error else None,
        )

    def kept_ids(self, run: str) -> Sequence[int]:
        return self._probe.kept_ids(run) if isinstance(self._probe, LogProbe) else ()

    def close(self) -> None:
        self._probe.close()

    def _rise(self, backlog: Backlog, name: str) -> int:
        count: int | None = getattr(backlog, name)
        return 0 if count is None else count - self._lowest[name]
