"""Makes, finds and removes Kafka topics."""

import re
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from .... import arguments as check
from ....errors import UsageError
from ....waiting import wait_for
from ...shape import config_texts
from ...topology import DECLARED_LATER, Topology, name_taken, nothing_to_attach
from ..clients.admin import KafkaAdmin
from ..clients.client import error_name, expect_ok, in_sync, partitions_of
from ..clients.compaction import TOPIC
from ..clients.library import AlterConfigsRequest, CreateTopicsRequest, DeleteTopicsRequest, ListGroupsRequest, errors
from .queue import KafkaQueue, checked_compression

MAX_PARTITIONS = 1000
UNKNOWN_TOPIC = errors.UnknownTopicOrPartitionError.errno


class KafkaTopology(Topology):
    def __init__(self, admin: KafkaAdmin) -> None:
        self._admin = admin

    def create(
        self,
        name: str,
        *,
        partitions: int = 4,
        group: str | None = None,
        config: Mapping[str, object] | None = None,
        compression: str | None = None,
    ) -> KafkaQueue:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            raise check.refuse("the topic's name", name, "at most 249 letters, digits, '.', '_' and '-'")
        partitions = check.whole("partitions", partitions, low=1, high=MAX_PARTITIONS)
        settings = config_texts("config", config)
        compression = checked_compression(compression)
        group = self._admin.new_group(name, group)
        topic = CreateTopicsRequest.CreatableTopic
        configs = [topic.CreatableTopicConfig(name=key, value=value) for key, value in settings.items()]
        wanted = topic(name=name, num_partitions=partitions, replication_factor=-1, configs=configs)
        if self.exists(name):
            raise name_taken(name, "topic")
        removal = self._admin.cluster.cleanup.enter_context(ExitStack())
        removal.callback(self._remove, name)
        (made,) = self._admin.administer(CreateTopicsRequest(topics=[wanted], timeout_ms=25_000)).topics
        if made.error_code not in (0, errors.RequestTimedOutError.errno):
            removal.pop_all()  # the broker refused, so whatever has this name is not ours
        if made.error_code == errors.TopicAlreadyExistsError.errno:
            raise name_taken(name, "topic")
        if made.error_code == errors.InvalidConfigurationError.errno:
            raise UsageError(f"Kafka refuses config={settings}: {made.error_message}")
        expect_ok(made.error_code, f"making {name} ({made.error_message})")
        queue = KafkaQueue(self._admin, name, group, partitions, compression, ours=True)
        wait_for(f"{name} to have all its replicas", lambda: self._replicated(name), timeout=60)
        with closing(queue.endpoint.probe()) as probe:
            wait_for(f"{name} to be readable", lambda: probe.read().total is not None, timeout=60)
        return queue

    def attach(self, name: str, *, group: str | None = None, compression: str | None = None) -> KafkaQueue:
        if group is None:
            raise UsageError("on Kafka, attach() needs group= (or --group): the consumer group whose lag counts")
        metadata = self._metadata(name)
        if code := metadata.topics[0].error_code:
            raise nothing_to_attach(name, "topic", f" ({error_name(code)}){DECLARED_LATER}")
        group, partitions = check.text("group", group), len(partitions_of(metadata))
        return KafkaQueue(self._admin, name, group, partitions, checked_compression(compression), ours=False)

    def expect(self, name: str, *, group: str | None = None, compression: str | None = None) -> KafkaQueue:
        existing = self._admin.cluster.shape.foreign
        own_group = check.text("group", group) if existing and group else self._admin.new_group(name, group)
        queue = KafkaQueue(self._admin, name, own_group, 0, checked_compression(compression), ours=not existing)
        queue.by_service = True
        return queue

    def inventory(self) -> frozenset[tuple[str, str]]:
        def listed() -> list[frozenset[tuple[str, str]]]:
            with closing(self._admin.client()) as client:
                metadata = client.metadata(None)
                answers = client.ask_all({b.node_id: ListGroupsRequest(max_version=3) for b in metadata.brokers})
            topics = [("topic", topic.name) for topic in metadata.topics if not topic.is_internal]
            return [frozenset([*topics, *(("group", group.group_id) for a in answers for group in a.groups)])]

        return wait_for("the brokers to list their topics and groups", listed, timeout=30)[0]

    def remove(self, kind: str, name: str) -> None:
        (self._remove if kind == "topic" else self._admin.remove_group)(name)

    def exists(self, name: str) -> bool:
        return bool(self._metadata(name).topics[0].error_code == 0)

    def borrow(self, name: str, *, group: str | None = None, compression: str | None = None) -> KafkaQueue:
        """The topic with a new group, so that no commit of the user's moves."""
        return self.attach(name, group=name, compression=compression).tap(group)

    def _metadata(self, topic: str) -> Any:
        with closing(self._admin.client()) as client:
            return wait_for("a broker to answer", lambda: client.metadata([topic]), timeout=15)

    def _replicated(self, name: str) -> bool:
        return all(in_sync(partitions_of(view)) for view in self._views(name))

    def _remove(self, name: str) -> None:
        """Deletes a topic, and first its settings.

        Otherwise a broker that restarts replays them, and gives them to a later topic of the same name (seen on 4.1).
        """
        settings = AlterConfigsRequest.AlterConfigsResource(resource_type=TOPIC, resource_name=name, configs=[])
        self._admin.administer(AlterConfigsRequest(resources=[settings], validate_only=False))
        request = DeleteTopicsRequest(topic_names=[name], timeout_ms=25_000, max_version=5)
        (gone,) = self._admin.administer(request).responses
        if gone.error_code != UNKNOWN_TOPIC:
            expect_ok(gone.error_code, f"removing {name}")
        wait_for(
            f"{name} to be gone",
            lambda: all(view.topics[0].error_code == UNKNOWN_TOPIC for view in self._views(name)),
            timeout=30,
        )

    def _views(self, name: str) -> list[Any]:
        """What each live broker knows of a topic."""
        with closing(self._admin.client()) as client:
            return [client.metadata([name], broker.node_id) for broker in client.metadata([]).brokers]
