"""All that is used of kafka-python. No other module imports it.

Its public clients hide retries and wait without deadlines, so this also takes its requests, record batches and network
layer, which it may change in any release. tests/brokers/test_kafka_library.py says which of those a new one has moved.
"""

import gzip
import socket
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from ....errors import UsageError

# kafka-python reads its schemas with a call that some Python versions deprecate, which fails a suite under `-W error`.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"(read|open)_text is deprecated", DeprecationWarning)
    import kafka

    if int(kafka.__version__.partition(".")[0]) < 3:
        raise UsageError(
            f"Kafka tests need kafka-python 3, and this environment has {kafka.__version__}: install pytest-queuelag "
            "in an environment of its own, and run the service's Python with Command"
        )

    from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, codec, errors
    from kafka.future import Future
    from kafka.net.inet import KafkaNetSocket
    from kafka.net.manager import KafkaConnectionManager
    from kafka.net.selector import NetworkSelector
    from kafka.protocol import admin, consumer, metadata, producer
    from kafka.protocol.api_message import ApiMessage
    from kafka.record import MemoryRecords
    from kafka.record.default_records import DefaultRecordBase

    # The messages of the newer group protocols, which it lacks.
    class ConsumerGroupDescribeRequest(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class ConsumerGroupDescribeResponse(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class ConsumerGroupHeartbeatRequest(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class ConsumerGroupHeartbeatResponse(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class StreamsGroupDescribeRequest(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass

    class StreamsGroupDescribeResponse(ApiMessage, load_json=f"{__package__}.schemas"):  # type: ignore[misc,call-arg]
        pass


__all__ = ["ConsumerRebalanceListener", "KafkaConsumer", "OffsetAndMetadata", "TopicPartition", "errors"]

# Their fields are named by Apache's schemas.
AlterClientQuotasRequest = admin.AlterClientQuotasRequest
AlterConfigsRequest = admin.AlterConfigsRequest
CreateTopicsRequest = admin.CreateTopicsRequest
DeleteGroupsRequest = admin.DeleteGroupsRequest
DeleteRecordsRequest = admin.DeleteRecordsRequest
DeleteTopicsRequest = admin.DeleteTopicsRequest
DescribeClientQuotasRequest = admin.DescribeClientQuotasRequest
DescribeConfigsRequest = admin.DescribeConfigsRequest
DescribeGroupsRequest = admin.DescribeGroupsRequest
DescribeLogDirsRequest = admin.DescribeLogDirsRequest
ListGroupsRequest = admin.ListGroupsRequest
ConsumerProtocolAssignment = consumer.ConsumerProtocolAssignment
ConsumerProtocolSubscription = consumer.ConsumerProtocolSubscription
FetchRequest = consumer.FetchRequest
FetchResponse = consumer.FetchResponse
HeartbeatRequest = consumer.HeartbeatRequest
HeartbeatResponse = consumer.HeartbeatResponse
JoinGroupRequest = consumer.JoinGroupRequest
JoinGroupResponse = consumer.JoinGroupResponse
LeaveGroupRequest = consumer.LeaveGroupRequest
ListOffsetsRequest = consumer.ListOffsetsRequest
ListOffsetsResponse = consumer.ListOffsetsResponse
OffsetCommitRequest = consumer.OffsetCommitRequest
OffsetCommitResponse = consumer.OffsetCommitResponse
OffsetFetchRequest = consumer.OffsetFetchRequest
OffsetFetchResponse = consumer.OffsetFetchResponse
SyncGroupRequest = consumer.SyncGroupRequest
SyncGroupResponse = consumer.SyncGroupResponse
ApiVersionsRequest = metadata.ApiVersionsRequest
FindCoordinatorRequest = metadata.FindCoordinatorRequest
MetadataRequest = metadata.MetadataRequest
MetadataResponse = metadata.MetadataResponse
InitProducerIdRequest = producer.InitProducerIdRequest
ProduceRequest = producer.ProduceRequest
TxnOffsetCommitRequest = producer.TxnOffsetCommitRequest
TxnOffsetCommitResponse = producer.TxnOffsetCommitResponse

BATCH_HEADER = DefaultRecordBase.HEADER_STRUCT
BATCH_LENGTH_FROM, BATCH_CHECKSUM_FROM = DefaultRecordBase.AFTER_LEN_OFFSET, DefaultRecordBase.ATTRIBUTES_OFFSET
BATCH_MAGIC = 2  # the format of record batches since Kafka 0.11

# Each codec's number in a batch's attributes, and its function.
CODECS: Mapping[str, tuple[int, Callable[[bytes], bytes]]] = {
    "none": (0, bytes),
    "gzip": (1, partial(gzip.compress, compresslevel=6)),  # the Java client's level
    "snappy": (2, codec.snappy_encode),
    "lz4": (3, codec.lz4_encode),
    "zstd": (4, codec.zstd_encode),
}


def decoded(message: Any, frame: bytes, version: int) -> Any:
    """A request or a response, from its bytes on the wire."""
    return message.decode(frame, version=version, header=True, framed=True)


def record_batches(records: bytes | None) -> Iterator[Any]:
    """The whole batches in a fetch's answer, up to the first of an older format."""
    batches = MemoryRecords(records or b"")
    while (batch := batches.next_batch()) is not None and batch.magic >= BATCH_MAGIC:
        yield batch


@cache
def _with_fewer_calls(base: type) -> type:
    """A socket class that spares kafka-python most of its system calls, each of which gives up the GIL.

    The library reads 4 kB at a time, and has `selectors` describe the socket whenever it begins to wait.
    """

    class Socket(base):  # type: ignore[misc]
        __repr__ = object.__repr__

        def recv(self, _size: int) -> Any:
            return super().recv(2**16)

    return Socket


class _DirectSocket(KafkaNetSocket):  # type: ignore[misc]
    """kafka-python's one hook for making sockets is that for proxies. This is no proxy: it only makes faster sockets,
    and closes that of a failed connection, which the library leaves open to fail a suite that runs with `-W error`.
    """

    SCHEMES = ("queuelag-direct",)

    def socket(self, *kind: int) -> Any:
        return _with_fewer_calls(socket.socket)(*kind)  # looked up now, as locust may have patched it since the import

    async def sock_connect(self, net: Any, sock: Any, sockaddr: Any, timeout_at: float | None = None) -> Any:
        try:
            return await super().sock_connect(net, sock, sockaddr, timeout_at)
        except BaseException:
            sock.close()
            raise


DIRECT_PROXY_URL = f"{_DirectSocket.SCHEMES[0]}://"


class Connections:
    """Connections to a cluster's brokers, which do their work only inside `poll`."""

    def __init__(self, settings: Mapping[str, Any], timeout: float) -> None:
        self._net = NetworkSelector(**settings)
        self._manager = KafkaConnectionManager(
            self._net,
            receive_message_max_bytes=2**30,  # a fetch brings a whole batch, however large
            request_timeout_ms=timeout * 1000,
            socket_connection_setup_timeout_ms=timeout * 1000,
            socket_connection_setup_timeout_max_ms=timeout * 1000,
            **settings,
        )
        self.seeds = [broker.node_id for broker in self._manager.cluster.bootstrap_brokers()]

    def submit(self, node: Any, request: Any) -> Any:
        """Sends a request, and returns its future."""
        try:
            return self._manager.send(request, node_id=node)
        except errors.KafkaError as error:
            return Future().failure(error)

    def supports(self, request: Any) -> bool:
        """Whether the broker takes this kind of request. True until some request has been answered."""
        versions = self._manager.broker_version_data
        return versions is None or request.API_KEY in versions.api_versions

    def poll(self, timeout: float) -> None:
        self._net.poll(timeout_ms=max(timeout, 0) * 1000)

    def learn_addresses(self, metadata: Any) -> None:
        self._manager.cluster.update_metadata(metadata)

    def close(self) -> None:
        self._manager.close()
        self._net.close()


def close_without_leaving(member: Any) -> None:
    """Closes a KafkaConsumer's connections and leaves it in its group, as if its process had been killed."""
    member._client.close()
    member._closed = True


def use_reader(member: Any, reader: type) -> None:
    """Has a KafkaConsumer decode each partition's fetched records with this class, and return those from poll()."""
    member._fetcher.PartitionRecords = reader


def encoded_records(batch: Any) -> tuple[bytes, int]:
    """A fetched batch's bytes, decompressed, and where its first record begins."""
    iter(batch)  # which decompresses it
    return bytes(batch._buffer), batch._pos


def request_rejoin(member: Any) -> None:
    member._coordinator.request_rejoin()


def has_more_to_fetch(member: Any) -> bool:
    """Whether a KafkaConsumer's last fetch showed further records. Its public position() may block."""
    states = list(member._subscription.assignment.values())
    return any(state.position and (state.highwater or 0) > state.position.offset for state in states)
