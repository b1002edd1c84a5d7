"""Verdicts and measures on real brokers, against arithmetic. Four workers at 10 ms finish 400 msg/s.

They do so while they have work. When a slow machine holds a delivery up, they stand idle, and the arithmetic allows
for that time. How close a quiet machine comes to 400 is for benchmarks/test_accuracy.py.
"""

import socket
import sys

import pytest
from pytest import approx  # noqa: PT013

from examples import test_quickstart
from pytest_queuelag import ChecksFailed, Recording, Workers, checks, exponential, preload, steady
from pytest_queuelag.analysis.windows import Window
from pytest_queuelag.recording.entries import Worked
from tests.support.judging import statuses

FOUR = Workers(4, work="10ms")


def idle_seconds(run, start, end):
    return end - start - run.curves.gain(Worked, "busy", Window(start, end)) / 4


def test_300_a_second_is_bounded(broker_cluster, queuelag, tmp_path):
    run = queuelag.run(broker_cluster.queue("orders"), steady(300, "8s", arrivals="poisson"), FOUR)

    run.expect(
        checks.lag_bounded(),
        checks.lag_below(1000),
        checks.drains_within("3s"),
        checks.time_lag_below("3s"),
        checks.publish_latency_below("3s"),
        checks.throughput_at_least(250),
        checks.error_rate_below("1%"),
        checks.nothing_lost(),
    )
    counts = run.counts
    assert (counts.planned, counts.confirmed, counts.processed, counts.lost) == (2400, 2400, 2400, 0)
    assert run.time_lag.count == run.publish_latency.count == 2400
    assert run.findings == []
    assert "locust" not in sys.modules
    assert socket.socket.__module__ == "socket"  # which gevent would have replaced
    run.save(tmp_path / "run.jsonl.gz")
    assert Recording.load(tmp_path / "run.jsonl.gz") == run


def test_440_a_second_grows_by_40(broker_cluster, queuelag):
    run = queuelag.run(broker_cluster.queue("orders"), steady(440, "15s"), FOUR)

    with pytest.raises(ChecksFailed, match=f"{broker_cluster.broker}, orders"):
        run.expect(checks.lag_bounded(), checks.nothing_lost())
    assert statuses(run, checks.lag_bounded(), checks.nothing_lost()) == ["fail", "pass"]
    assert (run.counts.confirmed, run.counts.lost, run.counts.duplicated) == (6600, 0, 0)
    assert [(finding.code, finding.numbers["needed"]) for finding in run.findings] == [("under_capacity", 5)]
    numbers = run.findings[0].numbers
    assert (numbers["arrival"], numbers["consumers"]) == (approx(440, abs=1), 4)
    assert run.backlog.trend == "growing"
    assert 40 * 0.7 < run.backlog.growth < 40 * 1.3 + 400 * idle_seconds(run, 0, 15) / 5
    assert statuses(run, checks.lag_below(300), checks.throughput_at_least(420)) == ["fail", "fail"]


def test_the_quickstart_passes_and_its_burst_peaks_near_3000_and_drains_in_15_seconds(broker_cluster, queuelag):
    test_quickstart.test_orders_ride_out_a_burst(broker_cluster, queuelag)
    (run,) = queuelag.recordings

    pile = approx((1000 - 400) * 5, abs=300 + 400 * idle_seconds(run, 10, 28))
    assert run.backlog.peak == pile
    assert run.drain_time(after="burst") * (400 - 200) == pile
    assert run.time_lag.max * 400 == pile
    (finding,) = run.findings
    assert (finding.code, finding.numbers["drain_seconds"] * (400 - 200)) == ("transient_burst", pile)
    assert statuses(
        run,
        checks.drains_within("20s", after="burst"),
        checks.drains_within("10s", after="burst"),
        checks.time_lag_below("10s"),
        checks.time_lag_below("5s"),
        checks.lag_bounded(),
        checks.lag_bounded(during="burst"),
    ) == ["pass", "fail", "pass", "fail", "pass", "fail"]


def test_a_shrinking_preload_is_bounded_and_shows_the_workers_capacity(broker_cluster, queuelag):
    run = queuelag.run(broker_cluster.queue("orders"), [preload(20_000), steady(100, "8s")], FOUR, drain=0)

    run.expect(checks.lag_bounded(), checks.nothing_lost())
    assert run.backlog.trend == "draining"
    assert run.backlog.peak == approx(20_000, abs=100)
    shortfall = 400 * idle_seconds(run, 0, 8) / 8
    assert run.backlog.growth == approx(100 - 400, abs=30 + 2 * shortfall)
    assert run.throughput() == approx(400 - shortfall, rel=0.05)
    assert run.counts.processed + run.counts.queued == 20_800


def test_work_can_be_a_distribution(kafka_cluster, queuelag):
    run = queuelag.run(kafka_cluster.queue("orders"), preload(2000), Workers(2, work=exponential("4ms")))

    assert run.history.all(Worked)[-1].busy == approx(2000 * 0.004, rel=0.2)
    assert run.handling_time.percentile(99) > 3 * run.handling_time.percentile(50)


def test_with_no_consumers_the_drain_check_fails_at_its_deadline(broker_cluster, queuelag):
    run = queuelag.run(broker_cluster.queue("orders"), steady(100, "1s"), drain="2s")

    in_time, too_long = run.judge(checks.drains_within("2s"), checks.drains_within("1m"))
    assert in_time.status == "fail"
    assert too_long.status == "inconclusive"
    assert [finding.code for finding in run.findings] == ["no_consumers"]
    assert run.drain_time() is None
    assert run.backlog.final == 100


def test_a_sampler_without_readings_is_inconclusive(broker_cluster, queuelag, monkeypatch):
    removed = broker_cluster.queue("removed").endpoint
    broker_cluster.reset()
    orders = broker_cluster.queue("orders")
    probe = removed.probe
    monkeypatch.setattr(type(removed), "probe", lambda _: probe())

    run = queuelag.run(orders, steady(100, "1s"), FOUR, drain="1s")

    verdicts = run.judge(checks.lag_bounded(), checks.lag_below(1000), checks.drains_within("1s"))
    assert [verdict.status for verdict in verdicts] == ["inconclusive"] * 3
    # drains_within needs only one low reading, so no rule of the gate asks for the others.
    assert [verdict.flaw for verdict in verdicts] == ["missing_samples_apart_from_faults"] * 2 + [""]
    assert run.backlog.peak is None
    assert run.counts.processed == 100
