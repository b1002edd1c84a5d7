"""A Kafka cluster in KRaft mode."""

import math
import re
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from ...errors import BrokerError
from ...recording.entries import DEAD_LETTERS
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ..cluster import Cluster
from ..faults import Fault
from ..node import NODE_FAULTS
from ..shape import Blueprint
from ..traits import Traits
from ..urls import Url
from .clients.admin import KafkaAdmin
from .clients.client import KafkaClient, in_sync
from .clients.servers import Servers
from .nodes import config as node_config
from .nodes import local
from .nodes.health import KafkaHealthProbe
from .nodes.quotas import quota
from .remedies import REMEDIES
from .topology.declaring import KafkaTopology
from .topology.queue import KafkaEndpoint, checked_compression

BAD_REQUESTS = ("MESSAGE_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE", "INVALID_RECORD", "TOPIC_AUTHORIZATION_FAILED")


class KafkaCluster(Cluster):
    title = "Kafka"
    clients = ("kafka-python",)
    kinds = {  # noqa: RUF012
        "": Traits(
            "end offset less committed offset",
            (DEAD_LETTERS,),
            keeps_position=True,
            commits_offsets=True,
            bad_requests=BAD_REQUESTS,
            remedies=REMEDIES,
        )
    }
    fault_kinds = ("quota", *NODE_FAULTS, "rolling_restart")
    holds_publishers_by = "quota"
    peer_port = node_config.PEER_PORT
    port_gaps = (local.PEER_GAP, local.CONTROLLER_GAP)
    local_needs = local.needs

    admin: KafkaAdmin

    @staticmethod
    def publish_target(
        url: str, name: str, exchange: str | None = None, options: Mapping[str, Any] | None = None
    ) -> KafkaEndpoint:
        return KafkaEndpoint(Servers.given(url), name, "", checked_compression((options or {}).get("compression")))

    @property
    def topology(self) -> KafkaTopology:
        return KafkaTopology(self.admin)

    @property
    def url(self) -> str:
        return Url(self.shape.url or f"kafka://{self.bootstrap_servers}")

    @property
    def inner_url(self) -> str:
        if self.shape.runtime != "docker":
            return self.url
        return "kafka://" + ",".join(f"{node.name}:{self.peer_port}" for node in self.nodes)

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(self.admin.servers.addresses)

    def node_url(self, index: int) -> str:
        return self.url if self.shape.url else f"kafka://{self.admin.servers.addresses[index]}"

    def quota(self, *, producer_byte_rate: float | None = None, consumer_byte_rate: float | None = None) -> Fault:
        return quota(self.admin, {"producer_byte_rate": producer_byte_rate, "consumer_byte_rate": consumer_byte_rate})

    def quota_below(self, rate: float, message_size: float) -> Fault:
        """Each broker allows a quarter of its part of the load, and at least one message in 14 s."""
        limit = math.ceil(message_size * max(rate / len(self.nodes) / 4, 1 / 14))
        return quota(self.admin, {"producer_byte_rate": limit}, load_only=True)

    def monitor(self) -> KafkaHealthProbe:
        return KafkaHealthProbe(self.admin.servers, {id: self.admin.node_with_id(id).name for id in self.admin.ids})

    def serves(self, index: int) -> bool:
        return any(broker.node_id == index + 1 for broker in self._view_from(index).brokers)

    def healthy(self) -> bool:
        for index, address in enumerate(self.admin.servers.addresses):
            view = self._view_from(index)
            if len(view.brokers) < len(self.nodes):
                raise BrokerError(f"{address} sees only brokers {[broker.node_id for broker in view.brokers]}")
            for topic in view.topics:
                if not in_sync(topic.partitions):
                    raise BrokerError(f"{topic.name} has replicas that are out of sync")
        return True

    def _view_from(self, index: int) -> Any:
        with closing(KafkaClient(Servers((self.admin.servers.addresses[index],)), "queuelag-admin", 2.0)) as client:
            return client.metadata(None)

    def plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        servers = Servers(tuple(f"{LOOPBACK}:{port}" for port in blueprint.ports))
        self.admin = KafkaAdmin(self, servers, list(range(1, self.shape.nodes + 1)))
        specs = local.process_specs if self.shape.runtime == "process" else node_config.container_specs
        ports = {f"kafka{id}": port for id, port in enumerate(blueprint.ports, 1)}
        return specs(ports, blueprint.secret[:21] + "A", self.shape)  # an id is 16 bytes in base 64

    def join(self) -> list[str]:
        self.admin = KafkaAdmin(self, Servers.given(self.shape.url), ids=[])
        with closing(self.admin.client(timeout=5)) as client:
            for attempts_left in reversed(range(len(self.admin.servers.addresses))):
                try:
                    self.admin.ids = sorted(broker.node_id for broker in client.metadata([]).brokers)
                    break
                except BrokerError as error:
                    if not attempts_left:  # a broker that rejects a client may just hang up
                        raise BrokerError(f"{error}. Check the address, the scheme and the credentials.") from None
        return [f"broker-{id}" for id in self.admin.ids]

    def warm_up(self) -> None:
        found = re.search(r"Kafka version: (\S+)", self.nodes[0].logs(10_000))
        self.version = found[1] if found else ""
        self.topology.create("queuelag-readiness")
