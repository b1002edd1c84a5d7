"""What every broker must do."""

import pytest

from pytest_queuelag import Message, UsageError, Workers, checks, idle, preload, steady
from pytest_queuelag.recording.causes import ALARM_FAULTS, OUTAGES
from tests.support import plain_clients

AN_OPTION = {"rabbitmq": "type=", "kafka": "partitions=", "redis": "kind=", "sqs": "fifo=", "memory": "overflow="}


class Contract:
    """A subclass chooses the brokers, by parametrizing `broker_cluster`."""

    def test_confirmed_messages_read_as_the_backlog_at_once(self, broker_cluster):
        orders = broker_cluster.queue("orders")
        assert orders.backlog().total == 0
        plain_clients.put(orders, 500)
        assert orders.backlog().total == 500

    def test_a_purge_empties_the_queue_and_counts_what_it_removed(self, broker_cluster):
        orders = broker_cluster.queue("orders")
        plain_clients.put(orders, 7)
        assert (orders.purge(), orders.backlog().total) == (7, 0)

    def test_a_queue_is_removed_after_its_test_and_then_reads_as_unknown(self, broker_cluster):
        orders = broker_cluster.queue("orders")
        plain_clients.put(orders, 3)
        with pytest.raises(UsageError, match="exists"):
            broker_cluster.queue("orders")
        broker_cluster.reset()

        assert orders.backlog().total is None
        assert broker_cluster.queue("orders").backlog().total == 0

    def test_attach_finds_an_existing_queue_only(self, broker_cluster):
        orders = broker_cluster.queue("orders")
        plain_clients.put(orders, 7)
        options = {"group": orders.group} if orders.group else {}

        assert broker_cluster.attach("orders", **options).backlog().total == 7
        with pytest.raises(UsageError, match="'ordres'"):
            broker_cluster.attach("ordres", **options)

    def test_an_option_that_the_broker_lacks_is_refused_by_name(self, broker_cluster):
        wrong = "partitions" if broker_cluster.broker == "rabbitmq" else "type"
        right = AN_OPTION[broker_cluster.broker]
        with pytest.raises(UsageError, match=f"{wrong}=.* {right}"):
            broker_cluster.queue("orders", **{wrong: 1})

    def test_an_unknown_phase_is_refused_before_any_load(self, broker_cluster, queuelag):
        orders = broker_cluster.queue("orders")
        with pytest.raises(UsageError, match=r"after .*'burst'.*'brust'"):
            queuelag.run(orders, steady(100, "1s", name="burst"), expect=checks.drains_within(1, after="brust"))
        assert orders.backlog().total == 0

    def test_the_body_is_the_users_and_ids_and_due_times_travel_in_headers(self, broker_cluster, queuelag):
        orders = broker_cluster.queue("orders")
        run = queuelag.run(
            orders, steady(40, "0.5s"), None, lambda n: Message({"order": n}, headers={"a": "b"}), drain=0
        )
        assert run.counts.confirmed == 20

        seen = sorted(
            (int(headers["queuelag-id"]), int(headers["queuelag-due"]), body, headers["a"])
            for body, headers, _ in plain_clients.read(orders, 20)
        )
        assert seen == [(n, n * 25_000, b'{"order": %d}' % n, "b") for n in range(20)]

    def test_at_a_high_rate_every_message_is_confirmed_and_processed(self, broker_cluster, queuelag):
        rate = 500 if broker_cluster.broker == "sqs" else 5000
        run = queuelag.run(broker_cluster.queue("orders"), steady(rate, "2s"), Workers(1))

        assert run.counts.confirmed == run.counts.processed == 2 * rate

    def test_messages_that_were_there_before_count_as_backlog_and_not_as_ours(self, broker_cluster, queuelag):
        orders = broker_cluster.queue("orders")
        plain_clients.put(orders, 100)
        run = queuelag.run(orders, [preload(50), idle("0.5s")], Workers(2, work="5ms"))

        run.expect(checks.nothing_lost(), checks.drains_within("10s"))
        assert (run.backlog.peak, run.backlog.final, run.counts.processed) == (150, 0, 50)

    def test_a_fault_that_the_broker_lacks_is_refused_by_name(self, broker_cluster):
        (node, *_), lacking = broker_cluster.nodes, {*ALARM_FAULTS, "quota", *OUTAGES} - set(broker_cluster.fault_kinds)
        assert lacking
        for kind in lacking:
            with pytest.raises(UsageError, match=rf"{broker_cluster.title} .* {kind}\(\)"):
                getattr(node if hasattr(node, kind) else broker_cluster, kind)()
