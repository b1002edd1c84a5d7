"""What a group's commits pass unprocessed, on conversations like those of librdkafka, kafka-python and Java."""

import struct

import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from pytest_queuelag.brokers.kafka.clients import library as api
from pytest_queuelag.brokers.kafka.traffic.offsets import GroupOffsets
from pytest_queuelag.brokers.kafka.traffic.wire import KafkaProtocol
from tests.brokers.kafka.traffic.test_wire import ORDERS, REBALANCE_IN_PROGRESS, Connection, batch

JAVA, LIBRDKAFKA = ("apache-kafka-java", "4.1.1"), ("confluent-kafka-python", "2.16.2-rdkafka-2.16.0")
OFFSET_OUT_OF_RANGE = 1


class Member(Connection):
    def __init__(self, protocol, software=JAVA):
        super().__init__(0, protocol)
        name, version = software
        self.exchange(3, api.ApiVersionsRequest(client_software_name=name, client_software_version=version))

    @property
    def passed(self):
        return self.traffic.skipped, self.traffic.maybe_skipped, self.traffic.retried

    def gets(self, *spans, log_start=0, error=0, records=None):
        """Fetches from the start of each span, the first for partition 0, and gets the records up to its end."""
        asked, given = api.FetchRequest.FetchTopic, api.FetchResponse.FetchableTopicResponse
        wanted, answers = [], []
        for number, (start, end) in ((n, span) for n, span in enumerate(spans) if span):
            wanted.append(asked.FetchPartition(partition=number, fetch_offset=start))
            data = records or (batch(start, end - start) if end > start else b"")
            answers.append(
                given.PartitionData(partition_index=number, error_code=error, log_start_offset=log_start, records=data)
            )
        request = api.FetchRequest(topics=[asked(topic="orders", partitions=wanted)])
        self.exchange(12, request, api.FetchResponse(responses=[given(topic="orders", partitions=answers)]))

    def commits(self, *offsets, error=0):
        asked = api.OffsetCommitRequest.OffsetCommitRequestTopic
        given = api.OffsetCommitResponse.OffsetCommitResponseTopic
        numbered = list(enumerate(offsets))
        wanted = [asked.OffsetCommitRequestPartition(partition_index=n, committed_offset=at) for n, at in numbered]
        answers = [given.OffsetCommitResponsePartition(partition_index=n, error_code=error) for n, _ in numbered]
        request = api.OffsetCommitRequest(group_id="billing", topics=[asked(name="orders", partitions=wanted)])
        self.exchange(8, request, api.OffsetCommitResponse(topics=[given(name="orders", partitions=answers)]))

    def is_assigned(self, committed, version=7):
        self.join(5)
        self.sync(3, 0)
        response = api.OffsetFetchResponse
        if version < 8:
            topic = response.OffsetFetchResponseTopic
            partitions = [topic.OffsetFetchResponsePartition(committed_offset=committed)]
            answer = response(topics=[topic(name="orders", partitions=partitions)])
        else:
            group = response.OffsetFetchResponseGroup
            topic = group.OffsetFetchResponseTopics
            partitions = [topic.OffsetFetchResponsePartitions(committed_offset=committed)]
            answer = response(groups=[group(group_id="billing", topics=[topic(name="orders", partitions=partitions)])])
        self.exchange(version, api.OffsetFetchRequest(group_id="billing" if version < 8 else ""), answer)

    def looks_up_the_end(self, end, epoch):
        asked, given = api.ListOffsetsRequest.ListOffsetsTopic, api.ListOffsetsResponse.ListOffsetsTopicResponse
        wanted = [asked.ListOffsetsPartition(timestamp=-1, current_leader_epoch=epoch)]
        answer = given(name="orders", partitions=[given.ListOffsetsPartitionResponse(offset=end)])
        request = api.ListOffsetsRequest(topics=[asked(name="orders", partitions=wanted)])
        self.exchange(7, request, api.ListOffsetsResponse(topics=[answer]))


@pytest.fixture
def group():
    return KafkaProtocol("orders", ORDERS, "billing")


def test_a_seek_skips_what_was_never_fetched_and_maybe_what_was(group):
    member = Member(group)
    member.gets((0, 10))
    member.commits(4)
    member.commits(30, error=REBALANCE_IN_PROGRESS)
    member.commits(25)
    assert member.passed == (0, 0, 0)

    member.gets((25, 25))
    assert member.passed == (15, 6, 0)


def test_records_that_are_fetched_after_all_were_not_skipped(group):
    member = Member(group)
    member.gets((0, 0))
    member.gets((20, 21))
    member.commits(21)
    member.gets((5, 15))

    assert member.traffic.skipped == 10


@pytest.mark.parametrize("version", [7, 9])
def test_a_member_that_starts_at_the_end_skips_what_the_group_had_left(group, version):
    member = Member(group)
    member.is_assigned(10, version)
    member.gets((50, 52))
    member.commits(52)

    assert member.passed == (40, 0, 0)


def test_records_older_than_the_run_are_not_skipped():
    member = Member(KafkaProtocol("orders", ORDERS, "billing", offsets=GroupOffsets([50])))
    member.is_assigned(10)
    member.gets((50, 52))
    member.commits(52)

    assert member.passed == (0, 0, 0)


def test_a_member_may_go_on_from_where_another_stopped(group):
    first, second = Member(group), Member(group)
    first.is_assigned(0)
    first.gets((0, 30))
    second.is_assigned(0)
    second.gets((20, 40))  # from an offset that the first had kept in a database
    second.commits(40)
    first.is_assigned(90)  # after a member outside the relay
    first.gets((90, 95))
    first.commits(95)

    assert first.passed == second.passed == (0, 0, 0)


def test_what_retention_has_deleted_is_not_skipped(group):
    member = Member(group, LIBRDKAFKA)
    member.gets((0, 10))
    member.gets((10, 10), error=OFFSET_OUT_OF_RANGE, log_start=-1)
    member.looks_up_the_end(60, epoch=0)
    member.commits(60)
    member.gets((60, 70), log_start=60)
    member.commits(70)

    assert member.passed == (0, 0, 0)


def test_nothing_counts_once_fetches_may_have_gone_unseen(group):
    member, unreadable = Member(group), Member(group)
    member.gets((0, 10))
    unreadable.reader.guarded(unreadable.reader.from_client, struct.pack(">ihhih", 10, 1, 99, 1, -1), 0)
    member.gets((20, 30))
    member.commits(30)

    assert member.passed == (0, 0, 0)


@pytest.mark.parametrize(
    ("software", "epoch", "commits_after", "passed"),
    [
        pytest.param(LIBRDKAFKA, 0, [12], (18, 0, 0), id="a seek, and a commit that shows where it was"),
        pytest.param(LIBRDKAFKA, 0, [], (0, 25, 0), id="a seek"),
        pytest.param(LIBRDKAFKA, -1, [12], (0, 0, 0), id="watermarks"),
        pytest.param(JAVA, 0, [12], (0, 0, 0), id="end offsets"),
    ],
)
def test_a_lookup_of_the_end_by_a_client_that_has_fetched_everything(group, software, epoch, commits_after, passed):
    member = Member(group, software)
    member.gets((0, 30))
    member.commits(5)
    member.looks_up_the_end(30, epoch)
    member.gets((30, 32))
    for offset in [*commits_after, 32]:
        member.commits(offset)

    assert member.passed == passed


def test_a_seek_to_a_watermark_shows_in_a_fetch_that_is_thrown_away(group):
    member = Member(group, LIBRDKAFKA)
    member.gets((0, 30))
    member.commits(5)
    member.looks_up_the_end(30, epoch=-1)
    member.gets((30, 31))
    member.gets((30, 32))
    member.commits(32)

    assert member.passed == (0, 25, 0)


def test_a_seek_that_was_never_committed_skips_nothing(group):
    first, second = Member(group, LIBRDKAFKA), Member(group, LIBRDKAFKA)
    first.gets((0, 30))
    first.looks_up_the_end(30, epoch=0)
    first.commits(12)
    second.is_assigned(12)
    second.gets((12, 35))
    second.commits(35)

    assert first.passed == second.passed == (0, 0, 0)


@pytest.mark.parametrize("software", [JAVA, LIBRDKAFKA])
@pytest.mark.parametrize(("rewinds", "retried"), [(1, 0), (2, 1), (9, 1)])
def test_a_record_that_is_tried_again_and_again_counts_at_the_commit_past_it(group, software, rewinds, retried):
    member = Member(group, software)
    member.gets((0, 10))
    for _ in range(rewinds):
        member.gets((7, 10))
        member.commits(7)
    assert member.passed == (0, 0, 0)

    member.commits(10)
    assert (member.passed, member.traffic.retried_at) == ((0, 0, retried), ((0, 7),) * retried)


def test_partitions_that_are_rewound_with_a_failing_record_count_once(group):
    member = Member(group)
    member.gets((0, 10), (0, 10))
    for other in (2, 2, 2, 5, 5, 5):
        member.gets((7, 10), (other, 10))
    member.commits(10, 10)

    assert (member.traffic.retried, member.traffic.retried_at) == (1, ((0, 7), (1, 2)))


def test_the_rewinds_of_rebalances_are_no_retries(group):
    member = Member(group)
    for _ in range(4):
        member.is_assigned(7)
        member.gets((7, 10))
    member.commits(10)

    assert member.passed == (0, 0, 0)


def test_the_rewinds_of_a_client_that_pauses_are_no_retries(group):
    member = Member(group, LIBRDKAFKA)
    member.gets((0, 10), (0, 10))
    for other in (1, 2, 3):
        member.gets((0, 10), (other, 10))
    for _ in range(3):
        member.gets((0, 10))
    member.commits(10, 10)

    assert member.passed == (0, 0, 0)


def records(*offsets, run="cafe"):
    """A batch from offset 0, in which each record's id is 100 more than its offset."""
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**20)
    for offset in offsets:
        builder.append(
            offset, 0, b"key", b"", [("queuelag-run", run.encode()), ("queuelag-id", b"%d" % (100 + offset))]
        )
    return bytes(builder.build())


@pytest.mark.parametrize(("run", "ids"), [("cafe", [101, 102, 105]), ("", [])])
def test_the_ids_of_a_compacted_topic_are_those_of_the_last_fetch_before_the_commit(run, ids):
    member = Member(KafkaProtocol("orders", ORDERS, "billing", run))
    member.gets((1, 6), records=records(0, 1, 2, 3, 4, 5))
    member.commits(3)
    member.is_assigned(3)
    member.gets((3, 8), records=records(2, 5, 7))
    member.commits(6)
    member.gets((7, 9), records=records(8, run="other"))
    member.commits(9)

    assert member.activity.fetched_ids == ids


@pytest.mark.parametrize(
    ("client_id", "seconds"),
    [(b"shop-4f2a-StreamThread-1-consumer", 30), (b"connector-consumer-shop-0", 60), (b"consumer-shop-1", 0)],
)
def test_a_client_id_can_name_a_framework_that_commits_rarely(client_id, seconds):
    connection = Connection(0)
    request = struct.pack(">hhih", api.ApiVersionsRequest.API_KEY, 0, 1, len(client_id)) + client_id

    connection.reader.from_client(struct.pack(">i", len(request)) + request, 0)

    assert connection.traffic.default_commit_interval == seconds
