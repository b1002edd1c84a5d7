"""The interface through which a broker's folder reads its own protocol, and what it notes of each consumer."""

from collections import Counter
from collections.abc import Callable, Mapping
from enum import Enum, IntEnum, auto
from typing import Any, Protocol
from uuid import UUID

from ..recording.causes import ConsumerEventKind
from ..recording.entries import ConsumerEvent, Traffic
from .slots import Slots

MOST_EVENTS = 200  # of one kind and consumer
MOST_NAMES = 64  # of the other queues that one consumer reads, and of those to which it publishes
MOST_OFFSETS = 5  # that are named, of the records that one consumer retried
UNKNOWN_ID = -1


class Closer(Enum):
    CLIENT = auto()
    SERVER = auto()
    RELAY = auto()


class Answer(IntEnum):
    ACKNOWLEDGED = 0
    REQUEUED = 1
    REJECTED = 2


class Activity:
    """What one consumer has done, over all its connections. The counts are those of `Traffic`."""

    def __init__(self, consumer: int) -> None:
        self.consumer = consumer
        self.readers: set[WireReader] = set()
        self.connects = self.delivered = self.redelivered = self.auto_acked = self.published = 0
        self.answers = [0] * len(Answer)
        self.work = self.rejected_work = 0.0
        self.slots = Slots(consumer)
        self.channels = self.skipped_at_start = self._came_back = self._most_returns = 0
        self._most_returned: int | None = None
        self.fetch_min_bytes, self.fetch_max_wait = 0, 0.0
        self.rewound: Counter[int] = Counter()
        self.commits = self.skipped = self.maybe_skipped = 0
        self.default_commit_interval = 0.0
        self.has_paused = False
        self._retried = 0
        self._retried_at: list[tuple[int, int]] = []
        self.fetched: dict[int, int] = {}
        self.other_group = ""
        self.other_queues: dict[str, str] = {}
        self.published_to: dict[str, int] = {}
        self.topic_names: dict[UUID, str] = {}  # a client learns these on one connection, and uses them on others
        self._reread: dict[int, tuple[int, int]] = {}
        self._got_from: dict[int, int] = {}  # by partition, the offset from which it last got records
        self.answered: list[tuple[float, ...]] = []  # these four are emptied by each report
        self.fetched_ids: list[int] = []
        self.redelivered_ids: list[int] = []
        self.events: list[ConsumerEvent] = []
        self._events: Counter[ConsumerEventKind] = Counter()
        self._held = 0
        self._busy = self._held_seconds = self._since = 0.0

    @property
    def finished(self) -> int:
        """The deliveries that it has acknowledged, or rejected for good."""
        return self.answers[Answer.ACKNOWLEDGED] + self.answers[Answer.REJECTED]

    def hold(self, change: int, at: float) -> None:
        """Notes that the consumer has `change` more messages that it has not answered."""
        if self._held and at > self._since:
            self._busy += at - self._since
            self._held_seconds += (at - self._since) * self._held
        self._held, self._since = self._held + change, max(at, self._since)

    def reads_other(self, queue: str, group: str = "") -> None:
        """Notes that the consumer reads another queue than the run's. A group that is known already is kept."""
        if queue and (queue in self.other_queues or len(self.other_queues) < MOST_NAMES):
            self.other_queues[queue] = self.other_queues.get(queue) or group

    def publishes(self, to: str, messages: int = 1) -> None:
        if to and (to in self.published_to or len(self.published_to) < MOST_NAMES):
            self.published_to[to] = self.published_to.get(to, 0) + messages

    def gets_back(self, id: int, returns: int) -> None:
        """Notes that a message which consumers publish again has come back, for the time that `returns` gives."""
        self._came_back += 1
        if returns > self._most_returns:
            self._most_returns, self._most_returned = returns, None if id == UNKNOWN_ID else id

    def got_records(self, partition: int, offset: int) -> None:
        """Notes that the consumer got records of a partition, from this offset on."""
        if offset <= self._got_from.get(partition, -1):
            before, times = self._reread.get(partition, (offset, 0))
            self._reread[partition] = (offset, times + 1 if offset == before else 1)
        self._got_from[partition] = offset

    def passes_retried(self, places: list[tuple[int, int]]) -> None:
        """Notes a commit past a record that was tried again and again, at one of these partitions and offsets."""
        if not self.has_paused:
            self._retried += 1
            self._retried_at = [*self._retried_at, *places][:MOST_OFFSETS]

    def pauses(self) -> None:
        """Notes that the consumer rewinds because it pauses. Its rewinds then tell of no retries, nor have they."""
        self.has_paused, self._retried, self._retried_at = True, 0, []

    def note(
        self,
        kind: ConsumerEventKind,
        at: float,
        detail: str = "",
        partitions: tuple[int, ...] = (),
        timeout: float | None = None,
    ) -> None:
        self._events[kind] += 1
        if self._events[kind] <= MOST_EVENTS:
            event = ConsumerEvent(
                at=at, consumer=self.consumer, kind=kind.value, detail=detail, partitions=partitions, timeout=timeout
            )
            self.events.append(event)

    def note_once(self, kind: ConsumerEventKind, at: float, detail: str) -> None:
        if not self._events[kind]:
            self.note(kind, at, detail)

    def traffic(self, now: float) -> Traffic:
        """The totals so far, with `at` left at 0."""
        self.hold(0, now)
        limits = [limit for reader in self.readers for limit in reader.prefetch_limits()]
        return Traffic(
            consumer=self.consumer,
            connections=len(self.readers),
            connects=self.connects,
            channels=self.channels,
            subscriptions=len(limits),
            prefetch=sum(limits) if all(limits) else 0,
            held=self._held,
            passed_over=sum(reader.passed_over(now) for reader in self.readers),
            delivered=self.delivered,
            redelivered=self.redelivered,
            auto_acked=self.auto_acked,
            acknowledged=self.answers[Answer.ACKNOWLEDGED],
            requeued=self.answers[Answer.REQUEUED],
            rejected=self.answers[Answer.REJECTED],
            published=self.published,
            came_back=self._came_back,
            most_returns=self._most_returns,
            most_returned=self._most_returned,
            other_queues=dict(self.other_queues),
            published_to=dict(self.published_to),
            busy=round(self._busy, 3),
            held_seconds=round(self._held_seconds, 3),
            work=round(self.work, 3),
            rejected_work=round(self.rejected_work, 3),
            fetched=dict(self.fetched),
            reread=dict(self._reread),
            commits=self.commits,
            default_commit_interval=self.default_commit_interval,
            fetch_min_bytes=self.fetch_min_bytes,
            fetch_max_wait=self.fetch_max_wait,
            skipped_at_start=self.skipped_at_start,
            rewound=dict(self.rewound),
            other_group=self.other_group,
            skipped=self.skipped,
            maybe_skipped=self.maybe_skipped,
            retried=self._retried,
            retried_at=tuple(self._retried_at),
        )


class WireReader:
    """Reads one connection. This base class only counts it, for a protocol that is forwarded unread."""

    reads = False
    client_port = 0  # from which the client connected

    def __init__(self, activity: Activity) -> None:
        self.activity = activity

    def readdressed(self, data: bytes) -> bytes:
        """What the client gets of the server's bytes. Unlike the other methods, this comes before forwarding."""
        return data

    def opened(self, at: float) -> None:
        """Notes a connection that has reached the server. `at` is when the client began it."""
        self.activity.readers.add(self)

    def from_client(self, data: bytes, at: float) -> None: ...
    def from_server(self, data: bytes, at: float) -> None: ...

    def closed(self, by: Closer, at: float) -> None:
        self.activity.readers.discard(self)

    def read_as(self, protocol: Any) -> None:
        """Takes a new WireProtocol of its own kind, for a queue that did not exist when this connection was made."""

    def prefetch_limits(self) -> list[int]:
        """The prefetch limit of each subscription to the queue, where 0 is none."""
        return []

    def passed_over(self, now: float) -> int:
        """The deliveries that have long had no answer, although later ones have."""
        return 0

    def guarded(self, read: Callable[[bytes, float], None], data: bytes, at: float) -> None:
        """A connection that cannot be read is still forwarded."""
        try:
            if self.reads:
                read(data, at)
        except Exception as error:
            self.reads = False
            self.unreadable(error, at)

    def unreadable(self, error: Exception, at: float) -> None:
        """Has the recording say that the connection was not read."""
        self.activity.slots.end_wait(self, at)
        self.activity.note(ConsumerEventKind.UNREADABLE, at, str(error) or type(error).__name__)


class WireProtocol(Protocol):
    """Makes a reader for each connection, in the relay's process. It can be pickled."""

    def reader(self, activity: Activity, addresses: Mapping[tuple[str, int], tuple[str, int]]) -> WireReader:
        """`addresses` maps each node's address to the one at which this consumer reaches it."""
