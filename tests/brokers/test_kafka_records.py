"""Our record batches against kafka-python's own builder."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_queuelag import Message, UsageError
from pytest_queuelag.brokers.clients import Outgoing
from pytest_queuelag.brokers.columns import Columns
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
    everything = [Outgoing(first + n, first * n, messages[n // 2 % len(messages)]) for n in range(count)]
    encoder = Encoder("run")
    waiting = encoder.records(Columns.of(everything[:5])) + encoder.records(Columns.of(everything[5:]))

    taken, batch = encoder.encode(waiting, limit, 7, 1, 99)

    def built(outgoings):
        builder = DefaultRecordBatchBuilder(2, 0, False, 7, 1, 99, 2**30)
        for number, (id, due, message) in enumerate(outgoings):
            ours = [("queuelag-run", b"run"), ("queuelag-id", b"%d" % id), ("queuelag-due", b"%d" % due)]
            now = DefaultRecordBatch(batch).first_timestamp
            builder.append(number, now, message.key, message.body, [*message.headers.items(), *ours])
        return bytes(builder.build())

    assert batch == built(everything[: len(taken)])
    assert [record[0] for record in taken + waiting] == list(range(first, first + count))
    assert len(batch) <= limit or len(taken) == 1
    assert not waiting or len(built(everything[: len(taken) + 1])) > limit


@settings(derandomize=True, max_examples=25, deadline=None)
@given(MESSAGES, st.lists(st.none() | st.binary(max_size=70), min_size=1, max_size=9), st.integers(0, 10))
def test_the_library_reads_each_records_own_key_id_and_due_time_where_they_gain_a_digit(message, keys, digits):
    ids = range(max(0, 10**digits - 50), 10**digits + 50)
    due_us, keys = [id * 100 for id in ids], [keys[id % len(keys)] for id in ids]
    encoder = Encoder("run")

    _, encoded = encoder.encode(encoder.records(Columns(ids, due_us, [message] * len(ids), keys)), 2**20, 7, 1, 99)

    batch = DefaultRecordBatch(encoded)
    assert batch.validate_crc()
    assert [(record.offset, record.key, record.value, record.headers[-2:]) for record in batch] == [
        (n, key, message.body, [("queuelag-id", str(id).encode()), ("queuelag-due", str(due).encode())])
        for n, (id, due, key) in enumerate(zip(ids, due_us, keys, strict=True))
    ]


@pytest.mark.parametrize(("number", "codec"), list(enumerate(["gzip", "snappy", "lz4", "zstd"], 1)))
def test_a_compressed_batch_is_smaller_and_reads_back(number, codec):
    bodies = [b"order %d " % n * 100 for n in range(100)]
    encoder = Encoder("run", codec)
    waiting = encoder.records(Columns.of([Outgoing(n, 0, Message(body)) for n, body in enumerate(bodies)]))

    _, encoded = encoder.encode(waiting, 2**20, 7, 1, 99)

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
