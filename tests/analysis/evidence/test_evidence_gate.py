"""Every check against every flaw. A new check fails here until it has a row in the table."""

from functools import cache

import pytest
from msgspec.structs import replace

from pytest_queuelag import check, checks
from pytest_queuelag.analysis.evidence.relay_failures import broken_relay
from pytest_queuelag.recording.entries import Event, Health, Ledger, Relayed, Sample, Sent, Setup, Timings, Worked
from tests.support.histories import (
    changed,
    counted,
    edited,
    fluid,
    plus,
    timings,
    verdict,
    without,
    without_workers,
    witnessed,
)
from tests.support.wording import snapshot

from ..checks.test_audit_checks import CUT, holding
from ..checks.test_flow_checks import ALARM, CALM, DEAD, FULL, LOAD, watched

RULES = "groups: [{name: a, rules: [{alert: Deep, expr: queuelag_backlog_messages > 100, for: 1s}]}]"
TIMED = plus(CALM, *(timings(kind, {0.01: 6000}) for kind in ("time_lag", "publish_latency", "end_to_end")))
REFUSING = edited(CALM, Sent, lambda sent: {"reasons": {"HTTP 429": 1}})
LEAK = watched(fluid(("steady", 450, 30)))


def in_the_hole(entry):
    return 5.5 < entry.at < 9.5 if getattr(entry, "ready", None) else 22 < entry.at < 26


def from_outside(run):
    """Only workers time each delivery, and only a witness each result."""
    return without(run, Timings, lambda part: part.kind in ("time_lag", "end_to_end"))


def observed(run, cores=0.1, silent=(0, 0)):
    run = changed(run, Setup, consumers=replace(run.setup.consumers, observed=True))
    times = [sample.at for sample in run.history.all(Sample) if not silent[0] < sample.at < silent[1]]
    return plus(run, *(Relayed(at=at, cpu=cores * at) for at in times))


# Whatever the check, these leave no verdict, not even a failure.
RELAY_FLAWS = {
    "exited": lambda run: plus(observed(run), Event(at=20, kind="relay_died", detail="the relay exited with 1")),
    "stood still": lambda run: observed(run, silent=(2, 4)),
    "used a whole core": lambda run: observed(run, cores=0.95),
}
FLAWS = {
    "dead_generator": lambda run: plus(run, Event(at=1, kind="generator_died", detail="the generator exited with 1")),
    "sampler_gap": lambda run: changed(run, Sample, in_the_hole, total=None, ready=None),
    "report_gap": lambda run: without(run, Worked, in_the_hole),
    "no_health": lambda run: without(run, Health),
    "no_deliveries": lambda run: without(witnessed(run), Timings, lambda part: part.kind == "time_lag"),
    "no_outcomes": lambda run: from_outside(counted(run)),
    "no_counters": lambda run: from_outside(without_workers(run)),
    "no_depth": lambda run: changed(
        changed(from_outside(without_workers(run)), Sample, total=None, ready=None), Ledger, final_backlog=None
    ),
}

# Each column but the last is a flaw, in the order above: P is pass, and ? is inconclusive.
# The last column makes the check, and gives a recording on which it passes.
TABLE = {
    "alarm_raised": ("? P P ? P P P P", lambda _: (checks.alarm_raised(), ALARM)),
    "alert_fires": ("? P P P P P P ?", lambda rules: (checks.alert_fires(rules, "Deep"), LEAK)),  # before the gaps
    "alert_silent": ("? ? P P P P P ?", lambda rules: (checks.alert_silent(rules, "Deep"), CALM)),
    "consumers_progress": ("? ? ? P P P P ?", lambda _: (checks.consumers_progress(), CALM)),
    "consumers_return": ("? P P P P P P ?", lambda _: (checks.consumers_return(5, after="connections_cut"), CUT)),
    "dead_lettered": ("? P P P P P P P", lambda _: (checks.dead_lettered(10), DEAD)),
    "drains_within": ("? P P P P P P ?", lambda _: (checks.drains_within(5), CALM)),  # it is seen after the gaps
    "end_to_end_below": ("? P P P P ? ? ?", lambda _: (checks.end_to_end_below(1), TIMED)),
    "error_rate_below": ("? ? ? P P ? ? ?", lambda _: (checks.error_rate_below("1%"), CALM)),
    "gets_past": ("? ? ? P P P P ?", lambda _: (checks.gets_past([10]), CALM)),
    "in_order": ("? P P P ? ? ? ?", lambda _: (checks.in_order(), CALM)),
    "lag_below": ("? ? ? P P P P ?", lambda _: (checks.lag_below(5000), CALM)),
    "lag_bounded": ("? ? ? P P P P ?", lambda _: (checks.lag_bounded(), CALM)),
    "memory_bounded": ("? ? P P P P P ?", lambda _: (checks.memory_bounded(), holding(CALM, lambda at: 0))),
    "never_blocked": ("? P P P P P P P", lambda _: (checks.never_blocked(), CALM)),
    "no_alarms": ("? P P ? P P P P", lambda _: (checks.no_alarms(), CALM)),
    "no_duplicates": ("? P P P P ? ? ?", lambda _: (checks.no_duplicates(), CALM)),
    "nothing_lost": ("? P P P P ? ? ?", lambda _: (checks.nothing_lost(), CALM)),
    "overflow_rejected": ("? ? P P P P P ?", lambda _: (checks.overflow_rejected(), FULL)),
    "publish_latency_below": ("? P P P P P P P", lambda _: (checks.publish_latency_below(1), TIMED)),
    "publishers_blocked": ("? P P P P P P P", lambda _: (checks.publishers_blocked(), ALARM)),
    "publishers_resume": ("? P P P P P P P", lambda _: (checks.publishers_resume(1), ALARM)),
    "recovers_within": ("? P P P P P P ?", lambda _: (checks.recovers_within(10), ALARM)),
    "refused_with": ("? P P P P P P P", lambda _: (checks.refused_with(429), REFUSING)),
    "throttled": ("? P P ? P P P P", lambda _: (checks.throttled(20), watched(fluid(LOAD), flow=1))),
    "throughput_at_least": ("? P ? P P P P ?", lambda _: (checks.throughput_at_least(200), CALM)),
    "time_lag_below": ("? P ? P P P P ?", lambda _: (checks.time_lag_below(1), TIMED)),
    "a user's own": ("? ? ? P P P P ?", lambda _: (check(lambda run: (True, "fine"))(), CALM)),
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    (rules := tmp_path_factory.mktemp("rules") / "rules.yml").write_text(RULES)
    return cache(lambda name: TABLE[name][1](rules))


@pytest.mark.parametrize("flaw", ["none", *FLAWS])
@pytest.mark.parametrize("name", [*checks.__all__, "a user's own"])
def test_status(case, name, flaw):
    made, run = case(name)
    expected = dict(zip(["none", *FLAWS], ["P", *TABLE[name][0].split()], strict=True))[flaw]
    result = verdict(run if flaw == "none" else FLAWS[flaw](run), made)
    assert result.status == {"P": "pass", "?": "inconclusive"}[expected], result.message


@pytest.mark.parametrize("name", checks.__all__)
def test_a_pass_has_a_figure_and_a_budget(case, name):
    made, run = case(name)
    (figure,) = verdict(run, made).figures
    assert (figure.status, bool(figure.value), bool(figure.budget)) == ("pass", True, True)
    snapshot(f"{figure.name}: {figure.value}, {figure.budget}")


@pytest.mark.parametrize("flaw", RELAY_FLAWS)
@pytest.mark.parametrize("name", TABLE)
def test_a_failed_relay_leaves_no_verdict(case, name, flaw):
    made, run = case(name)
    harmed = changed(run, Ledger, duplicated=1, out_of_order=1, discarded=1)
    harmed = plus(harmed, Event(at=23, kind="consumer_exited", detail="a consumer exited with 1"))
    assert [verdict(observed(each), made).status for each in (run, harmed)] == ["pass", "fail"]
    for each in (run, harmed):
        spoilt = RELAY_FLAWS[flaw](each)
        result = verdict(spoilt, made)
        assert result.status == "inconclusive"
        assert broken_relay(spoilt.curves) in result.message


@pytest.mark.parametrize("flaw", RELAY_FLAWS)
def test_what_went_wrong_with_the_relay_is_named(flaw):
    snapshot(verdict(RELAY_FLAWS[flaw](CALM), checks.lag_bounded()))
