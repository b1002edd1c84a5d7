"""What the pacer hands to a publisher, against what the source and the schedule give for each id alone."""

from collections import Counter

import pytest

from pytest_queuelag import Message, idle, keyed, mix, preload, retry, steady
from pytest_queuelag.load.messages import source_of

from .test_pacer import Bench

SOURCES = {
    "constant": source_of(Message(b"body", key="one")),
    "keyed": keyed(Message(b"body", key="replaced", priority=3), keys=5000, skew=0.8),
    "keyed function": keyed(lambda n: Message({"n": n}, priority=n % 2 or None), keys=["a", "b", "c"]),
    "mix": mix(order=(3, keyed(10, keys=7)), report=(1, 50)),
    "mix in stock": mix(order=(3, Message(b"order", key="k", priority=2)), other=(1, mix(a=(1, 5), b=(2, 50)))),
    "keyed mix": keyed(mix(order=(3, 10), report=(1, 50)), keys=9),
}


class Keeping(Bench):
    def __init__(self, *args, **options):
        self.outgoing = []
        super().__init__(*args, **options)

    def send(self, batch):
        assert [batch[0], *batch[1:]] == list(batch)
        self.outgoing += batch
        super().send(batch)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_each_message_and_its_resend_have_the_key_body_and_due_time_of_their_id(source):
    refused = set()

    def once_in_seven(now, id):
        return id % 7 == 0 and id not in refused and not refused.add(id)

    bench = Keeping(steady(4000, 0.7), source=source, refuse=once_in_seven, on_refusal=retry())

    ids = sorted([*range(2800), *range(0, 2800, 7)])
    assert sorted(bench.outgoing, key=lambda each: each.id) == [(id, id * 250, source(id)) for id in ids]
    assert (bench.last.confirmed, bench.last.refusals) == (2800, 400)
    assert bench.last.bytes == sum(len(source(id).body) for id in range(2800))
    labels = {id: (source(id).type, source(id).priority) for id in range(2800)}
    assert {id: kind[:2] for report in bench.reports for id, kind in report.kinds} == {
        id: label for id, label in labels.items() if label != (None, None)
    }


@pytest.mark.parametrize("messages", [2**20, keyed(2**20, keys=9), lambda n: bytes(2**20)])
def test_no_more_than_one_message_goes_beyond_32_mib_in_flight(messages):
    assert Bench(steady(100, 1), source=source_of(messages), blocked=(0, 2)).most_in_flight == 33


@pytest.mark.parametrize(("cost", "size"), [(1e-6, 2000), (4.999e-6, 1000), (1e-4, 500)])
def test_a_batch_is_as_many_messages_as_take_a_tick_to_send_from_500_to_2000(cost, size):
    sent = Bench([idle(0.1), preload(20_000)], cost=cost, max_in_flight=20_000).sent

    assert max(Counter(time for _, time in sent).values()) == size


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_load_that_follows_another_gets_the_messages_of_the_later_numbers(source):
    bench = Keeping(steady(1000, 0.1), source=source, first_id=777)

    assert [each.message for each in bench.outgoing] == [source(777 + id) for id in range(100)]
