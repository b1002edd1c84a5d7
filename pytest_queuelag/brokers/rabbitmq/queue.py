"""A RabbitMQ queue."""

from dataclasses import dataclass
from typing import Any

from pika import spec

from ...errors import BrokerError
from ...recording.entries import Limits, Tally
from ...waiting import wait_for
from ..celery_events.reader import WORKER_ENVIRONMENT, CeleryReader
from ..celery_events.tally import TaskTally
from ..clients import JobReader, Outcomes
from ..node import Node
from ..queue import Queue
from .address import NodeAddress
from .admin import RabbitAdmin
from .celery_transport import RabbitTransport
from .management import short_name
from .options import limits_of, quorum_priority_levels
from .probe import Leadership, RabbitProbe
from .publisher import RabbitPublisher
from .receiver import RabbitReceiver

_POLICIES = {"policies": "policy", "operator-policies": "operator_policy"}


@dataclass(frozen=True)
class RabbitEndpoint:
    addresses: tuple[NodeAddress, ...]
    name: str
    staleness: float
    leadership: Leadership

    def publisher(self, run: str, outcomes: Outcomes) -> RabbitPublisher:
        return RabbitPublisher([address.amqp for address in self.addresses], "", self.name, run, outcomes)

    def receiver(self, prefetch: int) -> RabbitReceiver:
        return RabbitReceiver([address.amqp for address in self.addresses], self.name, prefetch)

    def probe(self) -> RabbitProbe:
        return RabbitProbe(self.addresses, self.name, self.staleness, self.leadership)


class RabbitQueue(Queue):
    def __init__(self, admin: RabbitAdmin, name: str, *, ours: bool) -> None:
        super().__init__(admin.cluster, name, ours=ours)
        self._admin = admin
        self.staleness = admin.staleness
        self.leadership = Leadership()
        self.counting_delay = 5 + 2 * self.staleness

    @property
    def endpoint(self) -> RabbitEndpoint:
        return RabbitEndpoint(tuple(self._admin.addresses), self.name, self.staleness, self.leadership)

    def describe(self) -> Any:
        """The queue as the management API shows it."""
        return self._admin.ask(lambda api: api.queue(self.name))

    @property
    def priority_levels(self) -> int:
        """How many priorities this queue really tells apart."""
        row = self.describe()
        if row["type"] == "quorum":
            return quorum_priority_levels(self._admin.series)
        return int(row["arguments"].get("x-max-priority", 0)) + 1

    def purge(self) -> int:
        """Remove the ready messages, and return how many there were."""
        self.require_ours("purge() would change")
        return int(self._admin.call(spec.Queue.Purge(queue=self.name)).message_count)

    def discard_backlog(self) -> None:
        if self.ours:
            self.purge()

    def limits(self) -> Limits:
        try:
            row = self.describe()
            policy, operators = (self._policy(kind, row.get(key)) for kind, key in _POLICIES.items())
        except BrokerError:
            return Limits(drop_rules=("settings that could not be read",))
        policy |= {k: min(v, policy.get(k, v)) if isinstance(v, int) else v for k, v in operators.items()}
        return limits_of(row["type"], row["arguments"], policy, self._admin.series)

    def _policy(self, kind: str, name: str | None) -> dict[str, Any]:
        return dict(self._admin.ask(lambda api: api.get(kind, self._admin.vhost, name))["definition"]) if name else {}

    def tally(self, *, unused: Tally | None = None) -> Tally | None:
        try:
            row = self._admin.ask(lambda api: api.get("queues", self._admin.vhost, self.name))
        except BrokerError:
            return None
        if not (counts := row.get("message_stats")):
            return unused
        pushed = counts.get("deliver_no_ack", 0)
        finished = counts.get("ack", 0) + counts.get("get_no_ack", 0) + pushed
        return Tally(finished=finished, redelivered=counts.get("redeliver", 0), auto_acked=pushed)

    def job_reader(self, run: str) -> JobReader:
        """A reader of Celery's events. It gives no outcomes if the consumers turn out not to be Celery workers."""
        tally = TaskTally(run, self.name, ours=self.ours, dead_letters=self.dead_letter_copies is not None)
        private = not self.cluster.shape.url
        self._job_reader = CeleryReader(lambda: RabbitTransport(self._admin), self.name, tally, private_broker=private)
        return self._job_reader

    def environment(self, *, in_container: bool) -> dict[str, str]:
        return {**super().environment(in_container=in_container), **WORKER_ENVIRONMENT}

    def leader(self) -> Node:
        def current() -> Node:
            row = self.describe()
            for node in self.cluster.nodes:
                if short_name(str(row.get("leader" if row.get("type") == "quorum" else "node"))) == node.name:
                    return node
            raise BrokerError("it has none")

        return wait_for(f"the leader of {self.name}", current, timeout=30)
