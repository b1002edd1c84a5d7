"""Nodes and consumers that fail under load."""

from collections import Counter

from pytest_queuelag import Message, Workers, checks, preload, steady
from pytest_queuelag.recording.entries import Sample, Sent
from pytest_queuelag.waiting import wait_for
from tests.support import plain_clients
from tests.support.judging import fails, statuses

PLENTY = steady(50, "10m")


def confirmed(live):
    return live.sent.confirmed


def await_confirms(live, more=50):
    target = confirmed(live) + more
    wait_for("publishing to go on", lambda: confirmed(live) >= target, timeout=60)


def await_catching_up(live):
    """Publishers, workers and the sampler all work, as things are now."""
    await_confirms(live)
    since = live.sent.at
    wait_for("a low backlog", lambda: live.sample.at > since and live.sample.total in range(25), timeout=60)


def test_everything_fails_over_when_the_leader_is_killed(broker_cluster, queuelag):
    orders, parked = broker_cluster.queue("orders"), broker_cluster.queue("parked")
    plain_clients.put(parked, 200)
    leader, address = orders.leader(), orders.leader().url
    with queuelag.start(orders, PLENTY, Workers(2)) as live:
        live.wait("1s")
        with leader.killed():
            await_catching_up(live)
            assert orders.leader() is not leader
        live.wait("1s")
        live.end_load()

    live.recording.expect(checks.nothing_lost(), checks.publishers_resume("5s"), checks.recovers_within("15s"))
    assert live.recording.faults["killed"].node == leader.name
    assert leader.url == address
    assert broker_cluster.serves(leader.index)
    assert parked.backlog().total == 200


def test_with_two_nodes_down_confirms_stop_and_then_resume(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")
    with queuelag.start(orders, PLENTY, Workers(2)) as live:
        live.wait("1s")
        with broker_cluster.nodes[1].killed(), broker_cluster.nodes[2].killed() as second:
            live.wait("0.5s")
            before = confirmed(live)
            live.wait("2s")
            assert confirmed(live) == before
        await_confirms(live)
        live.end_load()
    run = live.recording

    run.expect(checks.publishers_blocked(within="3s"), checks.publishers_resume("20s"), checks.nothing_lost())
    fails(run, checks.never_blocked(during=second))
    assert list(run.faults) == ["killed-1", "killed-2"]


def test_a_frozen_leader_never_reads_as_drained(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")
    with queuelag.start(orders, preload(200), Workers(0), drain="1s") as live:  # noqa: SIM117
        with orders.leader().frozen():
            assert orders.backlog().total in (200, None)
            live.wait("2s")
    run = live.recording

    assert {sample.total for sample in run.history.all(Sample)} == {200, None}
    assert statuses(run, checks.drains_within("1s"), checks.nothing_lost()) == ["fail", "pass"]


def test_an_isolated_leader_is_replaced(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")
    leader = orders.leader()
    pauses = leader.logs(10**6).count("awaiting recovery")
    with queuelag.start(orders, PLENTY, Workers(2)) as live:
        live.wait("1s")
        with leader.isolated():
            await_catching_up(live)
            if broker_cluster.broker == "rabbitmq" and broker_cluster.admin.series < (4, 2):
                wait_for("it to pause", lambda: leader.logs(10**6).count("awaiting recovery") > pauses, timeout=60)
        await_confirms(live, 10)
        live.end_load()

    live.recording.expect(checks.nothing_lost(), checks.publishers_resume("10s"))


def test_a_rolling_restart_loses_nothing(broker_cluster, queuelag):
    with queuelag.start(broker_cluster.queue("orders"), PLENTY, Workers(2)) as live:
        live.wait("1s")
        broker_cluster.rolling_restart()
        await_confirms(live, 10)
        live.end_load()
    run = live.recording

    run.expect(checks.nothing_lost(), checks.recovers_within("20s"))
    assert Counter(fault.kind for fault in run.faults.values()) == {"rolling_restart": 1, "stopped": 3}


def test_a_classic_queue_is_unavailable_while_its_node_is_down(rabbitmq_cluster, queuelag):
    orders = rabbitmq_cluster.queue("orders", type="classic")
    with queuelag.start(orders, [preload(200), PLENTY], Workers(0), drain=0) as live:
        with orders.leader().stopped():
            before = confirmed(live)
            assert orders.backlog().total is None
            live.wait("1s")
            assert confirmed(live) == before
        await_confirms(live, 10)
        live.end_load()
    run = live.recording

    assert run.history.all(Sent)[-1].rejected > 0
    assert run.counts.lost == 0
    assert run.counts.confirmed <= orders.backlog().total <= run.counts.confirmed + run.counts.unknown


def test_consumers_that_pause_die_and_scale(broker_cluster, queuelag):
    with queuelag.start(broker_cluster.queue("orders"), steady(100, "10m"), Workers(2, work="5ms")) as live:
        live.wait("1s")
        with live.consumers_paused():
            live.wait("2s")
        live.wait("2s")
        with live.consumers_killed():
            live.wait("1s")
        live.scale(4)
        live.wait("2s")
        live.end_load()
    run = live.recording

    run.expect(checks.nothing_lost(), checks.recovers_within("20s", after="consumers_killed"), checks.never_blocked())
    fails(run, checks.consumers_progress(stall="1s", during="consumers_paused"))
    fails(run, checks.recovers_within("0.1s", after="consumers_paused"))
    assert run.counts.processed == run.counts.planned
    assert [sample.consumers for sample in run.history.all(Sample)][-1] == 4


def test_work_that_a_killed_consumer_never_acknowledged_is_done_twice(broker_cluster, queuelag):
    options = {"partitions": 1} if broker_cluster.broker == "kafka" else {}
    with queuelag.start(broker_cluster.queue("orders", **options), preload(8), Workers(1, work="200ms")) as live:
        live.wait("0.5s")
        with live.consumers_killed():
            pass

    live.recording.expect(checks.nothing_lost(), checks.in_order(), checks.no_duplicates(at_most=2))
    fails(live.recording, checks.no_duplicates())


def test_order_holds_for_each_key_through_a_rebalance(kafka_cluster, queuelag):
    keyed = lambda n: Message("order", key=n % 7)  # noqa: E731
    with queuelag.start(kafka_cluster.queue("orders"), steady(200, "3s"), Workers(1, work="6ms"), keyed) as live:
        live.wait("1s")
        live.scale(3)

    live.recording.expect(checks.in_order(), checks.no_duplicates(), checks.nothing_lost())
