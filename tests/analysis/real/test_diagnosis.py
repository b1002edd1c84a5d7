"""Findings, staged on real brokers.

The others come with runs that exist anyway: under_capacity, transient_burst, no_consumers and a healthy run in
test_right_answers.py, broker_blocked in test_alarms.py, and messages_dropped in test_queue_limits.py.
"""

import pytest
from pytest import approx  # noqa: PT013

from pytest_queuelag import ChecksFailed, Message, Workers, checks, keyed, mix, preload, steady


def only(run, code, besides=()):
    found = {finding.code: finding for finding in run.findings}
    assert set(found) - set(besides) == {code}, run.findings
    return found[code]


def test_consumers_hung(broker_cluster, queuelag):
    workers = Workers(2, work="5ms", prefetch=5, hang=lambda message: message.id >= 20)
    run = queuelag.run(broker_cluster.queue("orders"), steady(50, "5.5s"), workers, drain=0)

    finding = only(run, "consumers_hung")
    assert finding.numbers["in_flight"] == (10 if broker_cluster.broker == "rabbitmq" else None)
    with pytest.raises(ChecksFailed, match=r"why +consumers_hung: With 2 consumers attached"):
        run.expect(checks.lag_bounded())


def test_slow_outliers(rabbitmq_cluster, queuelag):
    workers = Workers(4, work="2ms", prefetch=1, slow="report", slow_work="400ms")
    run = queuelag.run(rabbitmq_cluster.queue("orders"), preload(200), workers, mix(order=(97, 100), report=(3, 100)))

    assert only(run, "slow_outliers").numbers == {
        "median": approx(0.002, abs=0.01),
        "p99": approx(0.4, abs=0.1),
        "type": "report",
    }


def test_hot_partition(kafka_cluster, queuelag):
    run = queuelag.run(
        kafka_cluster.queue("orders"), steady(300, "3s"), Workers(4, work="10ms"), keyed(keys=50, skew=3), drain=0
    )

    assert only(run, "hot_partition").numbers["share"] > 0.8
    assert "would" not in run.judge(checks.lag_below(100))[0].message  # more workers would not


def test_more_consumers_than_partitions(kafka_cluster, queuelag):
    run = queuelag.run(kafka_cluster.queue("orders", partitions=2), steady(200, "2s"), Workers(4, work="40ms"), drain=0)

    assert "2 of 4 consumers are idle" in only(run, "hot_partition").message


@pytest.mark.parametrize("limit", [100, None])
def test_downstream_limit(rabbitmq_cluster, queuelag, limit):
    workers = Workers(2, work="20ms", downstream_limit=limit)
    with queuelag.start(rabbitmq_cluster.queue("orders"), preload(3000), workers, drain=0) as live:
        live.wait("2.2s")
        live.scale(6)
        live.wait("2.2s")

    if limit:
        assert only(live.recording, "downstream_limit").numbers["limit"] == approx(100, rel=0.1)
    else:
        assert live.recording.findings == []


def test_poison_loop(broker_cluster, queuelag):
    run = queuelag.run(
        broker_cluster.queue("orders"), preload(20), Workers(1, fail=lambda message: message.id == 7), drain="2s"
    )

    assert only(run, "poison_loop", besides=["messages_dropped"]).numbers["messages"] == 1


def test_priority_starvation(rabbitmq_cluster, queuelag):
    orders = rabbitmq_cluster.queue("orders", type="classic", max_priority=9)
    messages = mix(urgent=(1, Message("", priority=9)), bulk=(2, Message("", priority=1)))
    run = queuelag.run(orders, steady(120, "3s"), Workers(1, work="20ms", prefetch=2), messages, drain=0)

    assert only(run, "priority_starvation", besides=["under_capacity"]).numbers["low_priority"] == 1


def test_producer_slowdown(rabbitmq_cluster, queuelag):
    run = queuelag.run(rabbitmq_cluster.queue("orders"), [steady(150, "2s"), steady(30, "2s")], Workers(4, work="5ms"))

    assert only(run, "producer_slowdown").numbers == approx({"before": 150, "after": 30}, rel=0.2)


def test_resource_runway(kafka_cluster, queuelag):
    run = queuelag.run(kafka_cluster.queue("orders"), steady(50, "5s"), messages=200_000, drain=0)

    finding = only(run, "resource_runway", besides=["no_consumers"])
    assert finding.numbers["bytes_per_second"] == approx(3 * 50 * 200_000, rel=0.5)  # three replicas on one disk
    assert finding.numbers["seconds"] > 0
