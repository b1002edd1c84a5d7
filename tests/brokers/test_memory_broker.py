"""The in-memory broker keeps the contract, and has what other tests rely on."""

from contextlib import closing

import pytest

from pytest_queuelag import Workers, checks, preload, steady
from pytest_queuelag.recording.entries import Tally
from pytest_queuelag.waiting import wait_for
from tests.brokers.contract import Contract
from tests.support import plain_clients


@pytest.mark.parametrize("broker_cluster", ["memory"], indirect=True)
class TestContract(Contract):
    pass


def take(receiver):
    return wait_for("a message", lambda: receiver.take(0.1), timeout=10)


def test_a_dead_consumers_message_is_delivered_again_and_acknowledgements_are_counted(memory_broker):
    orders = memory_broker.queue("orders")
    plain_clients.put(orders, 2)
    dying = orders.endpoint.receiver(1)
    assert (take(dying).body, orders.backlog().in_flight) == (b"0", 1)
    dying.abandon()
    wait_for("the consumer to be gone", lambda: orders.backlog().consumers == 0, timeout=10)

    with closing(orders.endpoint.receiver(1)) as receiver:
        receiver.ack(again := take(receiver))
    assert (again.body, orders.backlog().total, orders.tally()) == (b"0", 1, Tally(finished=1, redelivered=1))


def test_a_full_queue_refuses_publishes(memory_broker, queuelag):
    orders = memory_broker.queue("orders", max_length=10, overflow="reject-publish")
    run = queuelag.run(orders, steady(100, "0.3s"), drain=0)

    assert (run.counts.confirmed, run.counts.rejected) == (10, 20)
    run.expect(checks.overflow_rejected())


def test_a_full_queue_drops_its_oldest_messages_as_dead_letters(memory_broker):
    orders = memory_broker.queue("orders", max_length=2, dead_letter=True)
    plain_clients.put(orders, 3)

    assert [body for body, _, _ in plain_clients.read(orders, 3)] == [b"1", b"2"]
    assert plain_clients.read(orders.dead_letter, 3) == [(b"0", {"x-first-death-reason": "maxlen"}, None)]


def test_messages_that_keep_failing_are_dead_lettered(memory_broker, queuelag):
    def handle(message):
        if message.id < 3:
            raise ValueError("poison")

    orders = memory_broker.queue("orders", delivery_limit=1, dead_letter=True)
    run = queuelag.run(orders, preload(10), Workers(1, handler=handle))

    assert (run.counts.processed, run.counts.dead_lettered, orders.dead_letter.backlog().total) == (7, 3, 3)
    run.expect(checks.dead_lettered())


def test_a_memory_alarm_refuses_publishes_and_is_recorded(memory_broker, queuelag):
    orders = memory_broker.queue("orders")
    with memory_broker.memory_alarm():
        run = queuelag.run(orders, steady(20, "1s"), drain=0)

    assert (run.counts.confirmed, run.counts.rejected) == (0, 20)
    run.expect(checks.alarm_raised())


def test_a_killed_node_returns_with_its_messages(memory_broker, queuelag):
    orders = memory_broker.queue("orders")
    with queuelag.start(orders, steady(100, "5m"), Workers(2, work="30ms")) as live:
        live.wait("0.5s")
        with orders.leader().killed():
            assert orders.backlog().total is None
        live.wait("0.5s")
        live.end_load()

    assert live.recording.counts.processed >= live.recording.counts.confirmed > 0
    live.recording.expect(checks.nothing_lost())
