"""Business ids, several stages and searches over them, on the in-memory broker."""

import time
from types import SimpleNamespace
from uuid import UUID

import pytest

from pytest_queuelag import Command, Output, UsageError, Workers, checks, preload, steady
from pytest_queuelag.run.accounting.ids import UNKNOWN, MessageIds
from pytest_queuelag.run.accounting.witness import FunctionWitness
from pytest_queuelag.run.capacity import Searcher
from pytest_queuelag.run.plan import RunPlan
from tests.support.plain_clients import memory_request
from tests.support.wording import raises

DELIVERY = (checks.nothing_lost(), checks.no_duplicates(), checks.end_to_end_below("20s"))


def order(n):
    return f"ord-{n}"


def forward(queue):
    """Passes the body on, and none of the harness's headers."""
    return lambda m: memory_request(
        queue, "publish", queue.name, [{"body": m.text, "key": None, "headers": {}, "priority": None}]
    )


@pytest.mark.parametrize("own", [order, lambda n: UUID(int=n), lambda n: ("eu", n), lambda n: -n])
def test_ids_are_of_any_hashable_kind(own):
    assert MessageIds(3, 10, own).places_of([own(12), own(9), own(10), "other"]).tolist() == [2, UNKNOWN, 0, UNKNOWN]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"ids": lambda n: order(n % 3)}, id="repeated"),
        pytest.param({"ids": lambda n: [n]}, id="unhashable"),
        pytest.param({"ids": lambda n: None}, id="none"),
        pytest.param({"ids": ["a"]}, id="no function"),
        pytest.param({"ids": order, "witness": None}, id="no witness"),
        pytest.param({"ids": order, "load": preload(5_000_001)}, id="too many"),
    ],
)
def test_bad_ids_are_refused(memory_broker, options):
    with raises(UsageError):
        RunPlan(memory_broker.queue("orders"), **{"load": preload(5), "witness": list, **options})


def test_a_polled_witness_may_grow_shrink_and_change_its_order():
    answers, seen = (
        iter([["old"], ["old", "ord-2"], ["old", "ord-2", "ord-0"], ["ord-1", "ord-2", "ord-0"], ["ord-1"]]),
        [],
    )
    journal = SimpleNamespace(now=0, witnessed_all=lambda places, *_: seen.append(places.tolist()))
    witness = FunctionWitness(lambda: next(answers), MessageIds(3, 0, order), [journal])
    for _ in range(4):
        witness.complete()
    assert seen == [[UNKNOWN, 2], [UNKNOWN, 2, 0], [1, 2, 0], [1]]


def test_only_unknown_ids_are_shown_and_old_rows_alone_are_a_loss():
    rows, journal = ["old"], SimpleNamespace(now=0, witnessed_all=lambda *_: None)
    witness = FunctionWitness(lambda: rows, MessageIds(3, 0, order), [journal])
    assert witness.complete()
    rows.append(("ord-1",))
    with raises(UsageError):
        witness.complete()


def test_a_bare_witness_is_that_of_the_first_queue(memory_broker):
    a, b, c = (memory_broker.queue(name) for name in "abc")

    def witnesses(witness, ids=str):
        plan = RunPlan(a, preload(1), {a: Command("service"), b: None, c: None}, witness=witness, ids=ids)
        return [plan.setup(queue, 0).witness for queue in plan.queues]

    assert witnesses(list) == witnesses(list, ids=None) == witnesses({a: list}) == ["a", "", ""]
    assert witnesses({b: list, c: list}) == ["", "b", "b"]
    assert witnesses({a: set, c: list}) == ["a", "", "c"]
    with raises(UsageError):
        witnesses({b: b})


def test_a_queue_that_cannot_be_copied_is_not_both_stage_and_witness(memory_broker, queuelag):
    orders, packed = memory_broker.queue("orders"), memory_broker.queue("packed")
    with raises(UsageError):
        queuelag.run(orders, preload(1), {orders: None, packed: None}, witness=packed)


def test_two_stages_by_business_id_with_a_slow_second(memory_broker, queuelag):
    orders, packed, rows = memory_broker.queue("orders"), memory_broker.queue("packed"), ["from yesterday"]

    def store(message):
        time.sleep(0.05)
        rows.extend([message.text] * (2 if message.text == "ord-7" else 1))

    stages = {orders: Workers(1, handler=forward(packed)), packed: Workers(1, handler=store)}
    run = queuelag.run(orders, preload(40), stages, order, ids=order, witness={packed: lambda: rows})

    run.expect(checks.nothing_lost())
    verdicts = run.judge(checks.no_duplicates(), checks.end_to_end_below("500ms"))
    assert [(verdict.status, verdict.stage) for verdict in verdicts] == [("fail", "packed")] * 2
    assert (run[packed].counts.duplicated, run[packed].counts.processed, run.ids.duplicated) == (1, 40, ["ord-7"])


def test_each_trial_has_ids_of_its_own(memory_broker, queuelag):
    orders, packed, done = (memory_broker.queue(name) for name in ("orders", "packed", "done"))
    handled = []

    def pack(message):
        handled.append((message.id, message.text))
        forward(packed)(message)

    stages = {orders: Workers(1, handler=pack), packed: Workers(1, handler=forward(done))}
    witness = {orders: lambda: [text for _, text in handled], packed: Output(done, id=lambda message: message.text)}
    searcher = Searcher(orders, stages, (), {"messages": order, "ids": order, "witness": witness}, queuelag._observer)
    for _ in range(2):
        run = searcher._trials.run(steady(50, "0.2s"), stages, None)
        run.expect(*DELIVERY)
        assert run[orders].time_lag.count == 10
    assert handled == [(n, order(n)) for n in range(20)]


def test_a_sweep_over_several_stages_is_told_which_to_scale(memory_broker, queuelag):
    orders, packed, audit = (memory_broker.queue(name) for name in ("orders", "packed", "audit"))
    stages = {orders: Workers(1), packed: Workers(1), audit: None}
    with raises(UsageError):
        queuelag.scaling(orders, stages, counts=[1, 2])
    with raises(UsageError):
        queuelag.scaling(orders, stages, counts=[1, 2], stage=audit)
