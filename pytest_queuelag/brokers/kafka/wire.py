"""Reads a consumer's Kafka traffic in the relay, and keeps the consumer from learning the brokers' own addresses.

The broker shows commits, members and the last stable offset to anyone. Only the wire shows what a consumer fetches,
which commits fail, and why a member leaves.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...recording.causes import ConsumerEventKind as Kind
from ...relay.reading import Activity, WireReader
from .client import error_name
from .library import (
    FetchRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    MetadataResponse,
    OffsetCommitRequest,
    OffsetCommitResponse,
    decoded,
)

FETCH, METADATA, COMMIT, JOIN, HEARTBEAT, LEAVE, SYNC, GROUP_HEARTBEAT = 1, 3, 8, 11, 12, 13, 14, 68
UNKNOWN_MEMBER_ID, FENCED_MEMBER_EPOCH = 25, 110
_FLEXIBLE_FROM = {HEARTBEAT: 4, SYNC: 4, GROUP_HEARTBEAT: 0}  # the version from which headers end in tagged fields
_REQUEST_HEADER = struct.Struct(">hhih").unpack_from


@dataclass
class KafkaProtocol:
    topic: str
    group: str
    topic_id: Any = None  # newer requests name a topic by this, which the consumer learns from its metadata

    def reader(self, activity: Activity, addresses: Mapping[tuple[str, int], tuple[str, int]]) -> "KafkaReader":
        return KafkaReader(activity, self, addresses)

    def partitions_in(self, topics: Any, name_field: str) -> list[Any]:
        """The entries of the run's topic, from a message's list of topics."""
        return [
            partition
            for topic in topics or ()
            if getattr(topic, name_field) == self.topic or (self.topic_id and topic.topic_id == self.topic_id)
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


class KafkaReader(WireReader):
    reads = True

    def __init__(
        self, activity: Activity, protocol: KafkaProtocol, addresses: Mapping[tuple[str, int], tuple[str, int]]
    ) -> None:
        super().__init__(activity)
        self._protocol = protocol
        self._addresses = [(_encoded(*node), _encoded(*relay)) for node, relay in addresses.items()]
        self._requests, self._responses = _Frames(), _Frames()
        self._awaited: dict[int, tuple[int, int]] = {}  # by correlation id: the key and version of a request
        self._epoch = 0

    def readdressed(self, data: bytes) -> bytes:
        """Puts the relay's addresses in whole responses. They are as long as the nodes', so nothing else changes."""
        whole = b"".join(self._responses.feed(data))
        for node, relay in self._addresses:
            whole = whole.replace(node, relay)
        return whole

    def from_client(self, data: bytes, at: float) -> None:
        for frame in self._requests.feed(data):
            key, version, correlation, client_id_size = _REQUEST_HEADER(frame, 4)
            if key == FETCH:
                self._on_fetch(decoded(FetchRequest, frame, version))
            elif key == METADATA or self._on_group_request(key, version, frame, 14 + max(0, client_id_size), at):
                self._awaited[correlation] = (key, version)

    def from_server(self, data: bytes, at: float) -> None:
        start = 0
        while self._awaited and start < len(data):  # `readdressed` has left only whole frames
            size, correlation = struct.unpack_from(">ii", data, start)
            if correlation in self._awaited:
                self._on_response(*self._awaited.pop(correlation), data[start : start + 4 + size], at)
            start += 4 + size

    def _on_fetch(self, request: Any) -> None:
        fetched = self.activity.fetched
        for wanted in self._protocol.partitions_in(request.topics, "topic"):
            self.activity.rewinds += wanted.fetch_offset < fetched.get(wanted.partition, 0)
            fetched[wanted.partition] = wanted.fetch_offset

    def _on_group_request(self, key: int, version: int, frame: bytes, body: int, at: float) -> bool:
        """Notes a request about a group, and returns whether its response matters."""
        activity, group = self.activity, self._protocol.group
        if key == COMMIT:
            request = decoded(OffsetCommitRequest, frame, version)
            if not self._protocol.partitions_in(request.topics, "name"):
                return False
            activity.commits += request.group_id == group
            activity.other_group = activity.other_group if request.group_id == group else request.group_id
            return bool(request.group_id == group)
        if key == JOIN and decoded(JoinGroupRequest, frame, version).group_id == group:
            activity.note(Kind.REBALANCING, at)
        elif key == LEAVE and (request := decoded(LeaveGroupRequest, frame, version)).group_id == group:
            activity.note(Kind.LEFT, at, next((member.reason or "" for member in request.members or ()), ""))
        if key not in _FLEXIBLE_FROM:
            return False
        flexible = version >= _FLEXIBLE_FROM[key]
        name, rest = _string(frame[body + flexible :], flexible)
        if key == GROUP_HEARTBEAT and name == group:
            self._epoch = int.from_bytes(_string(rest, flexible)[1][:4], signed=True)
            if self._epoch <= 0:
                activity.note(Kind.LEFT if self._epoch else Kind.REBALANCING, at)
        return name == group

    def _on_response(self, key: int, version: int, frame: bytes, at: float) -> None:
        protocol, activity = self._protocol, self.activity
        if key == METADATA:
            for topic in decoded(MetadataResponse, frame, version).topics:
                if topic.name == protocol.topic:
                    protocol.topic_id = topic.topic_id or protocol.topic_id
            return
        if key == COMMIT:
            answers = protocol.partitions_in(decoded(OffsetCommitResponse, frame, version).topics, "name")
            if code := next((answer.error_code for answer in answers if answer.error_code), 0):
                activity.note(Kind.COMMIT_FAILED, at, error_name(code))
        else:
            flexible = version >= _FLEXIBLE_FROM[key]
            throttle_time = 4 if flexible or version else 0
            (code,) = struct.unpack_from(">h", frame, 8 + flexible + throttle_time)
            if not code and (key == SYNC or (key == GROUP_HEARTBEAT and not self._epoch)):
                activity.note(Kind.JOINED, at)
        if code in (UNKNOWN_MEMBER_ID, FENCED_MEMBER_EPOCH):
            activity.note(Kind.EVICTED, at, error_name(code))


def _encoded(host: str, port: int) -> bytes:
    return host.encode() + port.to_bytes(4)


def _string(data: bytes, compact: bool) -> tuple[str, bytes]:
    """The string at the start of `data`, and what follows it."""
    if not compact:
        start, size = 2, int.from_bytes(data[:2])
    elif data[0] < 0x80:  # the length plus one, as a varint
        start, size = 1, data[0] - 1
    else:
        start, size = 2, (data[0] & 0x7F | data[1] << 7) - 1
    return data[start : start + size].decode(errors="replace"), data[start + size :]
