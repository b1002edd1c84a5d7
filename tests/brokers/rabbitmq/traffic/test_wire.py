"""The relay's reader of AMQP, on frames that pika writes and that arrive in pieces of any size."""

import random

import pytest
from pika import frame, spec

from pytest_queuelag.brokers.rabbitmq.traffic.wire import AmqpProtocol
from pytest_queuelag.relay.reading import MOST_NAMES, Activity, Answer, Closer
from tests.support.wording import snapshot

Basic = spec.Basic


class Wire:
    def __init__(self, seed):
        self.activity, self.now, self._random = Activity(1), 0.0, random.Random(seed)
        self.reader = AmqpProtocol("orders", "cafe0123").reader(self.activity, {})
        self.reader.opened(0)
        self.send(self.reader.from_client, frame.ProtocolHeader().marshal())

    @property
    def traffic(self):
        return self.activity.traffic(self.now)

    @property
    def events(self):
        return [event.kind for event in self.activity.events]

    @property
    def answers(self):
        return [(row.id, row.answer) for row in self.activity.answered]

    def send(self, read, data):
        self.now += 0.01
        while data:
            size = self._random.choice([1, 3, 7, 20, 200, 10_000])
            self.reader.guarded(read, data[:size], self.now)
            data = data[size:]

    def client(self, *methods, channel=1):
        self.send(self.reader.from_client, b"".join(frame.Method(channel, method).marshal() for method in methods))

    def server(self, method, channel=1):
        self.send(self.reader.from_server, frame.Method(channel, method).marshal() + frame.Heartbeat().marshal())

    def subscribe(self, queue="orders", tag="a", channel=1, **options):
        self.client(Basic.Consume(queue=queue, **options), channel=channel)
        self.server(Basic.ConsumeOk(tag), channel)

    def deliver(self, tag, id, consumer="a", channel=1, redelivered=False, method=None, **headers):
        body = frame.Method(channel, Basic.Cancel(consumer)).marshal()  # which must not be taken for a frame
        properties = spec.BasicProperties(headers={"queuelag-run": "cafe0123", "queuelag-id": id, **headers})
        method = method or Basic.Deliver(consumer, tag, redelivered, "", "orders")
        frames = frame.Method(channel, method), frame.Header(channel, len(body), properties), frame.Body(channel, body)
        self.send(self.reader.from_server, b"".join(each.marshal() for each in frames))


@pytest.fixture(params=range(5))
def wire(request):
    return Wire(request.param)


def test_each_kind_of_answer(wire):
    wire.subscribe()
    for tag in range(1, 10):
        wire.deliver(tag, 100 + tag, redelivered=tag == 9)
    wire.client(Basic.Ack(2), Basic.Reject(1, requeue=False), Basic.Ack(4, multiple=True))
    wire.client(Basic.Nack(6, multiple=True, requeue=True), Basic.Nack(7, requeue=False), Basic.Reject(8, requeue=True))

    ack, requeue, reject = Answer.ACKNOWLEDGED, Answer.REQUEUED, Answer.REJECTED
    assert dict(wire.answers) == dict(enumerate([reject, ack, ack, ack, requeue, requeue, reject, requeue], 101))
    assert (wire.traffic.delivered, wire.traffic.redelivered, wire.traffic.held) == (9, 1, 1)
    wire.client(Basic.Ack(0, multiple=True))
    assert (wire.traffic.acknowledged, wire.traffic.held) == (4, 0)


def test_channels_other_queues_and_other_runs_are_told_apart(wire):
    wire.subscribe()
    wire.subscribe("refunds", tag="b")
    wire.subscribe(channel=2)
    wire.deliver(1, 10, "b")
    wire.deliver(2, 11)
    wire.deliver(3, 12, **{"queuelag-run": "earlier"})
    wire.deliver(1, "13", channel=2)
    wire.client(Basic.Ack(3, multiple=True))
    wire.client(Basic.Ack(1), channel=2)

    assert [id for id, _ in wire.answers] == [11, 13]
    assert (wire.traffic.delivered, wire.traffic.acknowledged, wire.traffic.subscriptions) == (3, 3, 2)


def test_redelivered_ids_and_purges_of_the_queue_are_noted(wire):
    wire.subscribe()
    for tag in (1, 2, 3):
        wire.deliver(tag, 10 + tag, redelivered=tag == 2)
    wire.client(spec.Queue.Purge(queue="refunds"), spec.Queue.Purge(queue="orders"), spec.Queue.Delete(queue="orders"))
    assert wire.activity.redelivered_ids == [12]
    assert [event.detail for event in wire.activity.events if event.kind == "purged"] == ["queue.purge", "queue.delete"]


def test_a_key_gives_the_lane(wire):
    wire.subscribe()
    for tag, key in enumerate("xyx", 1):
        wire.deliver(tag, tag, **{"queuelag-key": key})
    wire.client(Basic.Ack(3, multiple=True))

    first, second, third = (row.lane for row in wire.activity.answered)
    assert first == third != second


def test_a_prefetch_applies_to_later_subscriptions_and_a_global_one_to_all(wire):
    wire.client(Basic.Qos(prefetch_count=30))
    wire.subscribe()
    wire.client(Basic.Qos(prefetch_count=5))
    assert wire.traffic.prefetch == 30
    wire.client(Basic.Qos(prefetch_count=20, global_qos=True))
    assert wire.traffic.prefetch == 20
    wire.subscribe(tag="b")
    assert wire.traffic.prefetch == 20
    wire.subscribe(channel=2)
    assert wire.traffic.prefetch == 0


def test_automatic_acknowledgement_holds_nothing(wire):
    wire.client(Basic.Consume(queue="orders", consumer_tag="a", no_ack=True, nowait=True))
    wire.deliver(1, 0)

    assert (wire.traffic.delivered, wire.traffic.auto_acked, wire.traffic.held) == (1, 1, 0)


def test_get(wire):
    wire.client(Basic.Get(queue="orders"))
    wire.server(Basic.GetEmpty())
    wire.client(Basic.Get(queue="orders"))
    wire.deliver(1, 7, method=Basic.GetOk(1, False, "", "orders", 0))
    wire.client(Basic.Ack(1), Basic.Publish(routing_key="results"))

    assert (wire.answers, wire.traffic.subscriptions, wire.traffic.published) == ([(7, Answer.ACKNOWLEDGED)], 0, 1)


def test_a_subscription_without_a_name_is_to_the_queue_that_was_declared_last(wire):
    wire.client(spec.Queue.Declare(queue="orders"))
    wire.subscribe("")

    assert wire.traffic.subscriptions == 1


def closing(text):
    return spec.Channel.Close(406, text, 0, 0)


@pytest.mark.parametrize(
    ("end", "kind"),
    [
        (lambda wire: wire.server(closing("PRECONDITION_FAILED - unknown delivery tag 3")), "unknown_ack"),
        (lambda wire: wire.server(closing("delivery acknowledgement on channel 1 timed out")), "ack_timeout"),
        (lambda wire: wire.server(spec.Connection.Close(320, "CONNECTION_FORCED", 0, 0), 0), "closed_by_broker"),
        (lambda wire: wire.client(closing("bye")), "closed_by_consumer"),
        (lambda wire: wire.reader.closed(Closer.CLIENT, 1), "closed_by_consumer"),
        (lambda wire: wire.reader.closed(Closer.RELAY, 1), "cut"),
        (lambda wire: wire.reader.closed(Closer.SERVER, 1), "closed_by_broker"),
        (lambda wire: wire.reader.closed(Closer.SERVER, 10), "missed_heartbeats"),
    ],
)
def test_the_end_of_a_channel_is_noted_once_with_its_reason(wire, end, kind):
    wire.client(spec.Connection.TuneOk(heartbeat=5), channel=0)
    wire.subscribe()
    wire.deliver(1, 0)
    end(wire)
    wire.reader.closed(Closer.CLIENT, 11)

    assert (wire.events, wire.traffic.held, wire.traffic.subscriptions) == (["joined", kind], 0, 0)


def test_cancelling_and_blocking(wire):
    wire.server(spec.Connection.Blocked("low on memory"), 0)  # a connection that only publishes may be blocked
    wire.subscribe()
    wire.server(spec.Connection.Blocked("low on memory"), 0)
    wire.server(spec.Connection.Unblocked(), 0)
    wire.server(Basic.Cancel("a"))
    wire.subscribe()
    wire.client(Basic.Cancel("a", nowait=True))

    assert (wire.events, wire.traffic.subscriptions) == (["joined", "blocked", "unblocked", "cancelled", "joined"], 0)


def test_a_message_is_passed_over_once_later_ones_have_long_been_answered(wire):
    wire.subscribe()
    for tag in (1, 2, 3):
        wire.deliver(tag, tag)
    wire.client(Basic.Ack(2))

    assert [wire.activity.traffic(moment).passed_over for moment in (1, 3)] == [0, 1]


def test_another_protocol_is_noted_as_unreadable():
    reader = AmqpProtocol("orders", "cafe0123").reader(activity := Activity(1), {})
    reader.guarded(reader.from_client, b"AMQP\x03\x01\x00\x00", 0)

    assert [event.kind for event in activity.events] == ["unreadable"]
    snapshot(activity.events[0].detail)


def test_other_queues_are_named_but_not_those_that_the_broker_names(wire):
    for queue in ("orders", "refunds", "amq.rabbitmq.reply-to"):
        wire.subscribe(queue, tag=queue)
    wire.client(Basic.Get(queue="polled"))
    wire.server(Basic.GetEmpty())

    assert wire.traffic.other_queues == {"refunds": "", "polled": ""}


def test_publishes_are_counted_by_exchange_or_queue_for_a_bounded_number_of_names(wire):
    wire.client(Basic.Publish(exchange="events", routing_key="paid"), Basic.Publish(routing_key="amq.gen-1"))
    wire.client(*[Basic.Publish(routing_key="dead")] * 2)
    assert wire.traffic.published_to == {"events": 1, "dead": 2}

    wire.client(*[Basic.Publish(routing_key=f"q{n}") for n in range(MOST_NAMES)], Basic.Publish(routing_key="dead"))
    assert (len(wire.traffic.published_to), wire.traffic.published_to["dead"]) == (MOST_NAMES, 3)


def test_a_prefetch_for_each_subscription_lifts_the_global_one(wire):
    wire.client(Basic.Qos(prefetch_count=2, global_qos=True), Basic.Qos(prefetch_count=40))
    wire.subscribe()

    assert wire.traffic.prefetch == 40


def test_answers_and_publishes_in_a_transaction_count_at_its_commit(wire):
    wire.client(spec.Tx.Select())
    wire.subscribe()
    for tag in (1, 2, 3):
        wire.deliver(tag, tag)
    wire.client(Basic.Ack(2, multiple=True), Basic.Publish(routing_key="results"))
    assert (wire.traffic.acknowledged, wire.traffic.held, wire.traffic.published) == (0, 3, 0)

    wire.client(spec.Tx.Rollback(), Basic.Reject(1), Basic.Ack(2), Basic.Publish(routing_key="results"))
    wire.client(spec.Tx.Select(), spec.Tx.Commit(), Basic.Ack(3))
    assert (wire.traffic.held, wire.traffic.published_to) == (1, {"results": 1})

    wire.client(closing("bye"))
    assert wire.answers == [(1, Answer.REQUEUED), (2, Answer.ACKNOWLEDGED)]
