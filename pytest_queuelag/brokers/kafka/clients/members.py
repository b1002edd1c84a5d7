"""Reads which member of a consumer group holds which partitions of a topic, under any group protocol."""

import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ...clients import Group, Member
from . import groups
from .client import KafkaClient
from .library import ConsumerProtocolAssignment, ConsumerProtocolSubscription


class KafkaGroupReader:
    def __init__(self, client: KafkaClient, topic: str, group: str, partitions: int, *, existing_broker: bool) -> None:
        self._existing_broker = existing_broker
        self._client = client
        self._topic = topic
        self._group = group
        self._partitions = partitions

    def read(self) -> Group:
        found = groups.describe(self._client, self._client.coordinator(self._group), self._group)
        return group_of(found, self._topic, self._partitions)

    def queues(self) -> list[str]:
        """Goes by the members' assignments. Consumers that assign partitions themselves show only by their commits.

        On an existing broker those are left out, since a group keeps its commits on topics that it no longer reads.
        """
        coordinator = self._client.coordinator(self._group)
        found = groups.describe(self._client, coordinator, self._group)
        if found.members or self._existing_broker:
            return sorted(topics_of(found))
        return groups.committed_topics(self._client, coordinator, self._group)

    def close(self) -> None:
        self._client.close()


def group_of(found: Any, topic: str, partitions: int) -> Group:
    """The group that the broker has described, as far as it concerns a topic with this many partitions."""
    stable = found.group_state in groups.SETTLED
    if hasattr(found, "protocol_type"):
        return Group(tuple(_classic(member, topic, partitions) for member in found.members), stable)
    if hasattr(found, "topology"):
        return Group(tuple(_streams(member, topic, _sources(found)) for member in found.members), stable, found.epoch)
    return Group(tuple(_consumer(member, topic) for member in found.members), stable, found.epoch)


def topics_of(found: Any) -> set[str]:
    """The topics of which the members of a described group hold partitions."""
    if hasattr(found, "topology"):
        return {topic for topics in _sources(found).values() for topic in topics} if found.members else set()
    if not hasattr(found, "protocol_type"):
        return {share.topic for member in found.members for share in member.current.topics}
    topics = set()
    for member in (member for member in found.members if member.member_assignment):
        with suppress(struct.error, ValueError):  # it is in a client's own format
            shares = ConsumerProtocolAssignment.decode(member.member_assignment).assigned_partitions
            topics |= {share.topic for share in shares}
    return topics


def subscribes(subscription: bytes, topic: str) -> bool:
    """Whether a subscription of the classic protocol names the topic. One in a client's own format may."""
    try:
        return bool(subscription) and topic in ConsumerProtocolSubscription.decode(subscription).topics
    except (struct.error, ValueError):
        return True


def subscribed(subscription: bytes) -> list[str]:
    """The topics in a subscription of the classic protocol. None of them if it is in a client's own format."""
    try:
        return list(ConsumerProtocolSubscription.decode(subscription).topics) if subscription else []
    except (struct.error, ValueError):
        return []


def assigned(assignment: bytes, topic: str) -> frozenset[int] | None:
    """The topic's partitions in an assignment of the classic protocol. None if it is in a client's own format."""
    try:
        shares = ConsumerProtocolAssignment.decode(assignment).assigned_partitions if assignment else ()
    except (struct.error, ValueError):
        return None
    return frozenset(number for share in shares if share.topic == topic for number in share.partitions)


def _classic(member: Any, topic: str, partitions: int) -> Member:
    if (held := assigned(member.member_assignment, topic)) is None:
        held = frozenset(range(partitions))
    client, static = f"{member.client_id} at {member.client_host.lstrip('/')}", bool(member.group_instance_id)
    return Member(member.member_id, client, bool(held) or subscribes(member.member_metadata, topic), held, static)


def _consumer(member: Any, topic: str) -> Member:
    held = frozenset(number for share in member.current.topics if share.topic == topic for number in share.partitions)
    wants = bool(held or member.topic_pattern) or topic in member.topics
    client = f"{member.client_id} at {member.host.lstrip('/')}"
    return Member(member.member_id, client, wants, held, bool(member.instance_id))


def _streams(member: Any, topic: str, sources: Mapping[str, Collection[str]]) -> Member:
    """Every thread of a Streams application subscribes to all its topics, and holds partitions through its tasks."""
    tasks = (each for each in member.current.active if topic in sources.get(each.subtopology, ()))
    held = frozenset(number for each in tasks for number in each.partitions)
    wants = any(topic in topics for topics in sources.values())
    client = f"{member.client_id} at {member.host.lstrip('/')}"
    return Member(member.member_id, client, wants, held, bool(member.instance_id))


def _sources(found: Any) -> dict[str, list[str]]:
    """The topics that each subtopology of a Streams group reads."""
    parts = (found.topology and found.topology.subtopologies) or ()
    return {part.name: [*part.sources, *(topic.name for topic in part.repartition_sources)] for part in parts}
