"""A cluster as a test sees it. Its queues come from a `Topology`, and provisioning.py starts and removes it."""

import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from .. import arguments
from ..errors import BrokerError, UsageError
from ..runtime.nodes.base import Need, NodeSpec
from .clients import PublishTarget
from .faults import ClusterFaults, Fault
from .link import Link, LinkOptions
from .node import BaseCluster, Node
from .queue import Queue, Roles
from .shape import Blueprint, Shape
from .topology import Topology

Queues = Queue | Sequence[Queue]


def _queues(option: str, given: object) -> tuple[Queue, ...]:
    queues = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(queue, Queue) for queue in queues):
        raise arguments.refuse(option, given, "a queue from a cluster fixture, or a list of them")
    return queues


class Cluster(BaseCluster):
    """A running broker, with the queues and faults of one test."""

    clustered: ClassVar[bool] = True  # False if it is always a single node
    port_gaps: ClassVar[tuple[int, ...]] = ()  # how far above its client port a node has other ports on loopback
    local_needs: ClassVar[Callable[[], Sequence[Need]]] = list  # what the process runtime takes from this machine

    blueprint: Blueprint  # only if the fixtures started the nodes
    _expects_declarations = False
    tidy = True  # whether all that earlier tests made has been removed

    def __init__(self, broker: str, shape: Shape) -> None:
        super().__init__(broker, shape)
        self.links: dict[str, Link] = {}  # by the name of their source, which is a queue of this cluster

    @classmethod
    def shape_of(cls, nodes: object = None, config: object = None) -> Shape:
        if not cls.clustered and nodes not in (None, 1):
            raise UsageError(f"{cls.title} runs as a single node, so nodes={nodes!r} does not apply")
        usual = Shape.nodes if cls.clustered else 1
        return Shape.of(usual if nodes is None else nodes, config)

    @property
    def client_ports(self) -> Sequence[int]:
        return self.shape.stack_ports if self.shape.url else self.blueprint.ports

    def queue(self, name: str, *, declare: bool = True, retry: Queues = (), **options: Any) -> Queue:
        """Make a queue under exactly this name. It is removed after the test.

        With `declare=False` the service makes it, and a run waits for that. `retry` and `dead_letter` name the queues
        to which failed messages go.
        """
        if not isinstance(declare, bool):
            raise arguments.refuse("declare", declare, "True or False")
        if not declare:
            self.expect_declarations()
        method, hook = ("queue()", self.topology.create) if declare else ("queue(declare=False)", self.topology.expect)
        return self._with_roles(method, hook, name, retry, options)

    def attach(self, name: str, *, retry: Queues = (), **options: Any) -> Queue:
        """Use a queue that exists already. It is never changed or removed."""
        if self.stack and not self.topology.exists(arguments.text("the queue's name", name)):
            return self.queue(name, declare=False, retry=retry, **options)  # its worker may not have started yet
        queue = self._with_roles("attach()", self.topology.attach, name, retry, options)
        queue.ours |= bool(self.stack)
        return queue

    def inventory(self) -> frozenset[tuple[str, str]]:
        return self.topology.inventory()

    def expect_declarations(self) -> None:
        if self.shape.url or self._expects_declarations:
            return
        before, self._expects_declarations = self.topology.removable(), True

        def remove_the_new() -> None:
            self._expects_declarations = False
            for kind, name in sorted(self.topology.removable() - before):
                self.topology.remove(kind, name)

        self.cleanup.callback(remove_the_new)

    def borrow(self, name: str, **options: Any) -> Queue:
        """A queue for simulated consumers: a new one, or one that exists and that nobody else consumes."""
        self._check_options("attach()", self.topology.attach, options)
        if not self.topology.exists(arguments.text("the queue's name", name)):
            return self.topology.create(name, **options)
        return self.topology.borrow(name, **options)

    def shovel(
        self,
        source: Queue,
        destination: Queue,
        *,
        ack_mode: str = "on-confirm",
        prefetch: int = 1000,
        reconnect_delay: arguments.Duration = 5,
    ) -> Link:
        """A shovel that runs on this cluster and moves the source's messages. It is removed after the test."""
        return self._shovel(source, destination, LinkOptions(ack_mode, prefetch, reconnect_delay))

    def federate(
        self,
        upstream: Queue,
        queue: Queue,
        *,
        ack_mode: str = "on-confirm",
        prefetch: int = 1000,
        reconnect_delay: arguments.Duration = 5,
    ) -> Link:
        """Makes a queue of this cluster fetch an upstream queue's messages while it has consumers with room."""
        return self._federate(upstream, queue, LinkOptions(ack_mode, prefetch, reconnect_delay))

    def _shovel(self, source: Queue, destination: Queue, options: LinkOptions) -> Link:
        raise self.faults.unsupported("shovel")

    def _federate(self, upstream: Queue, queue: Queue, options: LinkOptions) -> Link:
        raise self.faults.unsupported("federate")

    def memory_alarm(self, node: Node | None = None) -> Fault:
        """A memory alarm on a node, by default the first. It blocks publishers on every node."""
        raise self.faults.unsupported("memory_alarm")

    def disk_alarm(self, node: Node | None = None) -> Fault:
        """A disk alarm on a node, by default the first. It blocks publishers on every node."""
        raise self.faults.unsupported("disk_alarm")

    def quota(self, *, producer_byte_rate: float | None = None, consumer_byte_rate: float | None = None) -> Fault:
        """A limit in bytes a second, for each client on each broker."""
        raise self.faults.unsupported("quota")

    def quota_below(self, rate: float, message_size: float) -> Fault:
        """A quota for the harness's load alone, which at this rate pauses it within seconds, and for seconds."""
        raise self.faults.unsupported("quota")

    def rolling_restart(self, pause: arguments.Duration = 0) -> Fault:
        """Stop and start each node in turn, now. Each is back in full, `pause` long, before the next stops."""
        self.faults.require_own_nodes("rolling_restart")
        seconds = arguments.seconds("pause", pause, zero=True)
        with Fault(self.faults, "rolling_restart", None, lambda: None, lambda: True, lambda: None) as fault:
            for node in self.nodes:
                with node.stopped():
                    pass
                time.sleep(seconds)
        return fault

    def reset(self) -> None:
        """Ends the last test's active faults, and removes what it made."""
        self.tidy = False
        with self.cleanup:
            for fault in self.faults.active():
                self.cleanup.callback(fault.end)
        log, self.faults = self.faults, ClusterFaults(self.title, self.fault_kinds, self.shape)
        self.tidy = all(fault.ended is not None for fault in log.faults if fault.began is not None)
        log.require_all_used()

    def fit_for_test(self) -> bool:
        """Whether the next test can have this cluster as it is."""
        try:
            return bool(self.shape.url) or (self.tidy and self.healthy())
        except BrokerError:
            return False

    def _with_roles(
        self, method: str, hook: Callable[..., Queue], name: str, retry: Queues, options: dict[str, Any]
    ) -> Queue:
        """A broker that can route dead letters itself takes a single `dead_letter`. Otherwise that is only a role."""
        routed = "dead_letter" in self.topology.options_of(hook) and not isinstance(
            options.get("dead_letter"), list | tuple
        )
        roles = Roles(_queues("retry", retry), () if routed else _queues("dead_letter", options.pop("dead_letter", ())))
        self._check_options(method, hook, options)
        queue = hook(arguments.text("the queue's name", name), **options)
        if queue.dead_letter_copies and isinstance(target := options.get("dead_letter"), Queue):
            roles = roles._replace(dead_letters=(target,))  # consumers may also publish there themselves
        queue.given_roles = roles
        queue.dead_letter = queue.dead_letter or next(iter(roles.dead_letters), None)
        return queue

    def _check_options(self, method: str, hook: Callable[..., Queue], options: Mapping[str, Any]) -> None:
        allowed = self.topology.options_of(hook)
        if unknown := [option for option in options if option not in allowed]:
            known = ", ".join(f"{name}=" for name in allowed) or "none"
            raise UsageError(f"{method} has no option {unknown[0]}= on {self.title}. Its options: {known}")

    @staticmethod
    @abstractmethod
    def publish_target(
        url: str, name: str, exchange: str | None = None, options: Mapping[str, Any] | None = None
    ) -> PublishTarget:
        """Where a locust user publishes to. With an exchange, `name` is the routing key.

        `options` are what a queue's environment has in QUEUELAG_OPTIONS.
        """

    @property
    @abstractmethod
    def topology(self) -> Topology: ...

    @abstractmethod
    def plan(self, blueprint: Blueprint) -> Sequence[NodeSpec]:
        """Describes the nodes to start. Any other program that they need comes before them."""

    @abstractmethod
    def join(self) -> Sequence[str]:
        """Connects to the existing broker at the shape's URL, and returns the names of its nodes."""

    @abstractmethod
    def warm_up(self) -> None:
        """Called once new nodes are healthy. Sets `version`, and proves that a new queue gets all its replicas."""
