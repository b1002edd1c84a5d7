"""Our record batches against kafka-python's own builder."""

from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_queuelag import Message, UsageError
from pytest_queuelag.brokers.clients import Outgoing
from pytest_queuelag.brokers.kafka.cluster import KafkaCluster
from pytest_queuelag.brokers.kafka.records import Encoder

# After our package, which silences a warning that kafka-python gives on import.
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder  # isort: skip

MESSAGES = st.builds(
    Message,
    st.binary(max_size=300),
    key=st.none() | st.binary(max_size=80),
    headers=st.dictionaries(st.text(max_size=8), st.none() | st.binary(max_size=70), max_size=3),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(MESSAGES, min_size=1, max_size=3), st.integers(1, 90), st.integers(0, 10**9), st.integers(1, 30_000))
def test_a_batch_is_byte_for_byte_the_librarys_and_as_full_as_its_limit_allows(messages, count, first, limit):
    waiting = deque(Outgoing(first + n, first * n, messages[n // 2 % len(messages)]) for n in range(count))
    everything = list(waiting)

    taken, batch = Encoder("run").encode(waiting, limit, 7, 1, 99)

    def built(outgoings):
        builder = DefaultRecordBatchBuilder(2, 0, False, 7, 1, 99, 2**30)
        for number, (id, due, message) in enumerate(outgoings):
            ours = [("queuelag-run", b"run"), ("queuelag-id", b"%d" % id), ("queuelag-due", b"%d" % due)]
            now = DefaultRecordBatch(batch).first_timestamp
            builder.append(number, now, message.key, message.body, [*message.headers.items(), *ours])
        return bytes(builder.build())

    assert batch == built(taken)
    assert [*taken, *waiting] == everything
    assert len(batch) <= limit or len(taken) == 1
    assert not waiting or len(built([*taken, waiting[0]])) > limit


@pytest.mark.parametrize(("number", "codec"), list(enumerate(["gzip", "snappy", "lz4", "zstd"], 1)))
def test_a_compressed_batch_is_smaller_and_reads_back(number, codec):
    bodies = [b"order %d " % n * 100 for n in range(100)]
    waiting = deque(Outgoing(n, 0, Message(body)) for n, body in enumerate(bodies))

    _, encoded = Encoder("run", codec).encode(waiting, 2**20, 7, 1, 99)

    batch = DefaultRecordBatch(encoded)
    assert (batch.compression_type, batch.validate_crc(), batch.size_in_bytes) == (number, True, len(encoded))
    assert [record.value for record in batch] == bodies
    assert len(encoded) < sum(map(len, bodies)) / 5


def test_a_locust_user_gets_the_queues_codec_and_an_unknown_one_is_refused():
    def target(codec):
        return KafkaCluster.publish_target("kafka://127.0.0.1:9092", "orders", options={"compression": codec})

    assert target("lz4").compression == "lz4"
    with pytest.raises(UsageError, match=r"compression.*'zstd'"):
        target("zip")
