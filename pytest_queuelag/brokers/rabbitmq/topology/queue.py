"""A RabbitMQ queue."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pika import spec

from ....errors import BrokerError, UsageError
from ....recording.entries import Limits, Tally
from ....waiting import wait_for
from ...clients import Backlog, Delivery, JobReader, Outcomes, Probe
from ...job_options import task_missing
from ...node import Node
from ...queue import Queue, Roles
from ...topology import clash_advice
from ..clients.address import NodeAddress
from ..clients.admin import RabbitAdmin
from ..clients.browsing import browse
from ..clients.firehose import TraceReceiver, start_tracing, still_tracing
from ..clients.job_kind import JobKind, framework_of
from ..clients.management import NotFound, complete, short_name
from ..clients.probe import Leadership, ManagementProbe, RabbitProbe
from ..clients.publisher import RabbitPublisher
from ..clients.receiver import RabbitReceiver
from ..clients.stream import StreamProbe, StreamReceiver
from ..traffic.wire import AmqpProtocol
from .dead_lettering import follow
from .options import limits_of, quorum_priority_levels, with_operator_policy

_POLICIES = {"policies": "policy", "operator-policies": "operator_policy"}


@dataclass(frozen=True)
class RabbitEndpoint:
    addresses: tuple[NodeAddress, ...]
    name: str
    staleness: float
    leadership: Leadership
    jobs: JobKind | None = None
    stream_since: datetime | None = None  # for a stream: the time from which the harness's own consumers read
    traced: str = ""  # for a queue of traces: the queue whose messages its receivers give

    @property
    def _urls(self) -> list[str]:
        return [address.amqp for address in self.addresses]

    def publisher(self, run: str, outcomes: Outcomes) -> RabbitPublisher:
        return RabbitPublisher(self._urls, "", self.name, run, outcomes, self.jobs)

    def receiver(self, prefetch: int) -> RabbitReceiver:
        if self.traced:
            return TraceReceiver(self._urls, self.name, prefetch, self.traced)
        if self.stream_since:
            return StreamReceiver(self._urls, self.name, prefetch, self.stream_since)
        return RabbitReceiver(self._urls, self.name, prefetch)

    def probe(self) -> RabbitProbe | StreamProbe:
        if self.stream_since:
            return StreamProbe(self._urls, self.name)
        return RabbitProbe(self.addresses, self.name, self.staleness, self.leadership)


class RabbitQueue(Queue):
    def __init__(self, admin: RabbitAdmin, name: str, type: str, *, ours: bool, jobs: JobKind | None = None) -> None:
        super().__init__(admin.cluster, name, ours=ours)
        self._admin = admin
        self._jobs = jobs
        self._stream_since: datetime | None = None
        self._take_type(type)
        self.leadership = Leadership()
        self.counting_delay = 5 + 2 * self.staleness

    @property
    def endpoint(self) -> RabbitEndpoint:
        addresses = tuple(self._admin.addresses)
        return RabbitEndpoint(addresses, self.name, self.staleness, self.leadership, self._jobs, self._stream_since)

    def find(self) -> bool:
        if not self.by_service:
            return True
        try:
            row = self.describe() if self.name else {}
        except NotFound:
            return False
        self.leadership.note(row)
        self._take_type(row.get("type", ""))
        if row:
            with suppress(BrokerError):  # the service may have deleted it again
                self._admin.require_readable(self.name)
        return bool(row) and complete(row)

    def advice_on(self, log: str) -> str:
        found = re.search(r"inequivalent arg .* for (queue|exchange) \\?'(.*?)\\?' in vhost", log)
        if not found or found[1] == "queue":
            return clash_advice(found[2]) if found else ""
        return f"The service declares {found[2]!r} itself. Let it, with exchange({found[2]!r}, declare=False)."

    def roles(self, consumed: Collection[Queue]) -> Roles:
        """Adds the queues that its dead-letter arguments lead to, and those whose own lead back to it."""
        given, busy = super().roles(consumed), {queue.name for queue in consumed if queue.cluster is self.cluster}
        try:
            retries, dead = follow(self._admin, self.name, busy) if self.find() else ([], [])
        except BrokerError:  # a user of an existing broker may not be allowed to list its queues
            return given

        def joined(named: Sequence[Queue], found: list[str]) -> tuple[Queue, ...]:
            others = [name for name in found if all(name != queue.name for queue in named)]
            return (*named, *(existing_queue(self._admin, name) for name in others))

        final = [queue for queue in given.dead_letters if queue.name not in retries]
        return Roles(joined(given.retries, retries), joined(final, [] if self.dead_letter_copies else dead))

    def begin_run(self, *, workers: bool) -> None:
        if self._stream_since:
            self._stream_since = datetime.now(UTC)

    def require_publishable(self) -> None:
        if self._jobs and self._jobs.needs_task and not self._jobs.task:
            raise task_missing(self.name, self._jobs.needs_task)

    def listeners(self) -> int | None:
        """Counts consumers where a reading misses some: on a stream, and those that wait behind a single active one."""
        if not self._stream_since and not self.describe()["arguments"].get("x-single-active-consumer"):
            return None
        consumers = self._admin.ask(lambda api: api.get("consumers", self._admin.vhost))
        return sum(consumer["queue"]["name"] == self.name for consumer in consumers)

    def probe_of_other(self, name: str, group: str, *, fresh: bool) -> Probe | None:
        """Reads the management API alone, as a passive declare fails on an exclusive queue and needs a permission."""
        try:
            row = self._admin.ask(lambda api: api.queue(name))
        except NotFound:
            return None
        return None if row["type"] == "stream" else ManagementProbe(self._admin.addresses, name)

    def tap(self) -> Queue:
        if self._stream_since:
            raise UsageError(f"a witness cannot read the stream {self.name!r}: use a queue or a function")
        return super().tap()

    def browse(self) -> Iterator[Delivery]:
        """Reading counts as a delivery, so a queue of an existing broker is left alone unless the test made it."""
        if self._stream_since or (self.cluster.shape.url and not self.ours):
            return
        yield from browse(self._admin.addresses[0].amqp, self.name)
        wait_for(f"{self.name} to have its messages back", lambda: not self.backlog().in_flight, timeout=30)

    def copy(self, parts: ExitStack) -> Queue:
        if self.cluster.shape.url:
            raise UsageError(
                f"{self.name!r} cannot be both a stage and a witness on an existing broker, whose tracing the harness "
                "leaves alone. Bind a queue from queue() to the same exchange, and make that the witness."
            )
        return _Traces(self._admin, start_tracing(self._admin, parts), self.name)

    def describe(self) -> Any:
        """The queue as the management API shows it."""
        return self._admin.ask(lambda api: api.full_queue(self.name))

    def _take_type(self, type: str) -> None:
        self._stream_since = datetime.now(UTC) if type == "stream" else None
        self.kind = "stream" if type == "stream" else self._jobs.kind if self._jobs else ""
        self.staleness = 0.0 if type == "stream" else self._admin.staleness

    def _with_statistics(self) -> Any:
        return self._admin.ask(lambda api: api.get("queues", self._admin.vhost, self.name))

    @property
    def priority_levels(self) -> int:
        """How many priorities this queue really tells apart."""
        row = self.describe()
        if row["type"] == "quorum":
            return quorum_priority_levels(self._admin.series)
        return int(row["arguments"].get("x-max-priority", 0)) + 1

    def purge(self) -> int:
        self.require_ours("purge() would change")
        return int(self._admin.call(spec.Queue.Purge(queue=self.name)).message_count)

    def discard_backlog(self) -> None:
        if self.ours and not self._stream_since:
            self.purge()

    def limits(self) -> Limits:
        try:
            row = self.describe()
            policy, operators = (self._policy(kind, row.get(key)) for kind, key in _POLICIES.items())
        except BrokerError:
            return Limits(drop_rules=("settings that could not be read",))
        return limits_of(row["type"], row["arguments"], with_operator_policy(policy, operators), self._admin.series)

    def _policy(self, kind: str, name: str | None) -> dict[str, Any]:
        return dict(self._admin.ask(lambda api: api.get(kind, self._admin.vhost, name))["definition"]) if name else {}

    def tally(self, *, unused: Tally | None = None) -> Tally | None:
        if self._stream_since:  # there an acknowledgement only asks for more, and each consumer reads every message
            return None
        try:
            row = self._with_statistics()
        except BrokerError:
            return None
        if not (counts := row.get("message_stats")):
            return unused
        pushed = counts.get("deliver_no_ack", 0)
        finished = counts.get("ack", 0) + counts.get("get_no_ack", 0) + pushed
        published = 0 if self.cluster.shape.url else counts.get("publish", 0)  # there, others publish meanwhile
        return Tally(finished=finished, redelivered=counts.get("redeliver", 0), auto_acked=pushed, published=published)

    def wire_protocol(self, run: str) -> AmqpProtocol:
        return AmqpProtocol(self.name, run)

    def job_reader(self, run: str) -> JobReader | None:
        self._job_reader = framework_of(self._jobs).job_reader(self._admin, self, run)
        return self._job_reader

    def environment(self, *, in_container: bool) -> dict[str, str]:
        variables = {**super().environment(in_container=in_container), **framework_of(self._jobs).environment}
        if jobs := self._jobs:
            options = json.dumps({"kind": jobs.kind, "task": jobs.task, "job_options": jobs.job_options})
            variables |= {**dict.fromkeys(jobs.url_variables, variables["QUEUELAG_URL"]), "QUEUELAG_OPTIONS": options}
        return variables

    def leader(self) -> Node:
        def current() -> Node:
            row = self._with_statistics() if self._stream_since else self.describe()
            for node in self.cluster.nodes:
                if short_name(str(row.get("node" if row.get("type") == "classic" else "leader"))) == node.name:
                    return node
            raise BrokerError("it has none")

        return wait_for(f"the leader of {self.name}", current, timeout=30)


class _Traces(RabbitQueue):
    """A queue of traces, which is read as a copy of the queue `traced`."""

    def __init__(self, admin: RabbitAdmin, name: str, traced: str) -> None:
        super().__init__(admin, name, "classic", ours=True)
        self._traced = traced

    @property
    def endpoint(self) -> RabbitEndpoint:
        return replace(super().endpoint, traced=self._traced)

    def backlog(self) -> Backlog:
        return super().backlog() if still_tracing(self._admin) else Backlog(error="a node has stopped tracing")


def existing_queue(admin: RabbitAdmin, name: str, jobs: JobKind | None = None) -> RabbitQueue:
    return RabbitQueue(
        admin, name, admin.ask(lambda api: api.queue(name))["type"], ours=bool(admin.cluster.stack), jobs=jobs
    )


def awaited_queue(admin: RabbitAdmin, name: str, jobs: JobKind | None = None) -> RabbitQueue:
    queue = RabbitQueue(admin, name, "", ours=not admin.cluster.shape.foreign, jobs=jobs)
    queue.by_service = True
    return queue
