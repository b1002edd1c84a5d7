"""Reads which member of a consumer group holds which partitions of a topic, under either group protocol."""

import struct
from typing import Any

from ..clients import Group, Member
from . import groups
from .client import KafkaClient
from .library import ConsumerProtocolAssignment, ConsumerProtocolSubscription


class KafkaGroupReader:
    def __init__(self, client: KafkaClient, topic: str, group: str, partitions: int) -> None:
        self._client = client
        self._topic = topic
        self._group = group
        self._partitions = partitions

    def read(self) -> Group:
        coordinator = self._client.coordinator(self._group)
        found = groups.describe(self._client, coordinator, self._group)
        member_of = self._classic if hasattr(found, "protocol_type") else self._consumer
        return Group(tuple(map(member_of, found.members)), stable=found.group_state in groups.SETTLED)

    def close(self) -> None:
        self._client.close()

    def _classic(self, member: Any) -> Member:
        subscription, assignment = member.member_metadata, member.member_assignment
        try:
            topics = ConsumerProtocolSubscription.decode(subscription).topics if subscription else ()
            shares = ConsumerProtocolAssignment.decode(assignment).assigned_partitions if assignment else ()
            held = frozenset(number for share in shares if share.topic == self._topic for number in share.partitions)
        except (struct.error, ValueError):  # a client with a format of its own may hold any partition
            topics, held = (self._topic,), frozenset(range(self._partitions))
        client, static = f"{member.client_id} at {member.client_host.lstrip('/')}", bool(member.group_instance_id)
        return Member(member.member_id, client, bool(held) or self._topic in topics, held, static)

    def _consumer(self, member: Any) -> Member:
        shares = member.current.topics
        held = frozenset(number for share in shares if share.topic == self._topic for number in share.partitions)
        subscribed = bool(held or member.topic_pattern) or self._topic in member.topics
        client = f"{member.client_id} at {member.host.lstrip('/')}"
        return Member(member.member_id, client, subscribed, held, bool(member.instance_id))
