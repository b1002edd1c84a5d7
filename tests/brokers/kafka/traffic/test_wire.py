"""The relay's reader of Kafka traffic, on conversations that arrive in pieces of any size."""

import struct
from random import Random
from uuid import UUID

import pytest

from pytest_queuelag.brokers.kafka.clients import library as api
from pytest_queuelag.brokers.kafka.traffic.wire import KafkaProtocol
from pytest_queuelag.relay.reading import MOST_EVENTS, Activity

ORDERS, OTHER = UUID(int=7), UUID(int=8)
ADDRESSES = {("127.0.0.1", 9001): ("127.0.0.1", 40001), ("127.0.0.1", 9002): ("127.0.0.1", 40002)}
UNKNOWN_MEMBER_ID, REBALANCE_IN_PROGRESS, MEMBER_ID_REQUIRED, FENCED_MEMBER_EPOCH = 25, 27, 79, 110


def batch(start, records):
    return api.BATCH_HEADER.pack(start, 49, 0, 2, 0, 0, records - 1, 0, 0, -1, -1, -1, records)


BATCH = batch(0, 40)


class Connection:
    def __init__(self, seed, protocol=None):
        self.activity, self._random, self._correlation = Activity(1), Random(seed), 0
        self.reader = (protocol or KafkaProtocol("orders", ORDERS, "billing")).reader(self.activity, ADDRESSES)

    def exchange(self, version, request, response=None):
        self._correlation += 1
        for piece in self.pieces(self._framed(request, version)):
            self.reader.from_client(piece, 0)
        for piece in self.pieces(self._framed(response, version)) if response else ():
            self.reader.from_server(self.reader.readdressed(piece), 0)

    def pieces(self, data):
        cuts = sorted(self._random.choices(range(len(data)), k=self._random.randrange(len(data))))
        return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]

    @property
    def events(self):
        return [(event.kind, event.detail or event.partitions) for event in self.activity.events]

    @property
    def traffic(self):
        return self.activity.traffic(0)

    def fetch(self, version, offset, records, topic="orders"):
        name = {"topic": topic} if version < 13 else {"topic_id": ORDERS if topic == "orders" else OTHER}
        asked, given = api.FetchRequest.FetchTopic, api.FetchResponse.FetchableTopicResponse
        wanted = [asked(**name, partitions=[asked.FetchPartition(partition=2, fetch_offset=offset)])]
        answer = given(**name, partitions=[given.PartitionData(partition_index=2, records=records)])
        request = api.FetchRequest(topics=[] if offset is None else wanted)
        self.exchange(version, request, api.FetchResponse(responses=[answer]))

    def commit(self, version, error=0, group="billing", topic="orders"):
        name = {"name": topic} if version < 10 else {"topic_id": ORDERS if topic == "orders" else OTHER}
        asked = api.OffsetCommitRequest.OffsetCommitRequestTopic
        given = api.OffsetCommitResponse.OffsetCommitResponseTopic
        wanted = asked(**name, partitions=[asked.OffsetCommitRequestPartition(committed_offset=5)])
        answer = given(**name, partitions=[given.OffsetCommitResponsePartition(error_code=error)])
        request = api.OffsetCommitRequest(group_id=group, topics=[wanted])
        self.exchange(version, request, api.OffsetCommitResponse(topics=[answer]))

    def join(self, version, error=0, group="billing", topic="orders"):
        subscription = api.ConsumerProtocolSubscription(version=0, topics=[topic], user_data=b"").encode()
        options = [api.JoinGroupRequest.JoinGroupRequestProtocol(name="range", metadata=subscription)]
        request = api.JoinGroupRequest(group_id=group, protocol_type="consumer", protocols=options)
        self.exchange(version, request, api.JoinGroupResponse(error_code=error, protocol_name="range"))

    def sync(self, version, *partitions):
        shares = [("other", [9]), ("orders", list(partitions))]
        assignment = api.ConsumerProtocolAssignment(version=0, assigned_partitions=shares, user_data=b"").encode()
        self.exchange(version, api.SyncGroupRequest(group_id="billing"), api.SyncGroupResponse(assignment=assignment))

    def heartbeat(self, version, error):
        self.exchange(version, api.HeartbeatRequest(group_id="billing"), api.HeartbeatResponse(error_code=error))

    def group_heartbeat(self, epoch, held=None, target=None, error=0):
        """The newer protocol's request in version 1, written out byte by byte, since its schema is our own."""

        def shares(partitions):
            numbers = struct.pack(f">B{len(partitions)}i", len(partitions) + 1, *partitions)
            return b"\3" + OTHER.bytes + b"\2\0\0\0\x09\0" + ORDERS.bytes + numbers + b"\0"

        request = b"\x08billing\2m" + struct.pack(">iBBi", epoch, 0, 0, -1) + b"\2\7orders\0\0"
        response = struct.pack(">ihB", 0, error, 0) + b"\2m" + struct.pack(">ii", 1, 5000)
        self.exchange(
            1,
            struct.pack(">hhih", 68, 1, self._correlation + 1, -1)
            + (b"\0" + request + (b"\0" if held is None else shares(held)) + b"\0"),
            struct.pack(">i", self._correlation + 1)
            + (b"\0" + response + (b"\xff" if target is None else b"\1" + shares(target) + b"\0") + b"\0"),
        )

    def _framed(self, message, version):
        if isinstance(message, bytes):
            return len(message).to_bytes(4) + message
        message.API_VERSION = version
        message.with_header(self._correlation)
        return bytes(message.encode(header=True, framed=True))


@pytest.fixture(params=range(3))
def connection(request):
    return Connection(seed=request.param)


@pytest.mark.parametrize("version", [4, 11, 12, 16])
def test_only_records_that_it_had_before_count_as_read_again(connection, version):
    for offset, records in [(10, b""), (10, BATCH[:-1]), (10, BATCH), (20, None), (20, BATCH)]:
        connection.fetch(version, offset, records)
    connection.fetch(version, 3, BATCH, topic="other")
    assert (connection.traffic.fetched, connection.traffic.reread) == ({2: 20}, {})

    for offset in (12, 15, 30, 15, 20, 15):
        connection.fetch(version, offset, BATCH)
    assert connection.traffic.reread == {2: (15, 2)}


def test_a_fetch_session_that_names_no_partition_asks_for_the_same_offset(connection):
    for offset in (10, None, None):
        connection.fetch(12, offset, BATCH)

    assert connection.traffic.reread == {2: (10, 2)}


@pytest.mark.parametrize("version", [2, 7, 9, 10])
def test_commits_are_counted_for_the_runs_topic_and_group_with_their_errors(connection, version):
    connection.commit(version)
    connection.commit(version, REBALANCE_IN_PROGRESS)
    connection.commit(version, UNKNOWN_MEMBER_ID, group="shipping")
    connection.commit(version, UNKNOWN_MEMBER_ID, group="audit", topic="other")

    assert (connection.traffic.commits, connection.traffic.other_group) == (2, "shipping")
    assert connection.events == [("commit_failed", "REBALANCE_IN_PROGRESS")]


def test_a_commit_in_a_transaction_counts(connection):
    topic = api.TxnOffsetCommitRequest.TxnOffsetCommitRequestTopic
    topics = [topic(name="orders", partitions=[topic.TxnOffsetCommitRequestPartition(committed_offset=5)])]
    connection.exchange(3, api.TxnOffsetCommitRequest(group_id="billing", topics=topics), api.TxnOffsetCommitResponse())

    assert connection.traffic.commits == 1


@pytest.mark.parametrize(("join", "sync", "heartbeat"), [(0, 0, 0), (5, 3, 3), (9, 5, 4)])
def test_a_classic_member_joins_is_evicted_and_joins_again(connection, join, sync, heartbeat):
    connection.join(join, MEMBER_ID_REQUIRED)
    connection.join(join)
    connection.sync(sync, 3, 1)
    for error in (0, REBALANCE_IN_PROGRESS, UNKNOWN_MEMBER_ID, UNKNOWN_MEMBER_ID):
        connection.heartbeat(heartbeat, error)
    connection.join(join)
    connection.sync(sync)

    assert connection.events == [
        *[("rebalancing", ()), ("joined", (1, 3)), ("evicted", "UNKNOWN_MEMBER_ID")],
        *[("rebalancing", ()), ("joined", ())],
    ]


def test_a_member_that_has_left_is_not_evicted_by_its_failed_commits_nor_hidden_by_them(connection):
    for _ in range(MOST_EVENTS):
        connection.commit(9, REBALANCE_IN_PROGRESS)
    member = api.LeaveGroupRequest.MemberIdentity(reason="poll timeout")
    connection.exchange(5, api.LeaveGroupRequest(group_id="billing", members=[member]))
    connection.commit(9, UNKNOWN_MEMBER_ID)

    assert connection.events[MOST_EVENTS:] == [("left", "poll timeout")]


def test_another_group_is_named_only_if_it_subscribes_to_the_topic(connection):
    connection.join(5, group="shipping")
    connection.join(5, group="audit", topic="other")

    assert (connection.traffic.other_group, connection.events) == ("shipping", [])


def test_a_member_of_the_newer_protocol_rebalances_until_it_holds_its_target(connection):
    connection.group_heartbeat(0, held=[], target=[0, 1])
    connection.group_heartbeat(1, held=[0, 1])
    connection.group_heartbeat(1, target=[0, 1])
    connection.group_heartbeat(1, target=[1])
    connection.group_heartbeat(1)
    connection.group_heartbeat(1, held=[1])
    connection.group_heartbeat(2, error=FENCED_MEMBER_EPOCH)
    connection.group_heartbeat(0, held=[], target=[])
    connection.group_heartbeat(-1, target=[])

    assert connection.events == [
        *[("rebalancing", ()), ("joined", (0, 1)), ("rebalancing", ()), ("joined", (1,))],
        *[("evicted", "FENCED_MEMBER_EPOCH"), ("rebalancing", ()), ("joined", ()), ("left", ())],
    ]


def test_every_address_of_a_node_becomes_the_relays_and_nothing_else_changes(connection):
    def responses(first, second):
        node, broker = api.FetchResponse.NodeEndpoint, api.metadata.MetadataResponse.MetadataResponseBroker
        listed = [broker(host="127.0.0.1", port=port) for port in (first, second, 9003)]
        messages = [
            (api.metadata.MetadataResponse(brokers=listed), 1),
            (api.metadata.MetadataResponse(brokers=listed), 12),
            (api.metadata.FindCoordinatorResponse(host="127.0.0.1", port=second), 2),
            (api.FetchResponse(node_endpoints=[node(host="127.0.0.1", port=first)]), 16),
        ]
        return b"".join(connection._framed(*message) for message in messages)

    forwarded = b"".join(map(connection.reader.readdressed, connection.pieces(responses(9001, 9002))))

    assert forwarded == responses(40001, 40002) != responses(9001, 9002)


def test_a_version_that_is_too_new_is_noted_as_unreadable_and_addresses_are_still_replaced(connection):
    connection.reader.guarded(connection.reader.from_client, struct.pack(">ihhih", 10, 1, 99, 1, -1), 0)

    assert [kind for kind, _ in connection.events] == ["unreadable"]
    assert connection.reader.readdressed(b"\0\0\0\x0d127.0.0.1" + (9001).to_bytes(4)).endswith((40001).to_bytes(4))


@pytest.mark.parametrize(
    ("key", "version", "events"),
    [
        (1, 99, [("unreadable", "FetchRequest v99")]),
        (8, 99, [("unreadable", "OffsetCommitRequest v99")]),
        (12, 99, [("membership_unread", "HeartbeatRequest v99")]),
        (88, 0, [("membership_unread", "StreamsGroupHeartbeat")]),
        (9, 99, []),
        (3, 12, []),
        (999, 0, []),
    ],
    ids=["fetch", "commit", "heartbeat", "streams", "offset fetch", "metadata cut short", "unknown"],
)
def test_a_request_that_cannot_be_read_costs_only_what_it_carries(key, version, events):
    connection = Connection(0, protocol := KafkaProtocol("orders", ORDERS, "billing"))
    for _ in range(2):
        connection.reader.guarded(connection.reader.from_client, struct.pack(">ihhih", 10, key, version, 77, -1), 0)
    connection.fetch(12, 10, BATCH)
    connection.commit(9)

    assert (connection.reader.reads, connection.events, connection.traffic.fetched) == (True, events, {2: 10})
    assert connection.traffic.commits == (3 if key == 8 else 1)
    assert (protocol.offsets.complete, connection.activity.slots.unread) == (key not in (1, 8), key in (12, 88))


def test_a_fetch_session_that_began_before_the_topic_was_known_is_read_on():
    connection = Connection(0, KafkaProtocol("orders", None, "billing"))
    connection.fetch(16, 0, b"")
    connection.reader.read_as(KafkaProtocol("orders", ORDERS, "billing"))
    connection.fetch(16, None, b"")
    connection.fetch(16, None, BATCH)
    connection.fetch(16, 40, b"")

    assert (connection.events, connection.traffic.fetched) == ([], {2: 40})


@pytest.mark.parametrize(("topic", "slots"), [("orders", 1), ("refunds", 0)])
def test_only_a_member_that_subscribes_to_the_topic_is_a_slot(connection, topic, slots):
    connection.join(5, topic=topic)
    connection.sync(3)

    assert connection.events == [("rebalancing", ()), ("joined", ())]
    assert len(connection.activity.slots.totals(1)) == slots


def test_a_member_has_yet_to_fetch_from_a_rebalance_until_it_asks_for_its_partitions(connection):
    def yet_to_fetch():
        return [slot.yet_to_fetch for slot in connection.activity.slots.totals(0)]

    connection.group_heartbeat(0, target=[2])
    assert yet_to_fetch() == [True]
    connection.group_heartbeat(1, held=[2])
    assert yet_to_fetch() == [True]
    connection.fetch(16, 0, b"")
    assert yet_to_fetch() == [False]
    connection.group_heartbeat(1, target=[])
    assert yet_to_fetch() == [True]
    connection.group_heartbeat(2, held=[])
    assert yet_to_fetch() == [False]


def name_topics(connection):
    topic = api.MetadataResponse.MetadataResponseTopic
    topics = [topic(name="orders", topic_id=ORDERS), topic(name="other", topic_id=OTHER)]
    connection.exchange(12, api.MetadataRequest(topics=None), api.MetadataResponse(topics=topics))


@pytest.mark.parametrize("version", [11, 16])
def test_other_topics_are_named_with_the_group_that_reads_them(connection, version):
    name_topics(connection)
    connection.fetch(version, 0, b"")
    connection.fetch(version, 0, b"", topic="other")
    connection.join(5, group="retries", topic="orders-retry")
    assert connection.traffic.other_queues == {"other": "", "orders-retry": "retries"}

    connection.commit(10, group="audit", topic="other")
    connection.fetch(version, 0, b"", topic="other")
    assert connection.traffic.other_queues == {"other": "audit", "orders-retry": "retries"}


@pytest.mark.parametrize("version", [3, 9, 13])
def test_published_records_are_counted_by_topic(connection, version):
    name_topics(connection)
    topic = api.ProduceRequest.TopicProduceData
    partitions = [topic.PartitionProduceData(index=n, records=batch(0, 2 + n)) for n in range(2)]
    name = {"name": "other"} if version < 13 else {"topic_id": OTHER}
    connection.exchange(version, api.ProduceRequest(topic_data=[topic(**name, partition_data=partitions)]))
    connection.exchange(99, struct.pack(">hhih", 0, 99, 1, -1))

    assert (connection.traffic.published_to, connection.events) == ({"other": 5}, [])


def test_a_fetch_session_may_begin_before_the_service_has_made_the_topic():
    connection = Connection(0, KafkaProtocol("orders", None, "billing"))
    connection.fetch(16, 0, b"")
    connection.reader.read_as(KafkaProtocol("orders", ORDERS, "billing"))
    for offset in (None, 40):
        connection.fetch(16, offset, BATCH)

    assert (connection.traffic.fetched, connection.traffic.reread) == ({2: 40}, {})
