"""Reads a consumer's Kafka traffic in the relay, and keeps the consumer from learning the brokers' own addresses.

The broker shows commits, members and the last stable offset to anyone. Only the wire shows what a consumer fetches,
which commits fail, which program a member is, and why it leaves.
"""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

from ....recording.causes import ConsumerEventKind, Wait
from ....relay.reading import Activity, Closer, WireReader
from ....relay.slots import Commits
from ..clients import library
from ..clients.client import error_name
from ..clients.library import decoded
from ..clients.members import assigned, subscribed, subscribes
from .batches import batches
from .fetches import Fetches
from .member import WireMember
from .offsets import GroupOffsets, Seek
from .slots import MemberSlots
from .unread import STREAMS_HEARTBEAT, note_unread

Addresses = Mapping[tuple[str, int], tuple[str, int]]

_REQUEST_HEADER = struct.Struct(">hhi").unpack_from  # the key, the version and the correlation id
_RESPONSE_HEADER = struct.Struct(">ii").unpack_from  # the size and the correlation id


@dataclass(frozen=True)
class KafkaProtocol:
    topic: str
    topic_id: UUID | None  # by which newer requests name the topic
    group: str
    compacted_run: str = ""  # the run whose ids are read from the fetched records. Only a compacted topic needs them
    offsets: GroupOffsets = field(default_factory=GroupOffsets)  # which all readers in a relay share
    slots: dict[Activity, MemberSlots] = field(default_factory=dict)

    def reader(self, activity: Activity, addresses: Addresses) -> "KafkaReader":
        return KafkaReader(activity, self, addresses)

    def partitions_in(self, topics: Any) -> list[Any]:
        """The entries of the run's topic, from a message's list of topics."""
        ours = {self.topic, self.topic_id} - {None}
        return [
            partition
            for topic in topics or ()
            if any(getattr(topic, name, None) in ours for name in ("topic_id", "topic", "name"))
            for partition in topic.partitions
        ]


class _Frames:
    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The frames that `data` completes, each with its length in front."""
        self._rest += data
        frames = []
        while len(self._rest) >= 4 and len(self._rest) >= (end := 4 + int.from_bytes(self._rest[:4])):
            frames.append(bytes(self._rest[:end]))
            del self._rest[:end]
        return frames


OnResponse = Callable[[Any, float], None]


class KafkaReader(WireReader):
    """Each method that is named after a request notes it, and returns the one for its response if that matters."""

    reads = True

    def __init__(self, activity: Activity, protocol: KafkaProtocol, addresses: Addresses) -> None:
        super().__init__(activity)
        self._protocol = protocol
        self._addresses = [(_encoded(*node), _encoded(*relay)) for node, relay in addresses.items()]
        self._requests, self._responses = _Frames(), _Frames()
        self._awaited: dict[int, tuple[Any, int, OnResponse]] = {}  # by correlation id: its class, version and reader
        self._slots = protocol.slots.setdefault(activity, MemberSlots(activity.slots))
        self._fetches = Fetches(activity, protocol.offsets, protocol.compacted_run, self._slots)
        self._member = WireMember(activity, self._fetches)
        self._commits: list[Commits] = []  # one for each commit of a slot that awaits its answer
        exchanges: list[tuple[Any, Any, Callable[[Any, float], OnResponse | None]]] = [
            (library.FetchRequest, library.FetchResponse, self._fetch),
            (library.ListOffsetsRequest, library.ListOffsetsResponse, self._list_offsets),
            (library.OffsetFetchRequest, library.OffsetFetchResponse, self._offset_fetch),
            (library.ProduceRequest, None, self._produce),
            (library.MetadataRequest, library.MetadataResponse, lambda *_: self._metadata),
            (library.OffsetCommitRequest, library.OffsetCommitResponse, self._commit),
            (library.TxnOffsetCommitRequest, library.TxnOffsetCommitResponse, self._commit),
            (library.JoinGroupRequest, library.JoinGroupResponse, self._join),
            (library.SyncGroupRequest, library.SyncGroupResponse, self._sync),
            (library.HeartbeatRequest, library.HeartbeatResponse, self._heartbeat),
            (library.LeaveGroupRequest, None, self._leave),
            (library.ConsumerGroupHeartbeatRequest, library.ConsumerGroupHeartbeatResponse, self._group_heartbeat),
        ]
        self._exchanges = {exchange[0].API_KEY: exchange for exchange in exchanges}

    def readdressed(self, data: bytes) -> bytes:
        """Puts the relay's addresses in whole responses. They are as long as the nodes', so nothing else changes.

        Not only metadata has addresses: a fetch or a produce that went to a former leader is told of the new one.
        """
        whole = b"".join(self._responses.feed(data))
        for node, relay in self._addresses:
            whole = whole.replace(node, relay)
        return whole

    def opened(self, at: float) -> None:
        super().opened(at)
        self.activity.slots.begin_wait(self, Wait.CONNECTION, at)

    def closed(self, by: Closer, at: float) -> None:
        super().closed(by, at)
        self.activity.slots.end_wait(self, at)
        for commits in self._commits:
            commits.answered(at)
        self._slots.fetched(self._fetches, (), at)
        self._member.disconnected(at)
        if not self.activity.readers:
            self._slots.disconnected(at)

    def read_as(self, protocol: KafkaProtocol) -> None:
        protocol.slots[self.activity] = self._slots
        self._protocol = protocol
        self._fetches.group, self._fetches.run = protocol.offsets, protocol.compacted_run
        self.activity.other_queues.pop(protocol.topic, None)

    def guarded(self, read: Callable[[bytes, float], None], data: bytes, at: float) -> None:
        super().guarded(read, data, at)
        self._protocol.offsets.complete &= self.reads

    def from_client(self, data: bytes, at: float) -> None:
        for frame in self._requests.feed(data):
            key, version, correlation = _REQUEST_HEADER(frame, 4)
            if key == library.ApiVersionsRequest.API_KEY:  # after the client's id come its software's name and version
                end = 14 + max(0, int.from_bytes(frame[12:14], signed=True))
                self._fetches.introduced(frame[14:end], frame[end:])
            elif key == STREAMS_HEARTBEAT:
                note_unread(self.activity, self._protocol.offsets, key, "StreamsGroupHeartbeat", at)
            elif key in self._exchanges:
                request, response, on_request = self._exchanges[key]
                if on_response := self._read(request, frame, version, on_request, at):
                    self._awaited[correlation] = (response, version, on_response)

    def from_server(self, data: bytes, at: float) -> None:
        start = 0
        self.activity.slots.end_wait(self, at)
        while self._awaited and start < len(data):  # `readdressed` has left only whole frames
            size, correlation = _RESPONSE_HEADER(data, start)
            if correlation in self._awaited:
                response, version, on_response = self._awaited.pop(correlation)
                self._read(response, data[start : start + 4 + size], version, on_response, at)
            start += 4 + size

    def _read(self, message: Any, frame: bytes, version: int, reader: Callable[[Any, float], Any], at: float) -> Any:
        """Gives a request or a response to its reader. Each has its length in front, so a failure spoils no other."""
        problem = ""
        if message.min_version <= version <= message.max_version:
            try:
                return reader(decoded(message, frame, version), at)
            except Exception as error:
                problem = f": {type(error).__name__}"  # its text may quote the user's data
        what = f"{message.__name__} v{version}{problem}"
        note_unread(self.activity, self._protocol.offsets, message.API_KEY, what, at)
        return None

    def _metadata(self, response: Any, _: float) -> None:
        self.activity.topic_names |= {each.topic_id: each.name for each in response.topics if each.topic_id}

    def _produce(self, request: Any, _: float) -> None:
        for topic in request.topic_data:
            records = sum(batch.records for partition in topic.partition_data for batch in batches(partition.records))
            self.activity.publishes(self._name(topic), records)
            for partition in topic.partition_data if self._name(topic) == self._protocol.topic else ():
                self._protocol.offsets.own_records.produced(partition.records)

    def _fetch(self, request: Any, at: float) -> OnResponse:
        self._note_others(map(self._name, request.topics or ()))
        named = {each.partition: each.fetch_offset for each in self._protocol.partitions_in(request.topics)}
        self.activity.fetched |= named
        self._fetches.asks(named, request, at)
        return partial(self._fetched, dict(self._fetches.asked))

    def _fetched(self, asked: Mapping[int, int], response: Any, at: float) -> None:
        self._fetches.answered(asked, self._protocol.partitions_in(response.responses), at)

    def _list_offsets(self, request: Any, _: float) -> OnResponse:
        return partial(self._listed, {p.partition_index: p for p in self._protocol.partitions_in(request.topics)})

    def _listed(self, questions: Mapping[int, Any], response: Any, _: float) -> None:
        for answer in self._protocol.partitions_in(response.topics):
            if not answer.error_code and answer.partition_index in questions:
                self._fetches.looked_up(questions[answer.partition_index], answer.offset)

    def _offset_fetch(self, request: Any, _: float) -> OnResponse:
        return partial(self._offsets_fetched, request.group_id)

    def _offsets_fetched(self, group: str, response: Any, _: float) -> None:
        """Newer versions answer for several groups."""
        topics = {group: response.topics} | {each.group_id: each.topics for each in response.groups or ()}
        for answer in self._protocol.partitions_in(topics.get(self._protocol.group)):
            if not answer.error_code:
                partition = self._protocol.offsets[answer.partition_index]
                partition.starts.uncommitted = answer.committed_offset < 0
                if answer.committed_offset >= 0:
                    partition.told(answer.committed_offset)

    def _commit(self, request: Any, at: float) -> OnResponse | None:
        self._note_others(map(self._name, request.topics or ()), request.group_id)
        offsets = {p.partition_index: p.committed_offset for p in self._protocol.partitions_in(request.topics)}
        if not offsets or not self._is_ours(request, has_the_topic=True):
            return None
        self.activity.commits += 1
        self._commits += filter(None, [self._slots.committing(offsets, at)])
        return partial(self._committed, offsets, {p: list(self._protocol.offsets[p].seeks) for p in offsets})

    def _committed(self, offsets: Mapping[int, int], seeks: Mapping[int, list[Seek]], response: Any, at: float) -> None:
        errors = {each.partition_index: each.error_code for each in self._protocol.partitions_in(response.topics)}
        if self._commits:
            self._commits.pop(0).answered(at)
        self._slots.committed({number: offsets[number] for number in offsets if errors.get(number) == 0}, at)
        if code := next(filter(None, errors.values()), 0):
            self.activity.note(ConsumerEventKind.COMMIT_FAILED, at, error_name(code))
            self._member.refused(code, at)
        for number, offset in offsets.items():
            if errors.get(number) == 0 and self._protocol.offsets.complete:
                self._protocol.offsets[number].committed(offset, self.activity, seeks[number])

    def _join(self, request: Any, at: float) -> OnResponse | None:
        options = [option.metadata for option in request.protocols if request.protocol_type == "consumer"]
        self._note_others((topic for option in options for topic in subscribed(option)), request.group_id)
        has_the_topic = any(subscribes(each, self._protocol.topic) for each in options)
        if not self._is_ours(request, has_the_topic=has_the_topic):
            return None
        self._member.subscribed = has_the_topic
        self._member.joining(at)
        return self._answered

    def _sync(self, request: Any, at: float) -> OnResponse | None:
        return self._synced if self._heartbeat(request, at) else None

    def _synced(self, response: Any, at: float) -> None:
        if response.error_code:
            self._answered(response, at)
        else:
            self._member.joined(assigned(response.assignment, self._protocol.topic) or (), at)

    def _heartbeat(self, request: Any, at: float) -> OnResponse | None:
        if not self._is_ours(request):
            return None
        self._member.heard(request.member_id, at)
        return self._answered

    def _answered(self, response: Any, at: float) -> None:
        self._member.refused(response.error_code, at)

    def _leave(self, request: Any, at: float) -> None:
        if self._is_ours(request):
            self._member.left(at, next((member.reason or "" for member in request.members or ()), ""))

    def _group_heartbeat(self, request: Any, at: float) -> OnResponse | None:
        """The newer protocol has this one request. A member joins with the epoch 0, and leaves with a negative one."""
        self._note_others([*(request.topics or ()), *map(self._name, request.held or ())], request.group_id)
        if not self._is_ours(request, has_the_topic=self._protocol.topic in (request.topics or ())):
            return None
        self._member.heard(request.member_id, at)
        if request.topics is not None:  # which a request has only when they change
            self._member.subscribed = self._protocol.topic in request.topics or bool(request.topic_pattern)
        if request.epoch < 0:
            self._member.left(at)
            return None
        if not request.epoch:
            self._member.joining(at)
        elif request.held is not None:
            self._member.holds(self._protocol.partitions_in(request.held), at)
        return self._group_heartbeat_answered

    def _group_heartbeat_answered(self, response: Any, at: float) -> None:
        if response.error_code:
            self._answered(response, at)
        elif response.target is not None:
            self._member.is_to_hold(self._protocol.partitions_in(response.target.topics), at)

    def _name(self, topic: Any) -> str:
        """The name of a topic in a message. Newer versions give only its id, and the metadata has named that."""
        name = getattr(topic, "topic", None) or getattr(topic, "name", None)
        return name or self.activity.topic_names.get(topic.topic_id) or ""

    def _note_others(self, topics: Iterable[str], group: str = "") -> None:
        for topic in topics:
            if topic != self._protocol.topic:
                self.activity.reads_other(topic, group)

    def _is_ours(self, request: Any, *, has_the_topic: bool = False) -> bool:
        """Whether a request is about the run's group. Notes any other group with which it reads the run's topic."""
        if request.group_id != self._protocol.group and has_the_topic:
            self.activity.other_group = request.group_id
        return bool(request.group_id == self._protocol.group)


def _encoded(host: str, port: int) -> bytes:
    return host.encode() + port.to_bytes(4)
