"""The checks that the audit adds, each passing, failing and without evidence."""

import pytest

from pytest_queuelag import checks
from pytest_queuelag.analysis.checks.reconnect import consumers_never_blocked, consumers_stay_attached
from pytest_queuelag.recording.causes import Fact
from pytest_queuelag.recording.entries import ConsumerEvent, Facts, Ledger, Sample, Setup, Traffic, Usage
from pytest_queuelag.recording.id_sets import IdSet
from tests.support.histories import changed, edited, fluid, plus, verdict, witnessed
from tests.support.wording import snapshot

from .test_flow_checks import CALM, fault

MIB = 2**20
CUT = plus(CALM, fault("connections_cut", 10, 12))


@pytest.mark.parametrize(
    ("left", "within", "status"), [(4, 10, "pass"), (5, 10, "pass"), (3, 10, "fail"), (3, 60, "inconclusive")]
)
def test_consumers_must_be_as_many_as_before_a_fault(left, within, status):
    run = changed(CUT, Sample, lambda sample: sample.at > 10, consumers=left)
    snapshot(result := verdict(run, checks.consumers_return(within, after="connections_cut")))
    assert result.status == status


def test_consumers_that_were_never_counted_cannot_return():
    run = changed(CUT, Sample, consumers=None)
    assert verdict(run, checks.consumers_return(10, after="connections_cut")).status == "inconclusive"


@pytest.mark.parametrize(
    ("delivered", "kind", "status"), [(5, "joined", "pass"), (5, "blocked", "fail"), (0, "joined", "inconclusive")]
)
def test_an_alarm_must_not_block_a_consuming_connection(delivered, kind, status):
    events = (ConsumerEvent(at=at, consumer=1, kind=each) for at, each in ((0, "started"), (3, kind)))
    run = plus(CALM, *events, Traffic(consumer=1, delivered=delivered))
    assert (result := verdict(run, consumers_never_blocked())).status == status
    assert ("consumer_blocked" in [finding.code for finding in run.causes_of([result])]) == (status == "fail")


@pytest.mark.parametrize(
    ("connects", "kind", "status"),
    [(1, "joined", "pass"), (1, "left", "fail"), (1, "missed_heartbeats", "fail"), (0, "joined", "inconclusive")],
)
def test_a_consumer_must_keep_its_subscription(connects, kind, status):
    events = (ConsumerEvent(at=at, consumer=1, kind=each) for at, each in ((0, "started"), (3, kind)))
    run = plus(CALM, *events, Traffic(consumer=1, connects=connects))
    assert verdict(run, consumers_stay_attached()).status == status


def holding(run, held, memory=lambda at: 40, prefetch=None):
    """A program that has `held(at)` of the backlog's messages in hand, and `memory(at)` MiB."""
    run = edited(run, Sample, lambda sample: {"ready": max(0, sample.total - held(sample.at))})
    usage = [Usage(at=at, consumer=1, cpu=0, memory=round(memory(at) * MIB)) for at in range(1, 6)]
    traffic = [] if prefetch is None else [Traffic(consumer=1, subscriptions=1, delivered=1, prefetch=prefetch)]
    return plus(run, ConsumerEvent(at=0, consumer=1, kind="started"), *usage, *traffic)


BACKLOG = fluid(("idle", 0, 6), initial=10_000, capacity=100, watch=0)


@pytest.mark.parametrize(
    ("run", "status"),
    [
        pytest.param(holding(BACKLOG, lambda at: 20, prefetch=20), "pass", id="a prefetch"),
        pytest.param(holding(BACKLOG, lambda at: min(4000, 4000 * at)), "pass", id="a large buffer with a limit"),
        pytest.param(holding(BACKLOG, lambda at: 10_000, prefetch=20_000), "pass", id="a limit above the backlog"),
        pytest.param(holding(BACKLOG, lambda at: 20, lambda at: 300 + 50 * at), "pass", id="a heap that warms up"),
        pytest.param(holding(BACKLOG, lambda at: 2000, prefetch=0), "fail", id="only the broker's limit"),
        pytest.param(holding(BACKLOG, lambda at: 10_000, prefetch=20), "fail", id="acknowledged into a list"),
        pytest.param(holding(BACKLOG, lambda at: 20, lambda at: 100 * at), "fail", id="a leak"),
        pytest.param(holding(BACKLOG, lambda at: 1000 * at), "inconclusive", id="still filling"),
        pytest.param(BACKLOG, "inconclusive", id="no program"),
    ],
)
def test_a_backlog_must_stay_in_the_broker(run, status):
    result = verdict(run, checks.memory_bounded())
    causes = [finding for finding in run.causes_of([result]) if finding.code == "unbounded_memory"]
    snapshot(result, *causes)
    assert (result.status, len(causes)) == (status, status == "fail")


def test_the_growth_of_memory_has_a_budget():
    run = holding(BACKLOG, lambda at: 20, lambda at: 40 + 10 * at)  # from 50 to 90 MiB
    assert [verdict(run, checks.memory_bounded(growth=size)).status for size in ("39MiB", "41MiB")] == ["fail", "pass"]


def with_results_for_all_but(missing, *, waiting=0, first=0, **facts):
    """6,000 messages, of which those numbered 10 to 12 may fail."""
    confirmed, run = IdSet.span(0, 6000), witnessed(CALM)
    sets = {Fact.CONFIRMED: confirmed, Fact.WITNESSED: confirmed - IdSet.of(missing), Fact.MAY_FAIL: IdSet.span(10, 13)}
    sets |= {Fact(name): IdSet.of(ids) for name, ids in facts.items()}
    run = changed(run, Ledger, processed=6000 - len(missing), final_backlog=waiting)
    return plus(run, Facts(ids={fact.value: ids.encoded() for fact, ids in sets.items()}, first_id=first))


@pytest.mark.parametrize(
    ("run", "status"),
    [
        pytest.param(with_results_for_all_but([10, 11], rejected=[10], acknowledged=[11]), "pass", id="three fates"),
        pytest.param(with_results_for_all_but([10, 11, 12, 13]), "fail", id="a good one is lost"),
        pytest.param(with_results_for_all_but([10, 11, 12], waiting=3), "fail", id="they stay in the queue"),
        pytest.param(with_results_for_all_but([], first=100), "inconclusive", id="they were not sent"),
        pytest.param(with_results_for_all_but([10], waiting=None), "inconclusive", id="no last reading"),
    ],
)
def test_only_the_malformed_messages_may_go_without_a_result(run, status):
    snapshot(result := verdict(run, checks.gets_past([10, 11, 12])))
    assert result.status == status


def test_copies_in_the_queue_cannot_stand_in_for_lost_messages():
    run = with_results_for_all_but([20, 21], waiting=2)
    assert verdict(run, checks.nothing_lost()).status == "pass"
    assert verdict(changed(run, Setup, duplicates_every=10), checks.nothing_lost()).status == "inconclusive"
