"""Load that the user's own producer failed to enqueue was not tested."""

import pytest
from msgspec.structs import replace

from pytest_queuelag import checks
from pytest_queuelag.analysis.capacity.trial import trial_of
from pytest_queuelag.recording.entries import Event, Facts, Ledger, Limits, Sample, Sent, Setup, Worked
from pytest_queuelag.recording.id_sets import NO_IDS, IdSet
from tests.support.histories import changed, edited, fluid, plus, statuses, timings, verdict, without
from tests.support.wording import snapshot

EVERY_25TH = IdSet.of(range(0, 7500, 25))
NEED_THE_WHOLE_LOAD = (
    checks.lag_bounded(),
    checks.lag_below(100),
    checks.drains_within(5),
    checks.time_lag_below(1),
    checks.end_to_end_below(1),
    checks.publish_latency_below(1),
    checks.nothing_lost(),
    checks.no_duplicates(),
    checks.in_order(),
    checks.never_blocked(),
)


def failing(reason, ids=EVERY_25TH, *, may_fail=NO_IDS, share=0.0, seen=NO_IDS, capacity=400, **setup):
    """250 msg/s for 30 s, of which the producer fails on `ids`. The consumers get those in `seen` all the same."""
    refused = reason in ("HTTP 400", "HTTP 429")
    outcome, confirmed = "rejected" if refused else "unknown", IdSet.span(0, 7500) - ids

    def failed(of):
        return int((ids.numbers() < of).sum())

    def report(sent):
        count = failed(sent.due)
        return {"confirmed": sent.due - count, outcome: count, "refusals": count * refused, "reasons": {reason: count}}

    run = edited(fluid(("first", 250, 15), ("second", 250, 15), capacity=capacity), Sent, report)
    run = edited(run, Worked, lambda worked: {"processed": worked.processed - failed(worked.processed)})
    run = changed(run, Setup, **{"producer": "function", **setup})
    run = changed(run, Ledger, confirmed=len(confirmed), processed=len(confirmed | seen), **{outcome: len(ids)})
    facts = {"confirmed": confirmed, "processed": confirmed | seen, "may_fail": may_fail}
    facts["refused" if refused else "unanswered"] = ids
    return plus(
        run,
        Event(at=0, kind="refused" if refused else "unknown", detail=reason),
        Facts(ids={k: v.encoded() for k, v in facts.items() if v}, may_fail_share=share, due=((0, 0), (7500, 30))),
        *(timings(kind, {0.01: 7200}) for kind in ("time_lag", "publish_latency", "end_to_end")),
    )


def outcomes(run):
    return set(statuses(run, *NEED_THE_WHOLE_LOAD))


@pytest.mark.parametrize("producer", ["function", "locustfile"])
@pytest.mark.parametrize("reason", ["HTTP 500", "HTTP 400", "OSError"])
def test_errors_keep_checks_from_passing_and_are_not_called_lag(reason, producer):
    run = failing(reason, producer=producer)
    assert outcomes(run) == {"inconclusive"}
    assert [(finding.code, finding.numbers) for finding in run.findings] == [("enqueue_failed", {"messages": 300})]
    assert statuses(run, *(checks.error_rate_below(limit, of="publishes") for limit in ("5%", "3%"))) == [
        "pass",
        "fail",
    ]


def test_the_errors_are_named():
    run = plus(failing("OSError", share=0.01), Event(at=0, kind="publish_raised", detail="OSError: no route\nmore"))
    snapshot(verdict(run, checks.lag_bounded()))
    snapshot(failing("HTTP 500").findings[0].message)


@pytest.mark.parametrize("reason", ["HTTP 500", "HTTP 400", "HTTP 429"])
def test_may_fail_expects_them(reason):
    for run in (failing(reason, share=0.04), failing(reason, may_fail=EVERY_25TH)):
        assert (outcomes(run), run.findings) == ({"pass"}, [])
    for run in (failing(reason, share=0.039), failing(reason, may_fail=IdSet.span(1, 7500))):
        assert "pass" not in outcomes(run)


def test_a_message_that_arrived_in_spite_of_its_error_was_tested():
    assert outcomes(failing("HTTP 500", seen=EVERY_25TH)) == {"pass"}


@pytest.mark.parametrize(("reason", "expected"), [("HTTP 429", True), ("HTTP 400", False), ("HTTP 500", False)])
def test_a_refusal_policy_a_full_queue_or_refused_with_expects_only_back_pressure(reason, expected):
    limited = failing(reason, limits=Limits(max_length=20))
    full = changed(limited, Sample, lambda sample: sample.at == 10, total=20)
    status = "pass" if expected else "inconclusive"
    assert statuses(failing(reason, expects_refusals=True), checks.nothing_lost()) == [status]
    assert statuses(full, checks.nothing_lost()) == [status]
    assert statuses(limited, checks.nothing_lost()) == ["inconclusive"]
    assert statuses(limited, checks.nothing_lost(), checks.refused_with(429))[0] == status


def test_back_pressure_still_counts_as_waiting():
    assert statuses(failing("HTTP 429", expects_refusals=True), checks.lag_bounded()) == ["fail"]


def test_a_check_of_one_phase_is_about_the_messages_that_were_due_in_it():
    run = failing("HTTP 500", IdSet.of([3749]))
    by_phase = (checks.lag_below(100, during=phase) for phase in ("first", "second"))
    assert statuses(run, *by_phase) == ["inconclusive", "pass"]


def test_consumers_that_are_too_slow_still_fail():
    assert statuses(failing("HTTP 500", capacity=200), checks.lag_bounded()) == ["fail"]


def test_a_recording_with_only_counts_is_judged_by_those():
    assert statuses(without(failing("HTTP 400"), Facts), checks.lag_bounded()) == ["inconclusive"]


@pytest.mark.parametrize(("share", "status"), [(0, "inconclusive"), (0.05, "pass")])
def test_a_capacity_trial_does_not_blame_the_consumers_for_them(share, status):
    run = failing("HTTP 500", share=share)
    run = changed(run, Setup, phases=(replace(run.setup.phases[0], end=30, messages=7500),))
    assert trial_of(run, [checks.lag_bounded()]).status == status
