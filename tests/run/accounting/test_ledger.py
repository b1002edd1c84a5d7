import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_queuelag import steady
from pytest_queuelag.analysis.measures.latency.durations import Durations
from pytest_queuelag.consumers.work import Outcome
from pytest_queuelag.consumers.worker import FOREIGN, Attempt
from pytest_queuelag.generator.job import Progress
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import ConsumerSetup, Setup
from pytest_queuelag.run.accounting.ledger import MessageLedger

SCHEDULE = Schedule(steady(10, 10))  # message n is due at n / 10
WITH_WORKERS = Setup(broker="b", queue="q", phases=SCHEDULE.spans, consumers=ConsumerSetup(has_workers=True))


def durations(accounts):
    parts = list(accounts.timings.drain())
    return {kind: Durations(p for p in parts if p.kind == kind) for kind in ("time_lag", "publish_latency")}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.sampled_from(["confirmed", "rejected", "unknown"]), max_size=100),
    st.lists(st.lists(st.integers(FOREIGN, 99), max_size=40), max_size=5),
)
def test_the_ledger_agrees_with_plain_sets(answers, batches):
    accounts = MessageLedger(SCHEDULE)
    ids = {
        kind: [n for n, answer in enumerate(answers) if answer == kind] for kind in ("confirmed", "rejected", "unknown")
    }
    for batch in batches:  # consumers may report before the publisher does
        accounts.handled([Attempt(id, 20, 21) for id in batch], 0)
    accounts.published(Progress(**ids, confirmed_at=[20] * len(ids["confirmed"])))
    ledger, facts = accounts.close(30, WITH_WORKERS)

    seen = [id for batch in batches for id in batch if id != FOREIGN]
    assert (ledger.confirmed, ledger.rejected, ledger.unknown) == tuple(map(len, ids.values()))
    assert (ledger.processed, ledger.duplicated) == (len(set(seen)), len(seen) - len(set(seen)))
    assert ledger.foreign == sum(map(len, batches)) - len(seen)
    assert {fact: each.numbers().tolist() for fact, each in facts.items() if each} == {
        fact: sorted(set(each))
        for fact, each in {
            "confirmed": ids["confirmed"],
            "unanswered": ids["unknown"],
            "refused": ids["rejected"],
            "processed": seen,
            "duplicated": [id for id in seen if seen.count(id) > 1],
        }.items()
        if each
    }


def test_time_runs_from_the_due_time_and_waiting_messages_count_with_their_age():
    accounts = MessageLedger(SCHEDULE)
    accounts.published(Progress(confirmed=list(range(90)), confirmed_at=list(np.arange(90) / 10 + 0.5)))
    accounts.handled([Attempt(id, 1000 + id / 10 + 2, 1020) for id in range(50)], 1000)
    accounts.handled([Attempt(0, 1019, 1020)], 1000)  # a duplicate is not timed again
    accounts.close(15, WITH_WORKERS)
    lag, latency = durations(accounts).values()

    assert (lag.count, lag.open, latency.count, latency.open) == (100, 50, 100, 10)
    assert (lag.percentile(50), lag.percentile(51), lag.max) == pytest.approx((2, 5.1, 10), rel=0.005)
    assert (latency.percentile(90), latency.max) == pytest.approx((0.5, 6), rel=0.005)


def test_order_is_counted_for_each_key_and_failures_are_noted_by_id():
    accounts = MessageLedger(SCHEDULE)
    accounts.published(Progress(confirmed=list(range(10)), confirmed_at=[1] * 10))
    order = [(1, 7), (0, 8), (4, 7), (3, 7), (1, 7), (2, 8)]  # (id, key): 3 is late, and 1 comes twice
    accounts.handled([Attempt(id, 2, 3, Outcome.PROCESSED, key) for id, key in order], 0)
    ends = [(5, Outcome.FAILED), (6, Outcome.DROPPED), (7, Outcome.GIVEN_UP), (8, Outcome.GIVEN_UP)]
    accounts.handled([Attempt(id, 2, 3, outcome) for id, outcome in ends], 0)
    ledger, facts = accounts.close(5, WITH_WORKERS)

    assert (ledger.processed, ledger.out_of_order, ledger.duplicated) == (5, 1, 1)
    assert [facts[fact].numbers().tolist() for fact in ("discarded", "failed")] == [[6, 7, 8], [5, 7, 8]]


def test_only_the_last_answer_of_a_witness_counts():
    accounts = MessageLedger(SCHEDULE)
    accounts.published(Progress(confirmed=list(range(10)), confirmed_at=[1] * 10))
    for answer in ([0, 1, 1, 9], [], [1, 2, 2, 3]):
        accounts.witnessed_all(np.array(answer, dtype=int), 2)
    ledger, facts = accounts.close(5, WITH_WORKERS, witnessed=True)

    assert (ledger.processed, ledger.duplicated) == (3, 1)
    assert [facts[f].numbers().tolist() for f in ("witnessed", "vanished", "duplicated")] == [[1, 2, 3], [0, 9], [2]]
