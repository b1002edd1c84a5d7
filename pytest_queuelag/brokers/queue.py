"""Queues, and the other places that load can be sent to, as a test sees them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple, Protocol

from ..errors import UsageError
from ..recording.entries import Limits, Tally
from ..relay.reading import WireProtocol
from .clients import (
    Backlog,
    Delivery,
    Endpoint,
    GroupReader,
    HeldJobs,
    JobReader,
    Probe,
    PublishTarget,
    Route,
    every_message,
)
from .node import BaseCluster, Node
from .traits import Traits


class Routing(Protocol):
    """The bindings behind an exchange, at one moment."""

    def queues(self) -> Collection[str]:
        """Returns the names of the queues that any message may reach."""

    def queues_for(self, key: str | None) -> Collection[str]:
        """The same for a message with this routing key, or without one of its own."""

    def same_as(self, other: "Routing") -> bool: ...


class Target(ABC):
    """A place that load can be sent to: a queue or an exchange."""

    def __init__(self, cluster: BaseCluster, name: str, *, ours: bool) -> None:
        self.cluster = cluster
        self.name = name
        self.ours = ours  # whether this test made it, or its service did on a cluster of ours
        self.by_service = False  # whether the service declares it, so that it may not exist yet

    @property
    def url(self) -> str:
        return self.cluster.url

    @property
    @abstractmethod
    def endpoint(self) -> PublishTarget: ...

    @abstractmethod
    def route_to(self, queue: "Queue") -> Route | None:
        """Which of the messages sent here reach a queue. None if none does, or the broker alone can tell."""

    @abstractmethod
    def queues(self) -> "list[Queue]":
        """The queues that a run on this target watches by default."""

    def fallback_queues(self) -> "list[Queue]":
        """The queues for the messages that reach no other. A run watches them too, and keeps those that got any."""
        return []

    def routing(self) -> Routing | None:
        """Reads the bindings behind it. None where no binding decides which queues get a message."""
        return None

    def find(self) -> bool:
        """Whether it exists. For one that the service declares, this also reads what the service has made of it."""
        return True

    def only_queue(self) -> "Queue":
        """Stands for the queue that it will lead to, until the service has declared that and `find` has seen it."""
        raise NotImplementedError

    def require_publishable(self) -> None:  # noqa: B027
        """Called when a run is planned in which the harness publishes here."""


class Roles(NamedTuple):
    """The queues to which a queue's messages go when they fail."""

    retries: "tuple[Queue, ...]" = ()
    dead_letters: "tuple[Queue, ...]" = ()


class Queue(Target):
    """A queue whose backlog can be read. A broker must give `endpoint`, and overrides the rest where it differs."""

    group: str | None = None
    partitions: int | None = None
    kind = ""
    staleness: float = 0.0  # how old a part of a quick reading may be, in seconds
    count_age: float = 0.0  # how old all of a reading may be
    visibility_timeout: float | None = None
    counting_delay: float = 0.0  # how long `tally` may take to catch up
    borrowed = False  # not ours, but Workers may take from it what the harness sends
    dead_letter: "Queue | None" = None
    dead_letter_copies: "Queue | None" = None  # ours alone, so that reading them leaves `dead_letter` as it is
    given_roles = Roles()
    _job_reader: JobReader | None = None  # the latest that `job_reader` has made

    def __repr__(self) -> str:
        return f"<{self.cluster.broker} queue {self.name!r}>"

    @property
    def traits(self) -> Traits:
        return self.cluster.kinds[self.kind]

    def backlog(self) -> Backlog:
        """What the broker holds now. A field is None where the broker cannot say, or does not answer."""
        with closing(self.endpoint.probe()) as probe:
            return probe.read_exact()

    def route_to(self, queue: "Queue") -> Route | None:
        return every_message if (queue.cluster, queue.name) == (self.cluster, self.name) else None

    def queues(self) -> "list[Queue]":
        return [self]

    def roles(self, consumed: "Collection[Queue]") -> Roles:
        """Its retry and dead-letter queues. `consumed` are those of the run that have consumers or get the load."""
        if self.dead_letter_copies and self.dead_letter in consumed:  # then only the copies can be counted
            return self.given_roles._replace(dead_letters=())
        return self.given_roles

    def advice_on(self, log: str) -> str:
        """What to change in the test, if a program's log shows that it clashed with what the test made."""
        return ""

    def limits(self) -> Limits:
        return Limits()

    def tally(self, *, unused: Tally | None = None) -> Tally | None:
        """What consumers have done with this queue in all, where the broker counts that.

        A broker that shows no counts may not be keeping any, or the queue may be new. That gives `unused`.
        """
        return None

    def job_reader(self, run: str) -> JobReader | None:
        """A reader of the outcomes that the consumers' job framework reports. None where there can be none."""
        return None

    def wire_protocol(self, run: str) -> WireProtocol | None:
        """What reads a program's traffic with this queue in the relay. With None, the relay only forwards it."""
        return None

    def held_jobs(self) -> HeldJobs:
        """Returns this queue's jobs that a job framework's workers say that they hold."""
        return self._job_reader.held_jobs() if self._job_reader else HeldJobs()

    def environment(self, *, in_container: bool) -> dict[str, str]:
        """The environment variables for a consumer program."""
        url = self.cluster.inner_url if in_container else self.url
        return {"QUEUELAG_URL": url, "QUEUELAG_QUEUE": self.name, "QUEUELAG_GROUP": self.group or ""}

    def purge(self) -> int:
        """Remove the ready messages, and return how many there were."""
        self.require_ours("purge() would change")
        before = self.backlog().total
        self.discard_backlog()
        return max(0, (before or 0) - (self.backlog().total or 0))

    def discard_backlog(self) -> None:
        """Removes the waiting messages, as far as the broker allows now. A queue that is not ours is left alone."""

    def reset(self) -> None:
        """Make the queue as it was new. On Kafka, the next run's consumers then start without a commit."""
        self.purge()

    def delete_records(self) -> None:
        """On a log that the test has made, deletes the records that it keeps after they are consumed."""

    def remove_members(self) -> None:
        """Remove the members of the test's own consumer group, so that none that has died holds up the next."""

    def begin_run(self, *, workers: bool) -> None:
        """Called before a run makes any client. `workers` is whether the consumers are the harness's own."""

    def group_reader(self) -> GroupReader | None:
        """A reader of the consumer group's members. None where no members share out partitions."""
        return None

    def probe_of_other(self, name: str, group: str, *, fresh: bool) -> Probe | None:
        """A probe of another queue on the same cluster. None if that does not exist, or shows no backlog.

        With `fresh`, a group without commits has all the queue's messages before it, and otherwise only the new ones.
        """
        return None

    def commit_start(self) -> bool:
        """Gives a new consumer group its starting offsets. False while consumers must wait for that."""
        return True

    def listeners(self) -> int | None:
        """Where a reading does not count every consumer: how many clients look like one. None if nothing shows that."""
        return None

    def require_ours(self, what: str) -> None:
        if not self.ours:
            raise UsageError(f"{what} {self.name!r}, which this test did not make. Use a queue from queue().")

    def require_workers(self) -> None:
        if not self.traits.workers:
            raise UsageError(
                f"Workers cannot stand in for {self.kind}'s own: give consumers= a Command or a Container, "
                "or leave it out"
            )

    @property
    @abstractmethod
    def endpoint(self) -> Endpoint: ...

    def leader(self) -> Node:
        """The node that takes this queue's writes."""
        return self.cluster.nodes[0]

    def tap(self) -> "Queue":
        """A queue that the harness may consume, to see what arrives in this one from now on."""
        self.require_ours("a witness would take the messages of")
        return self

    def browse(self) -> Iterator[Delivery]:
        """Yields the waiting messages, oldest first, and leaves them in the queue. Yields none where it cannot."""
        return iter(())

    def copy(self, parts: ExitStack) -> "Queue":
        """A tap that leaves this queue's messages to its own consumers. It lasts at least until `parts` closes."""
        if self.group is None:
            raise UsageError(
                f"{self.name!r} cannot be both a stage and a witness: on {self.cluster.broker}, the witness would "
                "take its consumers' messages. Give the run a witness behind that stage."
            )
        return self.tap()


def among(queue: Queue, others: Iterable[Queue]) -> bool:
    """Whether any of the others is the same queue on the broker, whatever its group."""
    return any((queue.cluster, queue.name) == (other.cluster, other.name) for other in others)
