"""How load, consumers and the sampler talk to a queue, whatever its broker.

Each client belongs to one thread, fails over by itself, and never blocks beyond the timeout it is given.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..recording.entries import Health, JobError, JobSlots, LoadJobs
from .message import TYPE_HEADER, Message

RUN_HEADER = "queuelag-run"
ID_HEADER = "queuelag-id"
DUE_HEADER = "queuelag-due"  # microseconds after the load began
TRACE_HEADER = "traceparent"  # only in a run that has a traced program
KEY_HEADER = "queuelag-key"  # where the broker has no place for a key


class Outgoing(NamedTuple):
    """A message of the load, with its number and the time at which it is due."""

    id: int
    due_us: int
    message: Message

    def headers(self, run: str, *, with_key: bool = False) -> dict[str, Any]:
        """The message's headers and the harness's own. `with_key` adds the key, for a broker with no place for one."""
        key = {KEY_HEADER: self.message.key} if with_key and self.message.key is not None else {}
        own = {RUN_HEADER: run, ID_HEADER: str(self.id), DUE_HEADER: str(self.due_us)}
        return {**self.message.all_headers, **own, **key}


@dataclass(slots=True)
class Delivery:
    """A message as a consumer gets it. `run` and `id` are None if the harness did not send it."""

    body: bytes
    key: bytes | None
    headers: Mapping[str, Any]  # the harness's own too: a consumer that passes them on lets it follow the message
    partition: int | None = None
    priority: int | None = None
    receipt: Any = field(default=None, repr=False)

    @property
    def run(self) -> str | None:
        return self._text(RUN_HEADER)

    @property
    def id(self) -> int | None:
        text = self._text(ID_HEADER)
        return int(text) if text and text.isdecimal() else None

    @property
    def type(self) -> str | None:
        return self._text(TYPE_HEADER)

    @property
    def death(self) -> str | None:
        """The reason for which the message was dead-lettered."""
        return self._text("x-first-death-reason")

    @property
    def last_death(self) -> tuple[str, str] | None:
        """The queue from which the broker last dead-lettered the message, and the reason."""
        match self.headers.get("x-death"):
            case [{"queue": str(queue), "reason": str(reason)}, *_]:
                return queue, reason
        return None

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)

    def _text(self, header: str) -> str | None:
        value = self.headers.get(header)
        return value.decode(errors="replace") if isinstance(value, bytes) else None if value is None else str(value)


@dataclass(frozen=True)
class Backlog:
    """Messages that the broker has accepted and nobody has finished. None is unknown."""

    total: int | None = None
    ready: int | None = None
    in_flight: int | None = None
    consumers: int | None = None
    lost: int | None = None  # removed before the consumers got to them, where the broker shows that
    ends: tuple[int, ...] = ()
    positions: tuple[int, ...] = ()
    oldest: float | None = None  # the age of the first ready message, where the broker shows it
    # Not in the total:
    retries: int | None = None  # failed, and set aside for another attempt
    scheduled: int | None = None
    delayed: int | None = None
    dead: int | None = None  # given up, and kept
    # For the harness:
    finished: int | None = field(default=None, repr=False)  # in all, where the same reading shows that
    new_retries: int = field(default=0, repr=False)  # those that this probe's first reading did not have
    planned_load: int = field(default=0, repr=False)  # jobs that a worker holds until their time: the load's,
    planned_follow_ups: int = field(default=0, repr=False)  # and those that other jobs have sent
    written: bool | None = field(default=None, repr=False)  # whether this probe has seen any message arrive
    loss_cause: str | None = field(default=None, repr=False)  # what may have removed messages unprocessed
    vanished: int = field(default=0, repr=False)  # the fewest messages that it has removed
    arrived: int | None = field(default=None, repr=False)  # these three are as in a Sample
    takes_counted: bool = field(default=False, repr=False)
    unordered: bool = field(default=False, repr=False)
    superseded: int = field(default=0, repr=False)  # and so are these six
    skipped: tuple[int, ...] = field(default=(), repr=False)
    uncommitted: tuple[int, ...] = field(default=(), repr=False)
    stable: tuple[int, ...] = field(default=(), repr=False)
    departures: int = field(default=0, repr=False)
    unassigned: tuple[int, ...] = field(default=(), repr=False)
    error_lasts: bool = field(default=False, repr=False)  # whether reading again later would not help
    error: str | None = None


class JobAttempt(NamedTuple):
    """An attempt on a job that has ended."""

    task: str | None
    age: float  # seconds from its start to the reading
    seconds: float
    failed: bool = False
    own: bool = True  # False if the job may have come from another queue of its worker


@dataclass(frozen=True)
class JobCounts:
    """What a job framework has reported since its reader was made."""

    succeeded: int
    failed: int  # attempts, whether or not the job is tried again
    discarded: int = 0  # jobs that failed for good, and that Backlog.dead does not count
    shared: bool = False  # whether these counts may include other jobs than those that the run sent to this queue
    errors: tuple[str, ...] = ()  # the first few different reasons for a failure
    load: LoadJobs | None = field(default=None, compare=False)  # where ids tell the load's jobs from the others
    # In the final reading, the numbers of the load's jobs that failed for good, as far as they are known:
    discarded_ids: Sequence[int] = ()
    dead_ids: Sequence[int] = ()  # those that Backlog.dead counts
    stalled: int = 0  # times that a running job was taken from its worker, which had not renewed its lock
    failures: Sequence[JobError] = field(default=(), compare=False)  # the most frequent errors, with their counts
    slots: JobSlots | None = field(default=None, compare=False)
    attempts: Sequence[JobAttempt] = field(default=(), compare=False)  # that have ended since the previous reading


@dataclass(frozen=True)
class HeldJobs:
    """The jobs of one queue that workers have received and not finished, acknowledged or not."""

    due: int = 0  # running, or free to run
    # Those that wait for a planned time:
    delayed: int = 0  # the load's, before their first attempt
    retries: int = 0  # the load's, after a failure
    follow_ups: int = 0  # the others, before their first attempt
    handed_back: int = 0  # how many of these three are back in the queue, as their worker has gone


@dataclass(frozen=True)
class Member:
    """A member of a consumer group, as far as it concerns one topic."""

    id: str
    client: str  # its client id and host, as shown to the user
    subscribed: bool
    partitions: frozenset[int]
    static: bool = False  # whether a new process can take its place at once


@dataclass(frozen=True)
class Group:
    members: tuple[Member, ...]
    stable: bool  # False during a rebalance, when subscriptions and partitions may be missing
    epoch: int = 0  # rises with each member that comes or goes, where the broker shows it

    def unassigned(self, partitions: int) -> list[int]:
        """The partitions that no member holds, although the group is stable and has members that subscribe."""
        if not self.stable or not any(member.subscribed for member in self.members):
            return []
        return sorted(set(range(partitions)).difference(*(member.partitions for member in self.members)))


class Departures:
    """Counts the members that go from a group between its readings, apart from those with the `expected` ids."""

    def __init__(self, expected: Iterable[str] = ()) -> None:
        self.count = 0
        self._expected = set(expected)
        self._last: Group | None = None

    def note(self, group: Group) -> None:
        last, self._last = self._last or group, group
        before, now = ({member.id for member in each.members} for each in (last, group))
        # Under Kafka's newer protocol a member may be back by the next reading, with the same id.
        returned = max(0, group.epoch - last.epoch - len(before ^ now)) // 2 if last.epoch else 0
        self.count += len(before - now - self._expected) + returned


class GroupReader(Protocol):
    """Its readings raise a BrokerError if the broker does not answer."""

    def read(self) -> Group: ...

    def queues(self) -> Sequence[str]:
        """The names of all queues that the group reads."""

    def close(self) -> None: ...


class Outcomes(Protocol):
    """Receives the outcome of each message that a Publisher was given."""

    def confirmed(self, ids: Sequence[int]) -> None: ...
    def rejected(self, ids: Sequence[int], reason: str) -> None: ...
    def unknown(self, ids: Sequence[int], reason: str) -> None: ...
    def throttled(self, seconds: float) -> None: ...
    def note(self, kind: str, detail: str = "") -> None: ...


class Publisher(Protocol):
    """One producer's connection. It reports what becomes of each message to its `Outcomes`."""

    @property
    def connected(self) -> bool: ...

    @property
    def problem(self) -> str:
        """The reason for the latest failure to connect."""

    def send(self, batch: Sequence[Outgoing]) -> None:
        """Hand over messages without waiting. Only called while connected."""

    def pump(self, timeout: float) -> None:
        """Do network work. May return early."""

    def close(self) -> None: ...


class Receiver(Protocol):
    """One consumer's connection to a queue."""

    attached: bool

    def take(self, timeout: float) -> Delivery | None:
        """The next message. With a timeout of 0, only one that this client has, or knows to be on its way."""

    def idle(self, timeout: float) -> None:
        """Stay attached and take nothing. May return early."""

    def keep_alive(self) -> None:
        """Called at least every half second while a message is being worked on."""
        return

    def ack(self, delivery: Delivery) -> None:
        """Messages are acknowledged, retried or given up in the order in which they were taken."""

    def retry(self, delivery: Delivery) -> None:
        """Have the message delivered again."""

    def give_up(self, delivery: Delivery) -> None:
        """Refuses the message for good, or dead-letters it. A broker that has no refusal acknowledges it."""
        self.ack(delivery)

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Vanish as a killed process would: no acknowledgement, commit or goodbye."""


@runtime_checkable
class BulkReceiver(Receiver, Protocol):
    """A receiver that can acknowledge messages without making a Delivery of each, for workers that do no work."""

    def ack_buffered(self, run: str) -> Sequence[tuple[int | None, bytes | None, int]]:
        """Acknowledges the messages that this client has and that were not yet taken, once all before them are.

        Returns the id, key and partition of each. The id is None unless `run` sent the message.
        """


class Probe(Protocol):
    def read(self) -> Backlog:
        """A quick reading, part of which may be as old as the queue's staleness. Never raises."""

    def read_exact(self) -> Backlog:
        """A reading of which no part is older than the call. Never raises."""

    def close(self) -> None: ...


@runtime_checkable
class LogProbe(Probe, Protocol):
    """The probe of a log from which compaction may remove records."""

    def kept_ids(self, run: str) -> Sequence[int]:
        """The run's ids that compaction did not keep from the consumers. Empty if that is unknown. Never raises."""


class JobReader(Protocol):
    """Reads the outcomes of jobs from their framework."""

    def consumers_attached(self) -> None:
        """Called whenever consumers that the run started have attached. Never raises."""
        return

    def held_jobs(self) -> HeldJobs:
        """Returns the queue's jobs that the workers say that they hold: none, if their framework does not say."""
        return HeldJobs()

    def read(self, *, final: bool = False) -> JobCounts | None:
        """None while the framework shows no outcomes, and for good once some may have been missed. Never raises.

        `final` is the last reading, after the run's consumers have stopped. It waits for reports on their way.
        """

    def close(self) -> None: ...


class HealthProbe:
    """Reads alarms and the nodes' use of memory and disk. This base class is for a broker that shows none of that."""

    def read(self) -> Health:
        """The state of the nodes, with `at` left at 0. Never raises."""
        return Health()

    def close(self) -> None:
        """Closes its connections."""


class PublishTarget(Protocol):
    """The address that load is published to. It can be pickled for a child process."""

    def publisher(self, run: str, outcomes: Outcomes) -> Publisher: ...


class Endpoint(PublishTarget, Protocol):
    """The address of one queue."""

    def receiver(self, prefetch: int) -> Receiver: ...
    def probe(self) -> Probe: ...


def requests_of(target: PublishTarget) -> dict[str, int]:
    """The requests that this object's clients have made, by action. Only a broker that charges for them counts them."""
    return dict(getattr(target, "requests", {}))


def first_known(read: Callable[[], Backlog], attempts: int, pause: float = 0.1) -> Backlog:
    """Reads until a reading has a total. If none has, returns the last one with its error."""
    for _ in range(attempts):
        if (reading := read()).total is not None:
            break
        time.sleep(pause)
    return reading


Route = Callable[[Message], bool]  # whether a message that is sent to a target reaches a certain queue


def every_message(_: Message) -> bool:
    return True
