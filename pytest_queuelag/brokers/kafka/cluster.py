"""A Kafka cluster in KRaft mode."""

import re
import secrets
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

from . import library  # noqa: F401  # isort: skip

import kafka.errors
from kafka.protocol.admin import AlterConfigsRequest, CreateTopicsRequest, DeleteGroupsRequest, DeleteTopicsRequest

from ... import arguments as check
from ...errors import BrokerError, UsageError
from ...recording.entries import DEAD_LETTERS
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ...waiting import wait_for
from ..cluster import Cluster
from ..faults import Fault
from ..node import NODE_FAULTS, Node
from ..shape import Blueprint, config_texts
from ..traits import Traits
from ..urls import Url
from . import config as node_config
from . import groups, local
from .client import KafkaClient, error_name, expect_ok, metadata_request, partitions_of
from .health import KafkaHealthProbe
from .queue import KafkaEndpoint, KafkaQueue
from .quotas import quota
from .servers import Servers

MAX_PARTITIONS = 1000
TOPIC = 2  # the kind of resource
UNKNOWN_TOPIC = kafka.errors.UnknownTopicOrPartitionError.errno


class KafkaCluster(Cluster):
    broker = "kafka"
    title = "Kafka"
    clients = ("kafka-python",)
    kinds = {"": Traits("end offset less committed offset", lacks=(DEAD_LETTERS,))}  # noqa: RUF012
    fault_kinds = ("quota", *NODE_FAULTS, "rolling_restart")
    peer_port = node_config.PEER_PORT
    port_gaps = (local.PEER_GAP, local.CONTROLLER_GAP)
    local_needs = staticmethod(local.needs)

    servers: Servers

    @staticmethod
    def publish_target(url: str, name: str, exchange: str | None = None, options: object = None) -> KafkaEndpoint:
        return KafkaEndpoint(Servers.given(url), name, "")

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
        return ",".join(self.servers.addresses)

    def node_url(self, index: int) -> str:
        return self.url if self.shape.url else f"kafka://{self.servers.addresses[index]}"

    def node_with_id(self, broker_id: int) -> Node:
        return self.nodes[self._ids.index(broker_id)]

    def new_group(self, topic: str, group: str | None) -> str:
        """A group for this test. The default name is its own, so that no member left from another holds it up."""
        name = f"{topic}-{secrets.token_hex(3)}" if group is None else check.text("group", group)
        if group is not None and self.shape.url:
            with closing(self.client()) as client:
                coordinator = wait_for(
                    "its coordinator", lambda: [client.coordinator(name, client.next_node())], timeout=30
                )[0]
                if groups.members(client, coordinator, name) != 0 or groups.has_commits(client, coordinator, name):
                    raise UsageError(f"the group {name!r} exists already: use attach(), or another name")
        self._test.callback(self._remove_group, name)
        return name

    def client(self, timeout: float = 2.0) -> KafkaClient:
        return KafkaClient(self.servers, "queuelag-admin", timeout)

    def administer(self, request: Any) -> Any:
        """Send a request that any broker passes on to the controller."""
        with closing(self.client()) as quick:

            def answering() -> list[Any]:
                node = quick.next_node()
                return [node] if quick.ask(node, metadata_request([])) else []

            (node,) = wait_for("a broker to answer", answering, timeout=15)
        with closing(self.client(timeout=30)) as client:
            return client.ask(node, request)

    def quota(self, *, producer_byte_rate: float | None = None, consumer_byte_rate: float | None = None) -> Fault:
        self.require_faults_allowed("quota")
        return quota(self, {"producer_byte_rate": producer_byte_rate, "consumer_byte_rate": consumer_byte_rate})

    def monitor(self) -> KafkaHealthProbe:
        return KafkaHealthProbe(self.servers, {id: self.node_with_id(id).name for id in self._ids})

    def serves(self, index: int) -> bool:
        return any(broker.node_id == index + 1 for broker in self._view_from(index).brokers)

    def healthy(self) -> bool:
        for index, address in enumerate(self.servers.addresses):
            view = self._view_from(index)
            if len(view.brokers) < len(self.nodes):
                raise BrokerError(f"{address} sees only brokers {[broker.node_id for broker in view.brokers]}")
            for topic in view.topics:
                if any(len(p.isr_nodes) < len(p.replica_nodes) for p in topic.partitions):
                    raise BrokerError(f"{topic.name} has replicas that are out of sync")
        return True

    def _view_from(self, index: int) -> Any:
        with closing(KafkaClient(Servers((self.servers.addresses[index],)), "queuelag-admin", 2.0)) as client:
            return client.metadata(None)

    def _plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        self._ids = list(range(1, self.shape.nodes + 1))
        self.servers = Servers(tuple(f"{LOOPBACK}:{port}" for port in blueprint.ports))
        specs = local.process_specs if self.shape.runtime == "process" else node_config.container_specs
        ports = {f"kafka{id}": port for id, port in enumerate(blueprint.ports, 1)}
        return specs(ports, blueprint.secret[:21] + "A", self.shape)  # an id is 16 bytes in base 64

    def _join(self) -> list[str]:
        self.servers = Servers.given(self.shape.url)
        with closing(self.client(timeout=5)) as client:
            for attempts_left in reversed(range(len(self.servers.addresses))):
                try:
                    self._ids = sorted(broker.node_id for broker in client.metadata([]).brokers)
                    break
                except BrokerError as error:
                    if not attempts_left:  # a broker that rejects a client may just hang up
                        raise BrokerError(f"{error}. Check the address, the scheme and the credentials.") from None
        return [f"broker-{id}" for id in self._ids]

    def _warm_up(self) -> None:
        found = re.search(r"Kafka version: (\S+)", self.nodes[0].logs(10_000))
        self.version = found[1] if found else ""
        self._create("queuelag-readiness")
        self.reset()

    def _create(
        self,
        name: str,
        *,
        partitions: int = 4,
        group: str | None = None,
        config: Mapping[str, object] | None = None,
    ) -> KafkaQueue:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            raise check.refuse("the topic's name", name, "at most 249 letters, digits, '.', '_' and '-'")
        partitions = check.whole("partitions", partitions, low=1, high=MAX_PARTITIONS)
        settings = config_texts("config", config)
        group = self.new_group(name, group)
        topic = CreateTopicsRequest.CreatableTopic
        wanted = topic(
            name=name,
            num_partitions=partitions,
            replication_factor=-1,
            configs=[topic.CreatableTopicConfig(name=key, value=value) for key, value in settings.items()],
        )
        taken = UsageError(f"the topic {name!r} exists already: use attach(), or another name")
        if self._exists(name):
            raise taken
        removal = self._test.enter_context(ExitStack())
        removal.callback(self._remove, name)
        (made,) = self.administer(CreateTopicsRequest(topics=[wanted], timeout_ms=25_000)).topics
        if made.error_code not in (0, kafka.errors.RequestTimedOutError.errno):
            removal.pop_all()  # the broker refused, so whatever has this name is not ours
        if made.error_code == kafka.errors.TopicAlreadyExistsError.errno:
            raise taken
        if made.error_code == kafka.errors.InvalidConfigurationError.errno:
            raise UsageError(f"Kafka refuses config={settings}: {made.error_message}")
        expect_ok(made.error_code, f"making {name} ({made.error_message})")
        queue = KafkaQueue(self, name, group, partitions, ours=True)
        wait_for(f"{name} to have all its replicas", lambda: self._replicated(name), timeout=60)
        with closing(queue.endpoint.probe()) as probe:
            wait_for(f"{name} to be readable", lambda: probe.read().total is not None, timeout=60)
        return queue

    def _attach(self, name: str, *, group: str | None = None) -> KafkaQueue:
        if group is None:
            raise UsageError(
                "on Kafka, attach() needs group= and a command --group: the consumer group whose lag counts"
            )
        metadata = self._metadata(name)
        if code := metadata.topics[0].error_code:
            raise UsageError(
                f"there is no topic {name!r} to attach to ({error_name(code)}): queue() or --simulate makes one"
            )
        return KafkaQueue(self, name, check.text("group", group), len(partitions_of(metadata)), ours=False)

    def _exists(self, name: str) -> bool:
        return bool(self._metadata(name).topics[0].error_code == 0)

    def _borrow(self, name: str, *, group: str | None = None) -> KafkaQueue:
        """Always with a new group, so that no commit of the user's moves."""
        return self._attach(name, group=name).tap(group)

    def _metadata(self, topic: str) -> Any:
        with closing(self.client()) as client:
            return wait_for("a broker to answer", lambda: client.metadata([topic]), timeout=15)

    def _replicated(self, name: str) -> bool:
        return all(
            len(partition.isr_nodes) == len(partition.replica_nodes)
            for view in self._views(name)
            for partition in partitions_of(view)
        )

    def _remove(self, name: str) -> None:
        """Its committed offsets go with it, but not its settings.

        A broker that restarts replays those, and gives them to a later topic of the same name (seen on 4.1).
        """
        settings = AlterConfigsRequest.AlterConfigsResource(resource_type=TOPIC, resource_name=name, configs=[])
        self.administer(AlterConfigsRequest(resources=[settings], validate_only=False))
        request = DeleteTopicsRequest(topic_names=[name], timeout_ms=25_000, max_version=5)
        (gone,) = self.administer(request).responses
        if gone.error_code != UNKNOWN_TOPIC:
            expect_ok(gone.error_code, f"removing {name}")
        wait_for(
            f"{name} to be gone",
            lambda: all(view.topics[0].error_code == UNKNOWN_TOPIC for view in self._views(name)),
            timeout=30,
        )

    def _remove_group(self, group: str) -> None:
        """A group that still has members stays, until the broker expires it."""
        with closing(self.client()) as client, suppress(BrokerError):
            client.ask(client.coordinator(group, client.next_node()), DeleteGroupsRequest(groups_names=[group]))

    def _views(self, name: str) -> list[Any]:
        """What each live broker knows of a topic."""
        with closing(self.client()) as client:
            return [client.metadata([name], broker.node_id) for broker in client.metadata([]).brokers]
