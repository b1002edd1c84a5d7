"""Our record batches against kafka-python's own builder."""

from collections import deque

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_queuelag import Message
from pytest_queuelag.brokers.clients import Outgoing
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
