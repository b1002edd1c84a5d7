"""Every lag check passing, failing and without evidence."""

import re

import pytest

from pytest_queuelag import ChecksFailed, Inconclusive, UsageError, checks, steady
from pytest_queuelag.recording.entries import Event, Ledger, Limits, Sample, Sent, Setup, Worked
from tests.support.histories import BURST, changed, fluid, plus, timings, verdict, without_workers
from tests.support.wording import raises, snapshot

QUICK = [timings("time_lag", {0.01: 6000}), timings("publish_latency", {0.002: 6000})]
HEALTHY = plus(fluid(("steady", 300, 20)), *QUICK)
OVERLOADED = fluid(("steady", 450, 30))
UNREAD = "missing_samples_apart_from_faults"
ON_BACKLOG = [checks.lag_bounded(), checks.lag_below(100), checks.drains_within("5s")]
ALL = [
    *ON_BACKLOG,
    checks.time_lag_below("1s"),
    checks.publish_latency_below("1s"),
    checks.throughput_at_least(300),
    checks.error_rate_below("1%"),
    checks.nothing_lost(),
]


@pytest.mark.parametrize("check", ALL, ids=repr)
def test_a_healthy_run_passes(check):
    assert verdict(HEALTHY, check).status == "pass"


@pytest.mark.parametrize(
    "broken",
    [
        pytest.param(
            plus(HEALTHY, Event(at=7, kind="generator_died", detail="the load generator exited with 1")),
            id="generator died",
        ),
        pytest.param(plus(HEALTHY, Event(at=7, kind="workers_died", detail="a worker crashed")), id="workers died"),
        pytest.param(plus(HEALTHY, Event(at=20, kind="interrupted")), id="interrupted"),
        pytest.param(changed(HEALTHY, Sent, lambda sent: sent.at == 9, stall=3.0), id="stalled"),
        pytest.param(changed(HEALTHY, Sent, lambda sent: sent.at > 9, late=900), id="late"),
    ],
)
def test_nothing_passes_on_a_broken_load(broken):
    results = broken.judge(*ALL)
    assert {(result.status, result.flaw) for result in results} == {("inconclusive", "broken_load")}
    snapshot(*results)


@pytest.mark.parametrize("check", ON_BACKLOG, ids=repr)
def test_no_backlog_check_passes_without_readings(check):
    result = verdict(changed(HEALTHY, Sample, total=None, error="connection refused"), check)
    assert (result.status, result.flaw) == ("inconclusive", "" if check.name == "drains_within" else UNREAD)
    assert "connection refused" in result.message
    snapshot(result)


@pytest.mark.parametrize("check", ON_BACKLOG[:2], ids=repr)
def test_a_gap_in_the_samples_is_inconclusive(check):
    result = verdict(changed(HEALTHY, Sample, lambda sample: 5 < sample.at < 9, total=None), check)
    assert (result.status, result.flaw) == ("inconclusive", UNREAD)
    snapshot(result)


@pytest.mark.parametrize("check", ALL, ids=repr)
def test_nothing_passes_when_nothing_was_sent(check):
    assert verdict(fluid(("idle", 0, 20)), check).status == "inconclusive"


def test_a_failure_gives_the_figures_the_cause_and_the_remedy():
    with raises(ChecksFailed):
        OVERLOADED.expect(checks.nothing_lost(), checks.lag_bounded())
    backlog, counts, (finding,) = OVERLOADED.backlog, OVERLOADED.counts, OVERLOADED.findings
    assert (backlog.growth, backlog.peak) == pytest.approx((50, 1500))
    assert (counts.planned, counts.confirmed, counts.lost, counts.duplicated) == (13_500, 13_500, 0, 0)
    assert finding.code == "under_capacity"
    assert finding.numbers == pytest.approx({"arrival": 450, "finish": 400, "consumers": 4, "needed": 5})


def test_inconclusive_fails_the_test_too_and_no_verdict_but_a_pass_is_true():
    short = fluid(("steady", 300, 2))
    with raises(Inconclusive):
        short.expect(checks.lag_bounded())
    assert [bool(verdict(run, checks.lag_bounded())) for run in (HEALTHY, OVERLOADED, short)] == [True, False, False]


@pytest.mark.parametrize(
    ("run", "status", "flaw", "growth"),
    [
        pytest.param(fluid(*BURST), "pass", "", 0, id="burst"),
        pytest.param(fluid(("steady", 100, 20), initial=100_000), "pass", "", -300, id="falling"),
        pytest.param(fluid(("steady", 440, 20), ("idle", 0, 20)), "fail", "", 40, id="idle after an overload"),
        pytest.param(fluid(("steady", 100, 20), workers=0), "fail", "", 100, id="no workers"),
        pytest.param(fluid(("steady", 100, 20), blocked=(5, 60)), "fail", "", 100, id="blocked"),
        pytest.param(fluid(("steady", 500, 20), limit=100), "fail", "", 100, id="refused"),
        pytest.param(fluid(("steady", 500, 20), limit=100, overflow="drop"), "fail", "", 100, id="dropped"),
        pytest.param(changed(OVERLOADED, Setup, partitions=4), "fail", "", 50, id="partitions"),
        pytest.param(changed(OVERLOADED, Sample, total=0), "fail", "", 50, id="broker shows none"),
        pytest.param(
            changed(changed(OVERLOADED, Sample, total=7), Ledger, final_backlog=None),
            "fail",
            "",
            50,
            id="level backlog",
        ),
        pytest.param(
            changed(OVERLOADED, Worked, slip=20.0), "inconclusive", "starved_workers", None, id="starved workers"
        ),
        pytest.param(
            changed(without_workers(HEALTHY), Setup, limits=Limits(drop_rules=("a TTL",))),
            "inconclusive",
            "uncounted_drops",
            None,
            id="uncounted drops",
        ),
    ],
)
def test_lag_bounded(run, status, flaw, growth):
    result = verdict(run, checks.lag_bounded())
    assert (result.status, result.flaw) == (status, flaw), result.message
    assert growth is None or run.backlog.growth == pytest.approx(growth, abs=0.5)
    snapshot(result)


def test_the_measures_of_a_burst():
    run = fluid(*BURST)
    assert (run.backlog.peak, run.backlog.final, run.backlog.trend) == (3000, 0, "bounded")
    assert run.drain_time(after="burst") == pytest.approx(15, abs=0.25)
    assert run.drain_time() == 0
    assert run.throughput(during="burst") == 400
    assert run.throughput(during=steady(200, 10, name="before")) == 200


@pytest.mark.parametrize(
    ("run", "budget", "after", "status"),
    [
        pytest.param(fluid(*BURST), 20, "burst", "pass", id="burst in time"),
        pytest.param(fluid(*BURST), 10, "burst", "fail", id="burst late"),
        pytest.param(fluid(*BURST), 9, "burst", "fail", id="burst needs more workers"),
        pytest.param(OVERLOADED, 4, None, "pass", id="overload in time"),
        pytest.param(OVERLOADED, 3.7, None, "fail", id="overload just late"),
        pytest.param(fluid(("steady", 450, 30), watch=2), 10, None, "inconclusive", id="run too short"),
        pytest.param(fluid(("steady", 100, 5), workers=0, watch=10), 10, None, "fail", id="no workers"),
        pytest.param(fluid(("steady", 500, 9), limit=100, overflow="drop"), 10, None, "fail", id="dropped"),
        pytest.param(fluid(("steady", 100, 5), blocked=(0, 99), watch=10), 10, None, "fail", id="blocked"),
        pytest.param(
            changed(OVERLOADED, Sample, lambda s: s.at == 30.4, total=0), 1, None, "fail", id="one low reading"
        ),
        pytest.param(
            changed(OVERLOADED, Sample, lambda s: 30 < s.at < 33.8, total=None),
            2,
            None,
            "inconclusive",
            id="no readings",
        ),
    ],
)
def test_drains_within(run, budget, after, status):
    result = verdict(run, checks.drains_within(budget, after=after))
    assert result.status == status, result.message
    snapshot(result)


def test_the_measures_behind_those_drains():
    assert OVERLOADED.drain_time() == pytest.approx(3.8)
    assert changed(OVERLOADED, Sample, lambda s: s.at == 30.4, total=0).drain_time() == pytest.approx(3.8)
    assert fluid(("steady", 500, 9), limit=100, overflow="drop").counts.lost == 800
    assert fluid(("steady", 100, 5), blocked=(0, 99), watch=10).counts.unsent == 500


def test_a_burst_on_a_plateau_drains_to_the_plateau():
    run = fluid(("before", 400, 10), ("burst", 1000, 5), ("after", 200, 60), initial=5000)
    assert run.drain_time(after="burst") == pytest.approx(15, abs=0.25)


def test_lag_below():
    run = fluid(*BURST)
    wanted = [checks.lag_below(3001), checks.lag_below(3000), checks.lag_below(10, during="before")]
    assert [v.status for v in run.judge(*wanted)] == ["pass", "fail", "pass"]
    blocked, closed = fluid(("steady", 100, 20), blocked=(5, 10)), fluid(("steady", 100, 9), limit=0, workers=0)
    held, kept_out = verdict(blocked, checks.lag_below(450)), verdict(closed, checks.lag_below(5))
    assert (held.status, blocked.curves.waiting.max()) == ("fail", 500)
    assert (kept_out.status, closed.counts.confirmed) == ("fail", 0)
    snapshot(verdict(run, wanted[1]), held, kept_out)


@pytest.mark.parametrize(
    ("kind", "check"), [("time_lag", checks.time_lag_below), ("publish_latency", checks.publish_latency_below)]
)
def test_percentile_checks(kind, check):
    base = fluid(*BURST)
    run = plus(base, timings(kind, {0.1: 900}), timings(kind, {2: 90, 8: 10}, phase=1, due=10))
    wanted = [
        check(2.1),
        check(1.9),
        check(2.1, percentile=99.5),
        check(0.2, during="before"),
        check(5, during="burst"),
    ]
    assert [v.status for v in run.judge(*wanted)] == ["pass", "fail", "fail", "pass", "fail"]
    assert verdict(run, check(5, during="after")).status == "inconclusive"
    waiting = plus(base, timings(kind, {0.1: 900}), timings(kind, {3: 100}, open=True))
    wanted = [check(2), check(5), check(5, percentile=90)]
    assert [v.status for v in waiting.judge(*wanted)] == ["fail", "inconclusive", "pass"]


def test_throughput_at_least():
    assert [verdict(OVERLOADED, checks.throughput_at_least(r)).status for r in (400, 420)] == ["pass", "fail"]
    assert verdict(without_workers(OVERLOADED), checks.throughput_at_least(420)).status == "fail"
    underloaded = verdict(HEALTHY, checks.throughput_at_least(350))
    assert (underloaded.status, HEALTHY.throughput()) == ("inconclusive", pytest.approx(300))
    snapshot(underloaded)


def test_error_rate_below():
    refusing = fluid(("steady", 500, 20), limit=0)
    assert [verdict(refusing, checks.error_rate_below(s)).status for s in (0.21, "19%")] == ["pass", "fail"]
    failing = changed(HEALTHY, Worked, lambda worked: worked.at > 5, failed=2000)
    assert [verdict(failing, checks.error_rate_below(s)).status for s in ("25.1%", "25%")] == ["pass", "fail"]
    snapshot(verdict(failing, checks.error_rate_below("5%")))


@pytest.mark.parametrize(
    ("ledger", "status", "lost"),
    [
        ({"unfinished": 7, "final_backlog": 0}, "fail", 7),
        ({"unfinished": 7, "final_backlog": 5}, "fail", 2),
        ({"unfinished": 7, "final_backlog": 7}, "pass", 0),
        ({"unfinished": 0, "unknown": 9, "doubtful": 9, "final_backlog": 0}, "pass", 0),
        ({"unfinished": 7, "unknown": 2, "doubtful": 2, "final_backlog": 7}, "inconclusive", 0),
        ({"unfinished": 7, "final_backlog": None}, "inconclusive", None),
    ],
)
def test_nothing_lost(ledger, status, lost):
    run = changed(HEALTHY, Ledger, **ledger)
    assert (verdict(run, checks.nothing_lost()).status, run.counts.lost) == (status, lost)


def test_proven_loss_fails_even_in_a_broken_experiment_and_unseen_consumers_prove_nothing():
    broken = plus(HEALTHY, Event(at=7, kind="generator_died", detail="it died"))
    assert verdict(changed(broken, Ledger, unfinished=3), checks.nothing_lost()).status == "fail"
    assert verdict(without_workers(HEALTHY), checks.nothing_lost()).status == "inconclusive"


def test_misuse_is_refused():
    with raises(UsageError):
        fluid(*BURST).judge(checks.lag_bounded(during="brust"))
    with raises(UsageError):
        HEALTHY.expect()
    with pytest.raises(UsageError) as refusal:
        HEALTHY.expect(checks.lag_bounded)
    snapshot(re.sub(r" at 0x\w+", "", str(refusal.value)))  # a function's address differs from run to run


def test_the_first_message_is_not_overdue_at_the_start():
    """The first report has one message due, and its confirm is still on its way."""
    run = changed(fluid(("steady", 100, 20)), Sent, lambda sent: sent.at == 0, due=1)
    assert not run.curves.held_back.any()
    assert "counting" not in verdict(run, checks.lag_bounded()).message
