"""A RabbitMQ cluster."""

import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

from ... import arguments as check
from ...errors import BrokerError, UsageError
from ...recording.entries import DEAD_LETTERS, FEDERATION, OVERFLOW, SHOVEL
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ...waiting import wait_for
from ..cluster import Cluster
from ..faults import Fault
from ..link import Link, LinkOptions
from ..node import NODE_FAULTS, Node
from ..queue import Queue
from ..shape import Blueprint
from ..traits import Traits
from ..urls import Url
from .clients.address import NodeAddress
from .clients.admin import USUAL_STALENESS, RabbitAdmin
from .clients.connection import Connection
from .clients.job_kind import job_kinds, jobs_of
from .clients.management import Management, complete, short_name
from .clients.publisher import UNROUTABLE
from .nodes import config, local
from .nodes.alarms import forced_alarm
from .nodes.health import RabbitHealthProbe
from .remedies import REMEDIES
from .topology.declaring import Defined, RabbitTopology
from .topology.definitions import read_definitions
from .topology.exchange import Exchange, ExchangeTarget
from .topology.links import LinkMaker, link_setup

_QUEUE = Traits("ready + unacknowledged", bad_requests=(UNROUTABLE,), remedies=REMEDIES)


class RabbitCluster(Cluster):
    title = "RabbitMQ"
    clients = ("pika",)
    kinds = {  # noqa: RUF012
        "": _QUEUE,
        **{
            name: replace(_QUEUE, backlog=kind.backlog, workers=False, remedies={**REMEDIES, **kind.remedies})
            for name, kind in job_kinds().items()
        },
        "stream": replace(
            _QUEUE,
            backlog="confirmed and not yet finished",
            lacks=(DEAD_LETTERS, OVERFLOW),
            counts_consumers=False,
            shows_backlog=False,
        ),
    }
    fault_kinds = ("memory_alarm", "disk_alarm", *NODE_FAULTS, "rolling_restart", "link_cut", "link_delayed")
    holds_publishers_by = "memory_alarm"
    peer_port = config.PEER_PORT
    port_gaps = (config.MANAGEMENT_GAP, config.PROMETHEUS_GAP, local.PEER_GAP, local.EPMD_GAP)
    has_alarms = True
    local_needs = local.needs

    admin: RabbitAdmin
    prometheus_urls: list[str]

    @staticmethod
    def publish_target(
        url: str, name: str, exchange: str | None = None, options: Mapping[str, Any] | None = None
    ) -> ExchangeTarget:
        return ExchangeTarget((Url(url),), exchange or "", name, jobs_of(name, **(options or {})))

    @property
    def topology(self) -> RabbitTopology:
        return RabbitTopology(self.admin)

    @property
    def url(self) -> str:
        return self.node_url(0)

    @property
    def management_url(self) -> str:
        return self.admin.addresses[0].management

    def node_url(self, index: int) -> str:
        return self.admin.addresses[0 if self.shape.url else index].amqp

    @property
    def inner_url(self) -> str:
        if self.shape.runtime != "docker":
            return self.url
        return Url(re.sub(r"@[^/]*", f"@{self.nodes[0].name}:{config.AMQP_PORT}", self.url))

    def exchange(self, name: str, type: str = "topic", *, routing_key: str = "", declare: bool = True) -> Exchange:
        """Make an exchange, which is removed after the test. `routing_key` is for messages without their own.

        With `declare=False` the service makes it, with its queues, and a run waits for that.
        """
        if not declare:
            self.expect_declarations()
            awaited = Exchange(
                self.admin, check.text("the exchange's name", name), routing_key, ours=not self.shape.foreign
            )
            awaited.by_service = True
            return awaited
        self.topology.require_free(check.text("the exchange's name", name), "exchange")
        self.topology.exchange(name, check.choice("type", type, ("direct", "fanout", "topic", "headers")))
        return Exchange(self.admin, name, routing_key, ours=True)

    def attach_exchange(self, name: str, *, routing_key: str = "") -> Exchange:
        """Use an exchange that exists already. It is never changed or removed."""
        if not self.topology.exists(check.text("the exchange's name", name), "exchange"):
            raise UsageError(f"there is no exchange {name!r} to attach to: exchange() makes one")
        return Exchange(self.admin, name, routing_key, ours=bool(self.stack))

    def define(self, path: str | os.PathLike[str], *, vhost: str | None = None) -> Defined:
        """Make the queues, exchanges, bindings and policies of a definitions file, for this test."""
        return self.topology.define(read_definitions(Path(path), vhost))

    def _shovel(self, source: Queue, destination: Queue, options: LinkOptions) -> Link:
        ends = _admin_of("source", source), _admin_of("destination", destination)
        if not any(end is self.admin for end in ends):
            raise UsageError("shovel() runs on the cluster that it is called on, which must have one of the two queues")
        setup = link_setup(SHOVEL, source, options)
        return LinkMaker(self.admin, ends[source.cluster is self], source, destination, setup).shovel()

    def _federate(self, upstream: Queue, queue: Queue, options: LinkOptions) -> Link:
        remote = _admin_of("upstream", upstream)
        if _admin_of("queue", queue) is not self.admin:
            raise UsageError(f"federate() is called on the downstream cluster, and {queue.name!r} is on another")
        setup = link_setup(FEDERATION, upstream, options)
        return LinkMaker(self.admin, remote, upstream, queue, setup).federation()

    def memory_alarm(self, node: Node | None = None) -> Fault:
        return forced_alarm(self.admin, "memory", node)

    def disk_alarm(self, node: Node | None = None) -> Fault:
        return forced_alarm(self.admin, "disk", node)

    def monitor(self) -> RabbitHealthProbe:
        return RabbitHealthProbe(self.admin.addresses)

    def serves(self, index: int) -> bool:
        with closing(Connection(self.admin.addresses[index].amqp, "admin")) as conn:
            conn.await_open(2)
        return True

    def healthy(self) -> bool:
        for index, address in enumerate(self.admin.addresses):
            with closing(Management(address)) as api:
                nodes = api.get("nodes", disable_stats="true")
                queues = api.get("queues", disable_stats="true")
            seen = [node["name"] for node in nodes if node.get("running")]
            if len(seen) < len(self.admin.addresses):
                raise BrokerError(f"{address.management} sees only {seen}")
            self.serves(index)
        for name in [queue["name"] for queue in queues if queue["vhost"] == self.admin.vhost]:
            if not complete(row := self.admin.ask(methodcaller("queue", name))):
                raise BrokerError(f"the queue {row['name']} is {row.get('state')}, on {row.get('online')}")
        return True

    def fit_for_test(self) -> bool:
        if self.shape.url:
            return True
        try:  # An alarm that the last test ran into by itself clears soon after its queues have gone, or never.
            wait_for("alarms to clear", lambda: not self.admin.ask(Management.alarms), timeout=5)
        except BrokerError:
            return False
        return super().fit_for_test()

    def plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        password, cookie = blueprint.secret[:32], blueprint.secret[32:]
        self.admin, self.prometheus_urls = RabbitAdmin(self, []), []
        prefix = "second" if self.shape.second else "rabbit"
        ports = {f"{prefix}{number}": port for number, port in enumerate(blueprint.ports, 1)}
        for name, port in ports.items():
            url = Url(f"amqp://{config.USER}:{password}@{LOOPBACK}:{port}/%2F")
            self.admin.addresses.append(NodeAddress(url, f"http://{LOOPBACK}:{port + config.MANAGEMENT_GAP}", name))
            self.prometheus_urls.append(f"http://{LOOPBACK}:{port + config.PROMETHEUS_GAP}/metrics")
        if self.shape.runtime == "process":
            return local.process_specs(ports, password, cookie, self.shape, Path(blueprint.resource_dir))
        return config.container_specs(ports, password, cookie, self.shape)

    def join(self) -> list[str]:
        management_url = dict(self.shape.settings)["management_url"]
        self.admin, self.prometheus_urls = RabbitAdmin(self, NodeAddress.given(self.shape.url, management_url)), []
        with closing(Connection(self.url, "admin")) as conn:
            conn.await_open(10)
            name = conn.server_properties.get("cluster_name")
        try:
            overview, address = self.admin.ask(lambda api: (api.get("overview"), api.address))
        except BrokerError as error:
            raise BrokerError(
                f"{error}\nUnacknowledged messages show only in the management API. Name it with "
                "--queuelag-rabbitmq-management-url or --management-url, "
                "and give the user the tag `monitoring` or `management`."
            ) from None
        self.admin.addresses = [address]
        if name != config.DEFAULTS["cluster_name"]:
            self.admin.staleness = USUAL_STALENESS
        if overview.get("cluster_name") != name:
            raise BrokerError(
                f"it is the cluster {name!r}, but {self.management_url} manages {overview.get('cluster_name')!r}. "
                "Name the right API with --queuelag-rabbitmq-management-url or --management-url."
            )
        self.version = overview["rabbitmq_version"]
        with suppress(BrokerError):  # only a user with the tag `monitoring` may list the nodes
            return [short_name(node["name"]) for node in self.admin.ask(lambda api: api.get("nodes", columns="name"))]
        return []

    def warm_up(self) -> None:
        self.version = self.admin.ask(lambda api: api.get("overview"))["rabbitmq_version"]
        self.topology.create("queuelag-readiness")


def _admin_of(argument: str, queue: object) -> RabbitAdmin:
    if not isinstance(queue, Queue) or not isinstance(queue.cluster, RabbitCluster):
        raise check.refuse(argument, queue, "a RabbitMQ queue, from queue() or attach()")
    return queue.cluster.admin
