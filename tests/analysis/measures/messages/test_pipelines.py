"""Stages that lie before one witness, on written-out recordings of 2,000 messages."""

import pytest

from pytest_queuelag import Recording, checks
from pytest_queuelag.analysis.capacity.trial import trial_of
from pytest_queuelag.analysis.measures.messages.account.coverage import covered_stages
from pytest_queuelag.recording.entries import ConsumerSetup, End, Ledger, Sample, Sent, Setup, Tally, Witnessed
from pytest_queuelag.recording.history import History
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

LOAD = ("load", 200, 10)
HEALTHY, SLOW = fluid(LOAD), fluid(LOAD, capacity=100)
LOST, REPEATS = checks.nothing_lost(), checks.no_duplicates()


def later(name, run=None, *, finished=2000, **ledger):
    """A stage that another feeds, of which the broker counts the acknowledgements."""
    run = changed(run or counted(HEALTHY), Setup, queue=name, arrivals_known=False)
    return changed(run, Ledger, tally=Tally(finished=finished), **ledger)


def seeing(count, repeats=0):
    return changed(witnessed(HEALTHY, lambda at: min(count, 200 * at)), Ledger, duplicated=repeats)


def service(*stages):
    """Each stage that has a witness has the same one."""
    return Recording(*(changed(s, Setup, witness="rows" if s.curves.evidence.witness else "").history for s in stages))


def both_forms(seen, *finished, repeats=0):
    """The run with the witness given to its last stage, and to its first stage as well."""
    stages = list(zip(("packed", "shipped"), finished, strict=False))
    between = [later(name, finished=count) for name, count in stages[:-1]]
    last = later(stages[-1][0], seeing(seen, repeats), finished=stages[-1][1])
    return service(counted(HEALTHY), *between, last), service(seeing(seen, repeats), *between, last)


def outlasting(run, end):
    """The same run, with its queue read as empty until `end`."""
    ticks = range(round(5 * run.history.end) + 1, round(5 * end) + 1)
    entries = [entry for entry in run.history.entries if not isinstance(entry, End)]
    return Recording(History([*entries, *(Sample(at=n / 5, total=0, consumers=4) for n in ticks), End(at=end)]))


def slow_second_stage():
    second = plus(witnessed(SLOW), timings("end_to_end", {9: 2000}))
    return service(counted(outlasting(HEALTHY, 20)), later("packed", second))


@pytest.mark.parametrize("finished", [(2000,), (2000, 2000), (6000, 2000)], ids=["two", "three", "three for each"])
def test_what_reached_the_end_has_passed_every_stage(finished):
    for run in both_forms(2000, *finished):
        assert statuses(run, LOST, REPEATS) == ["pass", "pass"]


@pytest.mark.parametrize(
    ("finished", "stage"),
    [
        pytest.param((2000, 2000), "shipped", id="in the last"),
        pytest.param((2000, 1900), "packed or shipped", id="in one of the last two"),
        pytest.param((1900, 1900), "orders or packed", id="in one of the first two"),
        pytest.param((6000, 1900), "orders > packed > shipped", id="counts do not tell"),
    ],
)
def test_a_loss_is_reported_once_at_its_stage(finished, stage):
    for run in both_forms(1900, *finished):
        result = verdict(run, LOST)
        assert (result.status, result.stage) == ("fail", stage)
        snapshot(result)


def test_other_checks_and_the_findings_name_that_stage_too():
    run, _ = both_forms(1900, 2000)
    snapshot(verdict(run, checks.drains_within(2)))
    assert {finding.code: finding.queue for finding in run.findings}["messages_dropped"] == "packed"


def test_a_log_shows_that_the_stage_before_it_did_not_pass_them_on():
    log = edited(
        later("packed", seeing(1900)),
        Sample,
        lambda s: dict.fromkeys(("ends", "positions"), (min(1900, round(200 * s.at)),)),
    )
    run = service(counted(HEALTHY), changed(log, Setup, broker="kafka", partitions=1))
    result = verdict(run, LOST)
    assert (result.status, result.stage) == ("fail", "orders")
    snapshot(result)


@pytest.mark.parametrize(("finished", "named"), [(2000, "packed"), (2030, "orders")])
def test_repeats_are_reported_at_their_stage(finished, named):
    for run in both_forms(2000, finished, repeats=30):
        result = verdict(run, REPEATS)
        assert (result.status, result.stage) == ("fail", named)


@pytest.mark.parametrize(("seen", "expected"), [(1980, "pass"), (1970, "fail"), (1990, "inconclusive")])
def test_a_later_stages_dead_letters_are_not_lost(seen, expected):
    run = service(counted(HEALTHY), later("packed", seeing(seen), finished=1980, dead_lettered={"rejected": 20}))
    assert statuses(run, LOST) == [expected]


def test_a_witness_covers_the_stages_listed_before_it_back_to_another_witness():
    def covered(*witnesses, fed=1, **second):
        stages = [
            changed(seeing(2000) if w else counted(HEALTHY), Setup, queue=name, witness=w, arrivals_known=n < fed)
            for n, (name, w) in enumerate(zip("abc", witnesses, strict=True))
        ]
        stages[1] = changed(stages[1], Setup, **second)
        return sorted("".join(names) for names in covered_stages([stage.history for stage in stages]).values())

    assert covered("w", "", "") == ["a"]
    assert covered("", "w", "") == ["ab"]
    assert covered("", "", "w") == covered("w", "", "w") == covered("", "w", "w") == ["abc"]
    assert covered("v", "", "w") == ["a", "bc"]
    assert covered("", "v", "w") == ["ab", "c"]
    assert covered("", "", "w", consumers=ConsumerSetup(work=0.01)) == ["ac"]
    assert covered("", "w", "", fed=2) == ["b"]
    assert covered("w", "w", "", fed=2) == ["a", "b"]
    assert covered("", "", "w", fed=2, listed=False) == ["ac"]


def test_a_bare_witness_leaves_later_stages_uncovered_and_the_verdict_says_what_to_write():
    healthy, lacking = (service(seeing(seen), later("packed")) for seen in (2000, 1900))

    assert statuses(healthy, LOST, REPEATS) == ["inconclusive", "inconclusive"]
    assert (statuses(healthy["orders"], LOST), statuses(lacking, LOST)) == (["pass"], ["fail"])
    snapshot(verdict(healthy, LOST), verdict(lacking, LOST))


def test_the_witness_does_not_answer_for_the_publishes_to_a_stage_that_it_covers():
    for first in (counted(HEALTHY), seeing(2000)):
        refusing = edited(first, Sent, lambda sent: {"due": 2 * sent.due, "rejected": sent.confirmed})
        last = later("packed", seeing(2000))
        assert statuses(service(first, last), checks.error_rate_below("1%")) == ["pass"]
        assert statuses(service(refusing, last), checks.error_rate_below("1%")) == ["fail"]


def test_two_branches_with_one_witness_are_covered_together():
    half, other = (later(name, seeing(2000), finished=1000) for name in ("packed", "refunded"))
    assert statuses(service(counted(HEALTHY), half, other), LOST, checks.drains_within(2)) == ["pass", "pass"]


def test_what_an_earlier_stage_swallowed_did_not_drain_and_its_workers_can_be_judged_alone():
    run = service(HEALTHY, later("packed", witnessed(HEALTHY, lambda at: 100 * at), finished=1000))
    assert statuses(run, checks.lag_bounded(), checks.drains_within(2), LOST) == ["fail", "fail", "fail"]
    assert statuses(run["orders"], LOST) == ["pass"]


def test_a_filter_with_a_witness_of_its_own_passes_the_checks_on_lag():
    first = changed(seeing(2000), Setup, witness="all")
    run = Recording(first.history, later("packed", witnessed(HEALTHY, lambda at: 100 * at), finished=1000).history)
    assert statuses(run, checks.lag_bounded(), checks.drains_within(2), LOST) == ["pass", "pass", "inconclusive"]


@pytest.mark.parametrize(
    ("results", "lost_after_5_s"),
    [(lambda at: max(0, 200 * at - 1000), 1000), (lambda at: 100 * at, 500), (lambda at: 200 * min(at, 5), 0)],
    ids=["the first half", "every other one", "the second half"],
)
def test_what_a_stage_with_its_own_witness_swallows_counts_once_and_from_when_it_was_taken(results, lost_after_5_s):
    second = later("packed", witnessed(HEALTHY, lambda at: results(min(at, 10))))
    second = edited(second, Sample, lambda s: {"finished": min(2000, round(200 * s.at))})
    run = Recording(changed(seeing(2000), Setup, witness="all").history, second.history)
    curves = run["packed"].curves
    assert (curves.accepted.max(), curves.dropped.max(), curves.backlog.max()) == (2000, 1000, 0)
    assert curves.dropped[curves.times <= 5].max() == pytest.approx(lost_after_5_s, abs=40)
    assert statuses(run, checks.lag_below(500), checks.drains_within(2), LOST) == ["fail", "fail", "fail"]
    assert [finding.code for finding in run.findings] == ["messages_dropped"]


def test_what_still_waits_in_a_later_stage_is_not_called_lost():
    result = verdict(service(counted(HEALTHY), later("packed", seeing(1400), finished=1400, final_backlog=500)), LOST)
    assert (result.status, result.flaw) == ("inconclusive", "unaccounted")
    snapshot(result)


def test_a_slow_second_stage_is_named_and_the_first_is_not():
    run = slow_second_stage()
    for result in run.judge(checks.end_to_end_below(1), checks.lag_bounded(), checks.lag_below(100)):
        assert (result.status, result.stage, "(rabbitmq, orders)" in result.message) == ("fail", "packed", False)


def test_a_first_stage_that_acknowledges_early_is_not_excused_by_a_stage_after_its_witness():
    first = witnessed(outlasting(HEALTHY, 20), lambda at: 100 * at)
    unread = edited(later("packed", first, finished=0, final_backlog=2000), Sample, lambda s: {"total": 100 * s.at})
    unread = without(unread, Witnessed)
    assert statuses(service(first, unread)["orders"], checks.lag_bounded()) == ["fail"]


def test_each_stage_has_a_summary():
    """The second falls 100 msg/s behind for 10 s, and the last message waits for 1,000 others."""
    first, second = slow_second_stage().stages
    assert [(stage.name, stage.broker, stage.later) for stage in (first, second)] == [
        ("orders", "rabbitmq", False),
        ("packed", "rabbitmq", True),
    ]
    assert (first.rate, first.peak_backlog, first.waiting_time) == pytest.approx((200, 0, 0), abs=0.3)
    assert (second.rate, second.peak_backlog, second.waiting_time) == pytest.approx((100, 1000, 10), abs=0.3)


def test_a_trial_names_the_stage_that_is_the_limit():
    trial = trial_of(slow_second_stage(), [checks.lag_bounded()])
    assert (trial.status, trial.stage, trial.limit) == ("fail", "packed", "consumers")
    assert (trial.rate, trial.finish_rate) == pytest.approx((200, 100), rel=0.01)


def test_a_trial_counts_in_messages_of_the_load():
    """The queue gets a quarter of what the exchange is sent."""
    trial = trial_of(
        Recording(changed(HEALTHY, Setup, queue="audit").history, SLOW.history), [checks.lag_bounded()], 800
    )
    assert (trial.stage, trial.rate, trial.finish_rate) == ("orders", 800, pytest.approx(400))
