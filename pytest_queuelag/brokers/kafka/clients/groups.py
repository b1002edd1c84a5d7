"""A consumer group's members and commits, under any group protocol."""

from collections.abc import Iterable, Mapping
from typing import Any

from .client import KafkaClient, checked_partitions, expect_ok
from .library import (
    ConsumerGroupDescribeRequest,
    DescribeGroupsRequest,
    OffsetCommitRequest,
    OffsetFetchRequest,
    StreamsGroupDescribeRequest,
    errors,
)

NO_COMMIT = -1
SETTLED = ("Stable", "Empty", "Dead")  # the states of a group that is not rebalancing


def members(client: KafkaClient, coordinator: int, group: str) -> int | None:
    """The number of members, or None during a rebalance."""
    found = describe(client, coordinator, group)
    return len(found.members) if found.group_state in SETTLED else None


def describe(client: KafkaClient, coordinator: int, group: str) -> Any:
    """The group's entry in the answer of the request that suits its protocol."""
    (found,) = client.ask(coordinator, DescribeGroupsRequest(groups=[group], max_version=5)).groups
    expect_ok(found.error_code, f"group {group}")
    # The older request calls a live group dead if it has group.protocol=consumer or streams.
    for request in (ConsumerGroupDescribeRequest, StreamsGroupDescribeRequest) if found.group_state == "Dead" else ():
        if client.supports(request):
            (newer,) = client.ask(coordinator, request(group_ids=[group], with_operations=False)).groups
            if newer.error_code not in (errors.GroupIdNotFoundError.errno, errors.UnsupportedVersionError.errno):
                expect_ok(newer.error_code, f"group {group}")
                return newer
    return found


def commits(client: KafkaClient, coordinator: int, group: str, topic: str, partitions: Iterable[int]) -> dict[int, int]:
    wanted = OffsetFetchRequest.OffsetFetchRequestTopic(name=topic, partition_indexes=list(partitions))
    response = client.ask(coordinator, OffsetFetchRequest(group_id=group, topics=[wanted], max_version=7))
    expect_ok(response.error_code, f"the commits of {group}")
    found = checked_partitions(response.topics, f"the commits of {group}")
    return {partition.partition_index: partition.committed_offset for partition in found}


def has_commits(client: KafkaClient, coordinator: int, group: str) -> bool:
    return bool(committed_topics(client, coordinator, group))


def committed_topics(client: KafkaClient, coordinator: int, group: str) -> list[str]:
    response = client.ask(coordinator, OffsetFetchRequest(group_id=group, topics=None, min_version=2, max_version=7))
    expect_ok(response.error_code, f"the commits of {group}")
    return [topic.name for topic in response.topics]


def commit(client: KafkaClient, coordinator: int, group: str, topic: str, offsets: Mapping[int, int]) -> None:
    """Commits offsets for a group of our own. The group must have no members."""
    entry = OffsetCommitRequest.OffsetCommitRequestTopic
    partitions = [entry.OffsetCommitRequestPartition(partition_index=p, committed_offset=o) for p, o in offsets.items()]
    topics = [entry(name=topic, partitions=partitions)]
    request = OffsetCommitRequest(group_id=group, member_id="", topics=topics, max_version=8)
    checked_partitions(client.ask(coordinator, request).topics, f"a commit for {group}")
