"""A RabbitMQ cluster."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

from ... import arguments as check
from ...errors import BrokerError, UsageError
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ...waiting import wait_for
from ..cluster import Cluster
from ..faults import Fault
from ..node import NODE_FAULTS, Node
from ..queue import Queue
from ..shape import Blueprint
from ..traits import Traits
from ..urls import Url
from . import config, local, options
from .address import NodeAddress
from .alarms import forced_alarm
from .definitions import read_definitions
from .exchange import Exchange, ExchangeTarget
from .health import RabbitHealthProbe
from .link import Link
from .management import Management, NotFound, short_name
from .queue import RabbitQueue
from .topology import Defined, Topology, complete

T = TypeVar("T")

NOT_FOUND, RESOURCE_LOCKED, PRECONDITION_FAILED = 404, 405, 406


class RabbitCluster(Cluster):
    broker = "rabbitmq"
    title = "RabbitMQ"
    clients = ("pika",)
    kinds = {"": Traits("ready + unacknowledged")}  # noqa: RUF012
    fault_kinds = ("memory_alarm", "disk_alarm", *NODE_FAULTS, "rolling_restart")
    peer_port = config.PEER_PORT
    port_gaps = (config.MANAGEMENT_GAP, config.PROMETHEUS_GAP, local.PEER_GAP, local.EPMD_GAP)
    has_alarms = True
    local_needs = staticmethod(local.needs)

    addresses: list[NodeAddress]
    prometheus_urls: list[str]
    staleness = config.STALENESS

    @staticmethod
    def publish_target(url: str, name: str, exchange: str | None = None, options: object = None) -> ExchangeTarget:
        return ExchangeTarget((Url(url),), exchange or "", name)

    @property
    def url(self) -> str:
        return self.node_url(0)

    @property
    def management_url(self) -> str:
        return self.addresses[0].management

    def node_url(self, index: int) -> str:
        return self.addresses[0 if self.shape.url else index].amqp

    @property
    def inner_url(self) -> str:
        if self.shape.runtime != "docker":
            return self.url
        return Url(re.sub(r"@[^/]*", f"@{self.nodes[0].name}:{config.AMQP_PORT}", self.url))

    def exchange(self, name: str, type: str = "topic", *, routing_key: str = "") -> Exchange:
        """Make an exchange, which is removed after the test. `routing_key` is for messages without their own."""
        topology = Topology(self, self._test)
        topology.require_free(check.text("the exchange's name", name), "exchange")
        topology.exchange(name, check.choice("type", type, ("direct", "fanout", "topic", "headers")))
        return Exchange(self, name, routing_key, ours=True)

    def attach_exchange(self, name: str, *, routing_key: str = "") -> Exchange:
        """Use an exchange that exists already. It is never changed or removed."""
        if not Topology(self, self._test).exists("exchange", check.text("the exchange's name", name)):
            raise UsageError(f"there is no exchange {name!r} to attach to: exchange() makes one")
        return Exchange(self, name, routing_key, ours=False)

    def define(self, path: str | os.PathLike[str], *, vhost: str | None = None) -> Defined:
        """Make the queues, exchanges, bindings and policies of a definitions file, for this test."""
        return Topology(self, self._test).define(read_definitions(Path(path), vhost))

    @property
    def vhost(self) -> str:
        return self.addresses[0].vhost

    @property
    def series(self) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d+", self.version)[:2])

    def memory_alarm(self, node: Node | None = None) -> Fault:
        return forced_alarm(self, "memory", node)

    def disk_alarm(self, node: Node | None = None) -> Fault:
        return forced_alarm(self, "disk", node)

    def monitor(self) -> RabbitHealthProbe:
        return RabbitHealthProbe(self.addresses)

    def serves(self, index: int) -> bool:
        with closing(Link(self.addresses[index].amqp, "admin")) as link:
            link.call("basic_qos", 2, prefetch_count=1)
        return True

    def healthy(self) -> bool:
        for index, address in enumerate(self.addresses):
            with closing(Management(address)) as api:
                nodes = api.get("nodes", disable_stats="true")
                queues = api.get("queues", disable_stats="true")
            seen = [node["name"] for node in nodes if node.get("running")]
            if len(seen) < len(self.addresses):
                raise BrokerError(f"{address.management} sees only {seen}")
            self.serves(index)
        for row in (self.ask(methodcaller("queue", queue["name"])) for queue in queues if queue["vhost"] == self.vhost):
            if not complete(row):
                raise BrokerError(f"the queue {row['name']} is {row.get('state')}, on {row.get('online')}")
        return True

    def fit_for_test(self) -> bool:
        if self.shape.url:
            return True
        try:  # An alarm that the last test ran into by itself clears soon after its queues have gone, or never.
            wait_for("alarms to clear", lambda: not self.ask(Management.alarms), timeout=5)
        except BrokerError:
            return False
        return super().fit_for_test()

    def ask(self, question: Callable[[Management], T]) -> T:
        """Put a question to the management API of the first node that answers."""
        for address in self.addresses:
            with closing(Management(address, timeout=2)) as api:
                try:
                    return question(api)
                except NotFound:
                    raise
                except BrokerError as error:
                    failure = error
        raise failure

    def call(self, method: str, **arguments: Any) -> Any:
        """Call an AMQP method on the first node that answers."""
        for address in self.addresses:
            with closing(Link(address.amqp, "admin")) as link:
                try:
                    link.call("basic_qos", 3, prefetch_count=1)
                except BrokerError as error:
                    failure = error
                    continue
                try:
                    return link.call(method, 30, **arguments)
                except BrokerError as error:
                    if link.reply_code == NOT_FOUND:
                        raise NotFound(str(error)) from None
                    if link.reply_code in (RESOURCE_LOCKED, PRECONDITION_FAILED):
                        raise UsageError(f"RabbitMQ refuses this: {error}") from None
                    raise
        raise failure

    def _plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        password, cookie = blueprint.secret[:32], blueprint.secret[32:]
        self.addresses, self.prometheus_urls = [], []
        ports = {f"rabbit{number}": port for number, port in enumerate(blueprint.ports, 1)}
        for name, port in ports.items():
            url = Url(f"amqp://{config.USER}:{password}@{LOOPBACK}:{port}/%2F")
            self.addresses.append(NodeAddress(url, f"http://{LOOPBACK}:{port + config.MANAGEMENT_GAP}", name))
            self.prometheus_urls.append(f"http://{LOOPBACK}:{port + config.PROMETHEUS_GAP}/metrics")
        if self.shape.runtime == "process":
            return local.process_specs(ports, password, cookie, self.shape, Path(blueprint.resource_dir))
        return config.container_specs(ports, password, cookie, self.shape)

    def _join(self) -> list[str]:
        management_url = dict(self.shape.settings)["management_url"]
        self.addresses, self.prometheus_urls = NodeAddress.given(self.shape.url, management_url), []
        with closing(Link(self.url, "admin")) as link:
            link.call("basic_qos", 10, prefetch_count=1)
            name = link.connection.server_properties.get("cluster_name")
        try:
            overview, address = self.ask(lambda api: (api.get("overview"), api.address))
        except BrokerError as error:
            raise BrokerError(
                f"{error}\nUnacknowledged messages show only in the management API. Name it with "
                "--queuelag-rabbitmq-management-url or --management-url, "
                "and give the user the tag `monitoring` or `management`."
            ) from None
        self.addresses = [address]
        if name != config.DEFAULTS["cluster_name"]:
            self.staleness = config.USUAL_STALENESS
        if overview.get("cluster_name") != name:
            raise BrokerError(
                f"it is the cluster {name!r}, but {self.management_url} manages {overview.get('cluster_name')!r}. "
                "Name the right API with --queuelag-rabbitmq-management-url or --management-url."
            )
        self.version = overview["rabbitmq_version"]
        with suppress(BrokerError):  # only a user with the tag `monitoring` may list the nodes
            return [short_name(node["name"]) for node in self.ask(lambda api: api.get("nodes", columns="name"))]
        return []

    def _warm_up(self) -> None:
        self.version = self.ask(lambda api: api.get("overview"))["rabbitmq_version"]
        self._create("queuelag-readiness")
        self.reset()

    def _create(
        self,
        name: str,
        *,
        type: str = "quorum",
        max_length: int | None = None,
        max_length_bytes: int | None = None,
        overflow: str | None = None,
        ttl: check.Duration | None = None,
        delivery_limit: int | None = None,
        dead_letter: bool | str | Queue = False,
        max_priority: int | None = None,
        policy: bool | Mapping[str, Any] = False,
        arguments: Mapping[str, Any] | None = None,
    ) -> RabbitQueue:
        check.choice("type", type, ("quorum", "classic"))
        rules = options.rules(type, max_length, max_length_bytes, overflow, ttl, delivery_limit)
        fixed = options.fixed_arguments(
            type, max_priority, arguments, None if self.shape.url else len(self.nodes), self.series
        )
        if not isinstance(dead_letter, bool | str | RabbitQueue):
            raise check.refuse("dead_letter", dead_letter, "True, a name for a new queue, or a RabbitMQ queue")
        topology = Topology(self, self._test)
        topology.require_free(name)
        queue = RabbitQueue(self, name, ours=True)
        if dead_letter:
            rules["dead-letter-exchange"] = topology.dead_letters(queue, dead_letter)
        if policy is True:
            policy, rules = rules, {}
        if policy:
            topology.policy(name, policy)
        topology.declare(queue, {**{f"x-{key}": value for key, value in rules.items()}, **fixed}, bool(policy))
        return queue

    def _attach(self, name: str) -> RabbitQueue:
        if not self._exists(name):
            raise UsageError(f"there is no queue {name!r} to attach to: queue() or --simulate makes one")
        return RabbitQueue(self, name, ours=False)

    def _exists(self, name: str) -> bool:
        return Topology(self, self._test).exists("queue", name)

    def _borrow(self, name: str) -> RabbitQueue:
        if attached := self.call("queue_declare", queue=name, passive=True).consumer_count:
            raise UsageError(
                f"{name!r} has {attached} consumer(s), and simulated ones would take their messages: "
                "leave --simulate out, or name another queue"
            )
        queue = RabbitQueue(self, name, ours=False)
        queue.borrowed = True
        return queue
