"""A witness overrules the broker both ways. 200 msg/s arrive for 20 s."""

import re

import numpy as np
import pytest

from pytest_queuelag import checks
from pytest_queuelag.recording.entries import Ledger, Sample, Setup, Witnessed
from tests.support.histories import (
    changed,
    counted,
    edited,
    fluid,
    plus,
    statuses,
    timings,
    verdict,
    without,
    witnessed,
)
from tests.support.wording import snapshot

QUICK = fluid(("load", 200, 20))
LONG = fluid(("load", 200, 20), ("quiet", 0, 21))
LAG = (checks.lag_bounded(), checks.lag_below(500), checks.drains_within(5), checks.throughput_at_least(190))
ACKS_FIRST = witnessed(LONG, lambda at: min(4000, 100 * at))


def uncommitted(run, **setup):
    run = edited(run, Sample, lambda sample: {"total": round(200 * min(20, sample.at))})
    return changed(changed(run, Ledger, final_backlog=4000, tally=None), Setup, **setup)


def test_work_that_piles_up_behind_acknowledgements_is_backlog():
    assert statuses(counted(LONG), *LAG) == ["pass"] * 4
    assert statuses(ACKS_FIRST, *LAG) == ["fail"] * 4
    assert (ACKS_FIRST.backlog.peak, ACKS_FIRST.throughput()) == (2000, pytest.approx(100))
    assert ACKS_FIRST.drain_time() == pytest.approx(20, abs=0.2)
    assert {finding.code for finding in ACKS_FIRST.findings} >= {"acks_before_work", "under_capacity"}


def test_a_verdict_says_which_evidence_it_used():
    used = [verdict(run, checks.lag_bounded()) for run in (QUICK, witnessed(QUICK), counted(QUICK))]
    assert [each.evidence for each in used] == ["outcomes", "outcomes", "counters"]
    snapshot(*used)


def test_a_record_that_is_witnessed_and_never_committed_is_done():
    run = uncommitted(witnessed(QUICK), group="billing")
    assert statuses(run, *LAG, checks.nothing_lost()) == ["pass"] * 5
    assert (run.counts.queued, run.backlog.final) == (0, 0)
    snapshot(verdict(run, checks.lag_bounded()))


def test_a_message_that_is_witnessed_and_never_acknowledged_is_still_the_brokers():
    assert statuses(uncommitted(witnessed(QUICK)), *LAG[:2]) == ["fail"] * 2


def test_a_backlog_from_before_the_run_is_not_hidden_by_the_witness():
    run = edited(witnessed(QUICK), Sample, lambda sample: {"total": 900})
    assert statuses(changed(run, Setup, initial_backlog=900), checks.lag_below(500)) == ["fail"]


def test_a_gap_in_the_witness_matters_only_if_the_broker_disagrees_with_it():
    def gap(run):
        return without(run, Witnessed, lambda reading: 3 < reading.at < 19)

    behind = witnessed(LONG, lambda at: np.clip(200 * (at - 2), 0, 4000))
    assert statuses(gap(witnessed(LONG)), checks.lag_below(500), checks.consumers_progress()) == ["pass"] * 2
    assert [statuses(run, checks.lag_below(500)) for run in (behind, gap(behind))] == [["pass"], ["inconclusive"]]
    assert statuses(gap(ACKS_FIRST), checks.lag_bounded()) == ["fail"]


def test_a_slow_witness_gives_a_range_of_end_to_end_lag():
    run = plus(witnessed(QUICK, every=2), timings("end_to_end", {3: 4000}))
    assert statuses(run, *(checks.end_to_end_below(limit) for limit in (0.9, 2, 3.1))) == [
        "fail",
        "inconclusive",
        "pass",
    ]


def test_a_failed_end_to_end_check_states_the_runs_own_percentile():
    """Calls of the witness are 2 s apart, so only 5 of the 7 s are proven."""
    run = plus(witnessed(QUICK, every=2), timings("end_to_end", {3: 3000, 7: 990, 9: 10}))
    result = verdict(run, checks.end_to_end_below(1))
    stated = float(re.search(r"([\d.]+) s, 1 s allowed", result.message)[1])
    assert (result.status, stated) == ("fail", pytest.approx(7, abs=0.05))
    assert stated == pytest.approx(run.end_to_end.percentile(99), abs=0.05)


def test_handling_after_the_acknowledgement_is_not_time_lag():
    slow_jobs = witnessed(LONG, lambda at: np.clip(200 * (at - 2), 0, 4000))
    assert statuses(plus(slow_jobs, timings("end_to_end", {2: 4000})), checks.time_lag_below(1)) == ["pass"]
    uneven = plus(slow_jobs, timings("end_to_end", {0.1: 2000, 4: 2000}))
    assert statuses(uneven, checks.time_lag_below(1)) == ["inconclusive"]
    piling_up = plus(ACKS_FIRST, timings("end_to_end", {0.1: 2000, 20: 2000}))
    assert statuses(piling_up, checks.time_lag_below(1)) == ["fail"]


ALL_LOST = witnessed(LONG, lambda at: 0)


def test_end_to_end_lag_fails_on_the_loss_if_no_message_reached_the_witness():
    result = verdict(ALL_LOST, checks.end_to_end_below(1000))
    assert (result.status, ALL_LOST.counts.lost) == ("fail", 4000)
    assert "messages_dropped" in result.message
    assert ALL_LOST.findings[0].code == "messages_dropped"
    snapshot(result)


def test_a_witness_without_results_fails_nothing_while_the_messages_wait_or_none_was_due():
    waiting = witnessed(fluid(("load", 200, 20), workers=0))
    results = [
        verdict(waiting, checks.end_to_end_below(1000)),
        verdict(ALL_LOST, checks.end_to_end_below(1, during="quiet")),
    ]
    assert [result.status for result in results] == ["inconclusive"] * 2
    snapshot(*results)


def test_a_loss_that_leaves_end_to_end_lag_open_is_named_in_place_of_the_experiment():
    run = witnessed(LONG, lambda at: min(2000, 200 * at))
    run = plus(run, timings("end_to_end", {0.1: 2000}), timings("end_to_end", {25: 2000}, open=True))
    result = verdict(run, checks.end_to_end_below(1000))
    assert result.status == "inconclusive"
    assert "messages_dropped" in result.message
    snapshot(result)


def test_a_pass_by_the_witness_states_how_far_the_commits_were_behind():
    """The group has committed the first 3,000 records, and its next commit had not come when the run ended."""
    run = edited(witnessed(QUICK), Sample, lambda sample: {"total": round(200 * max(0, min(20, sample.at) - 15))})
    run = changed(changed(run, Ledger, final_backlog=1000, tally=None), Setup, group="billing")
    result = verdict(run, checks.lag_bounded())
    assert (result.status, "1,000 witnessed messages" in result.message) == ("pass", True)
    snapshot(result)
