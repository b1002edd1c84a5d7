"""Reads a consumer group's backlog: end offset less committed offset, over all partitions of the topic."""

from collections.abc import Iterable, Mapping
from typing import Any

from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest
from kafka.record import MemoryRecords

from ...errors import BrokerError
from ..clients import Backlog, first_known
from . import groups
from .client import KafkaClient, checked_partitions, partitions_of
from .groups import NO_COMMIT
from .servers import Servers

CLIENT_ID = "queuelag-sampler"
TIMEOUT = 1.0
LATEST, EARLIEST = -1, -2
READ_COMMITTED = 1


class KafkaProbe:
    def __init__(self, servers: Servers, topic: str, group: str) -> None:
        self._client = KafkaClient(servers, CLIENT_ID, TIMEOUT)
        self._topic = topic
        self._group = group
        self._leaders: dict[int, int] = {}
        self._previous: dict[int, tuple[int, int]] = {}  # partition -> (position, end)
        self._next_record: dict[int, tuple[int, int, int]] = {}  # partition -> (position, end, first record)
        self._lost = 0

    def read(self, *, exact: bool = False) -> Backlog:
        try:
            return self._read(exact)
        except BrokerError as error:
            return Backlog(error=str(error))

    def read_exact(self) -> Backlog:
        return first_known(lambda: self.read(exact=True), attempts=4)

    def close(self) -> None:
        self._client.close()

    def _read(self, exact: bool) -> Backlog:
        next_node = self._client.next_node()
        layout = partitions_of(self._client.metadata([self._topic], next_node))
        self._leaders = {partition.partition_index: partition.leader_id for partition in layout}
        if min(self._leaders.values()) < 0:
            raise BrokerError(f"a partition of {self._topic} has no leader")
        coordinator = self._client.coordinator(self._group, next_node)
        members = groups.members(self._client, coordinator, self._group)
        # Commits before ends: the other way round, a busy group can seem to be past the end.
        commits = groups.commits(self._client, coordinator, self._group, self._topic, self._leaders)
        starts, ends = self._offsets(EARLIEST), self._offsets(LATEST)
        if any(commits[partition] > end for partition, end in ends.items()):
            raise BrokerError("a commit is beyond its partition's end: the leader is out of date")

        current = {}
        for partition, end in sorted(ends.items()):
            reached = max(commits[partition], self._previous.get(partition, (NO_COMMIT,))[0])
            if reached != NO_COMMIT:
                self._lost += max(0, starts[partition] - reached)
            current[partition] = (max(commits[partition], starts[partition]), end)
        quiet = {p: span for p, span in current.items() if exact or span == self._previous.get(p)}
        self._previous = current
        records = self._first_records(quiet)
        positions = tuple(records.get(partition, span[0]) for partition, span in current.items())
        last = tuple(end for _, end in current.values())
        return Backlog(
            total=sum(last) - sum(positions),
            consumers=members,
            lost=self._lost,
            ends=last,
            positions=positions,
        )

    def _offsets(self, which: int) -> dict[int, int]:
        topic, requests = ListOffsetsRequest.ListOffsetsTopic, {}
        for leader, led in self._by_leader(self._leaders).items():
            partitions = [topic.ListOffsetsPartition(partition_index=p, timestamp=which) for p in led]
            topics = [topic(name=self._topic, partitions=partitions)]
            requests[leader] = ListOffsetsRequest(replica_id=-1, topics=topics, max_version=7)
        responses = self._client.ask_all(requests)
        answers = checked_partitions([topic for response in responses for topic in response.topics], self._topic)
        return {partition.partition_index: partition.offset for partition in answers}

    def _first_records(self, spans: Mapping[int, tuple[int, int]]) -> dict[int, int]:
        """Where the next deliverable record of each partition is.

        Transaction markers and aborted records take offsets and reach no consumer, so a group that has finished
        everything can rest short of the end. Partitions are looked into only once they are at rest.
        """
        behind = {p: span for p, span in spans.items() if span[0] < span[1]}
        unseen = [p for p, span in behind.items() if self._next_record.get(p, (0, 0))[:2] != span]
        requests = {}
        for leader, led in self._by_leader(unseen).items():
            requests[leader] = _fetch_request(self._topic, {p: behind[p][0] for p in led})
        for response in self._client.ask_all(requests):
            for fetched in (partition for topic in response.responses for partition in topic.partitions):
                position, end = behind[fetched.partition_index]
                # An open transaction hides its records for now, so that partition is looked into again.
                if not fetched.error_code and fetched.last_stable_offset >= end:
                    first = min(end, _first_deliverable(fetched, position))
                    self._next_record[fetched.partition_index] = (position, end, first)
        return {p: seen[2] for p, seen in self._next_record.items() if seen[:2] == behind.get(p)}

    def _by_leader(self, partitions: Iterable[int]) -> dict[int, list[int]]:
        led: dict[int, list[int]] = {}
        for partition in partitions:
            led.setdefault(self._leaders[partition], []).append(partition)
        return led


def _fetch_request(name: str, offsets: Mapping[int, int]) -> Any:
    """A request for the committed records at these offsets, which the broker answers without waiting for more."""
    topic = FetchRequest.FetchTopic
    wanted = [topic.FetchPartition(partition=p, fetch_offset=n, partition_max_bytes=2**18) for p, n in offsets.items()]
    topics = [topic(topic=name, partitions=wanted)]
    limits = {"max_wait_ms": 0, "min_bytes": 0, "max_bytes": 2**22}
    return FetchRequest(replica_id=-1, isolation_level=READ_COMMITTED, topics=topics, max_version=11, **limits)


def _first_deliverable(fetched: Any, position: int) -> int:
    aborted = [(entry.producer_id, entry.first_offset) for entry in fetched.aborted_transactions or ()]
    batches = MemoryRecords(fetched.records or b"")
    while (batch := batches.next_batch()) is not None:
        open_abort = [a for a in aborted if a[0] == batch.producer_id and a[1] <= batch.base_offset]
        if not batch.is_control_batch and not open_abort:
            break
        if batch.is_control_batch:
            aborted = [a for a in aborted if a not in open_abort]
        position = max(position, batch.next_offset)
    return position
