"""Follows the fetches of one connection, and tells a seek or a retry from a pause, a rebalance or a lag metric."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ....recording.causes import Wait
from ....relay.reading import UNKNOWN_ID, Activity
from ..clients.partitions import LATEST
from .batches import batches, records_of
from .offsets import GroupOffsets, Place, Seek
from .slots import MemberSlots

# Both are found in the name and version that a client gives with ApiVersions.
_LIBRDKAFKA = re.compile(rb"rdkafka|confluent-kafka")
_KEEPS_RECORDS_IN_A_PAUSE = re.compile(rb"apache-kafka-java|kafka-python.(?!2\.)", re.DOTALL)
# The client ids that Kafka Streams and Kafka Connect give their consumers, with the default seconds between commits.
_COMMIT_INTERVALS = {rb"-StreamThread-\d+-consumer$": 30.0, rb"^connector-consumer-": 60.0}


class Fetches:
    def __init__(self, activity: Activity, group: GroupOffsets, run: str, slots: MemberSlots) -> None:
        """With a `run`, the ids of its records are read too."""
        self.group, self.run, self.slots = group, run, slots
        self._named: list[int] = []  # the partitions of the latest request that named any
        self._waits_for_bytes = True  # whether the latest answer had all that there was, and was not empty
        self.software = b""
        self.asked: dict[int, int] = {}  # by partition. In a fetch session, a request leaves out what is unchanged
        self._activity = activity
        self._rebalances = self._asked_after = group.rebalances
        self._served: dict[int, int] = {}  # by partition, the offset at which the client goes on unless it seeks
        self._ends: dict[int, int] = {}  # by partition, the end of the log that it last looked up
        self._rewinds: dict[int, frozenset[Place]] = {}  # by partition, its last rewind and those that came with it
        self._last_rewinds: frozenset[Place] = frozenset()

    def introduced(self, client_id: bytes, software: bytes) -> None:
        self.software = software
        for pattern, seconds in _COMMIT_INTERVALS.items():
            if re.search(pattern, client_id):
                self._activity.default_commit_interval = seconds

    def asks(self, named: Mapping[int, int], request: Any, at: float) -> None:
        """Notes a fetch. Whether the broker holds it back although it has records is judged by the one before."""
        self.asked |= named
        self._asked_after = self.group.rebalances
        self._named = list(named) or self._named
        if self._named and request.min_bytes > 1:
            self._activity.fetch_min_bytes = request.min_bytes
            self._activity.fetch_max_wait = request.max_wait_ms / 1000
        wait = Wait.FETCH if request.min_bytes > 1 and self._waits_for_bytes else Wait.DELIVERY
        self.slots.fetching(self, self._named, wait, at)

    def answered(self, asked: Mapping[int, int], answers: list[Any], at: float) -> None:
        """Notes the answers, one for each partition, to a fetch from the offsets `asked`."""
        self._forget_at_a_rebalance()
        rewinds, drained = set(), []
        for answer in answers:
            number, found = answer.partition_index, list(batches(answer.records))
            if answer.error_code or (number not in asked and not found):
                self._served.pop(number, None)  # after OFFSET_OUT_OF_RANGE, the client looks up an offset by itself
                continue
            start = asked[number] if number in asked else found[0].start
            end = max([start, *(batch.end for batch in found)])
            log_start = start if answer.log_start_offset < 0 else answer.log_start_offset  # old versions lack it
            self.group[number].served(start, end, log_start, self._ids(answer.records, start))
            partition = self.group[number]
            first = max(partition.first, answer.log_start_offset)
            last = max([start, *(batch.end for batch in found if batch.records)])  # a marker is never committed
            again = partition.starts.served(start, last, first, self._asked_after, self._activity)
            back = self.group.own_records.came_back(answer.records, start + again, self._activity)
            self.slots.got(number, start, last, again + back)
            if start < self._served.get(number, start):
                rewinds.add((number, start))
            self._served[number] = end
            if found:
                self._activity.got_records(number, start)
                drained.append(end >= answer.high_watermark)
        self._waits_for_bytes = bool(drained) and all(drained)
        self.slots.fetched(self, (answer.partition_index for answer in answers), at)
        if rewinds:
            self._rewound(frozenset(rewinds))

    def looked_up(self, question: Any, offset: int) -> None:
        """Notes the answer to a partition's entry in ListOffsets.

        librdkafka fetches all that there is, so its seek to the end moves no fetch offset. It gives the leader's epoch
        only when it looks up where to go on, and not for watermarks. Other clients give it for both.
        """
        self._forget_at_a_rebalance()
        number = question.partition_index
        if question.timestamp == LATEST and self.group[number].starts.uncommitted:
            self.group[number].starts.end = offset
        if question.timestamp != LATEST or number not in self._served:
            return
        if question.current_leader_epoch >= 0 and _LIBRDKAFKA.search(self.software):
            self.group[number].seeks.append(Seek(offset, certain=True))
        else:
            self._ends[number] = offset

    def _rewound(self, places: frozenset[Place]) -> None:
        """Most clients drop what they have fetched when they pause, and so rewind without having tried a record."""
        keeps, before = _KEEPS_RECORDS_IN_A_PAUSE.search(self.software), self._last_rewinds
        if not keeps and before & places and {n for n, _ in before - places} & {n for n, _ in places - before}:
            self._activity.pauses()  # one partition is where it was and another has moved on, yet both went back
        self._last_rewinds = places
        if self._activity.has_paused:
            return
        again = set()
        for number, offset in places:
            last = self._rewinds.get(number, frozenset())
            if last == places or (keeps and (number, offset) in last):
                again.add((number, offset))
            elif self._ends.pop(number, None) == offset and _LIBRDKAFKA.search(self.software):
                self.group[number].seeks.append(Seek(offset, certain=False))  # to the watermark that it asked for
            self._rewinds[number] = places
        if again:
            self.group.retried(again)

    def _forget_at_a_rebalance(self) -> None:
        """A member that gets a partition anew goes back to the group's commit."""
        if self._rebalances != self.group.rebalances:
            self._rebalances, self._last_rewinds = self.group.rebalances, frozenset()
            self._served, self._ends, self._rewinds = {}, {}, {}

    def _ids(self, records: bytes | None, start: int) -> Iterator[tuple[int, int]]:
        for offset, id, _ in records_of(records, self.run) if self.run else ():
            if offset >= start and id != UNKNOWN_ID:
                yield offset, id
