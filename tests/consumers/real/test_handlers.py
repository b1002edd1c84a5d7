import asyncio
import sqlite3
import threading
from collections import Counter
from contextlib import closing

import pytest

from pytest_queuelag import HarnessError, UsageError, Workers, checks, keyed, mix, preload, steady
from tests.support.judging import fails


def test_a_handler_is_a_closure_that_gets_the_users_messages(broker_cluster, queuelag, tmp_path):
    (tmp_path / "refunds.jsonl").write_text(
        '{"refund": 1}\n{"$message": {"body": {"refund": 2}, "headers": {"a": "b"}}}\n'
    )
    messages = keyed(mix(order=(3, lambda n: {"order": n}), refund=(1, tmp_path / "refunds.jsonl")), keys=5)
    seen = []
    run = queuelag.run(broker_cluster.queue("orders"), steady(200, "1s"), Workers(2, handler=seen.append), messages)

    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.time_lag_below("5s"))
    assert sorted(message.id for message in seen) == list(range(200))
    assert Counter(message.type for message in seen) == pytest.approx({"order": 150, "refund": 50}, abs=2)
    assert {message.key for message in seen} == {b"key-%d" % n for n in range(5)}
    assert all(m.json() == ({"order": m.id} if m.type == "order" else {"refund": 1 + m.id % 2}) for m in seen)
    assert all(("a" in m.headers) == (m.type == "refund" and m.id % 2 == 1) for m in seen)


def test_an_async_batch_that_fails_once_is_retried(broker_cluster, queuelag):
    batches = []

    async def store(batch):
        await asyncio.sleep(0.001)
        batches.append([message.id for message in batch])
        if len(batches) == 2:
            raise ConnectionError("the database is away")

    run = queuelag.run(broker_cluster.queue("orders"), preload(100), Workers(1, handler=store, batch=10))

    run.expect(checks.nothing_lost(), checks.no_duplicates())
    assert sorted(id for batch in batches for id in batch) == sorted([*range(100), *batches[1]])
    assert max(map(len, batches)) == 10
    fails(run, checks.error_rate_below(0), "ConnectionError: the database is away (in store")


def test_a_handler_that_times_out_or_raises_is_dead_lettered_after_its_attempts(rabbitmq_cluster, queuelag):
    release, calls = threading.Event(), Counter()

    def handle(message):
        calls[message.id] += 1
        if message.id == 3:
            release.wait(30)
        assert message.id != 5

    workers = Workers(2, handler=handle, timeout="500ms", attempts=2)
    run = queuelag.run(rabbitmq_cluster.queue("orders", dead_letter=True), preload(10), workers)
    release.set()

    run.expect(checks.dead_lettered(2, reason="rejected"), checks.nothing_lost())
    assert calls == {id: 2 if id in (3, 5) else 1 for id in range(10)}
    fails(run, checks.error_rate_below("10%"), "longer than its timeout of 0.5 s")


def test_a_call_that_ends_after_its_timeout_is_a_duplicate(rabbitmq_cluster, queuelag):
    retried = threading.Event()
    calls = []

    def handle(message):
        calls.append(message.id)
        retried.wait(30) if len(calls) == 1 else retried.set()

    run = queuelag.run(rabbitmq_cluster.queue("orders"), preload(1), Workers(1, handler=handle, timeout="300ms"))

    assert (calls, run.counts.duplicated) == ([0, 0], 1)


def test_a_database_as_witness_catches_a_handler_that_swallows_errors(kafka_cluster, queuelag):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.execute("create table done (id integer)")

        def handle(message):
            if message.id % 10:
                database.execute("insert into done values (?)", [message.id])

        def done():
            return [id for (id,) in database.execute("select id from done")]

        orders = kafka_cluster.queue("orders")
        run = queuelag.run(orders, preload(50), Workers(1, handler=handle), witness=done)
        with pytest.raises(UsageError, match="45 ids before any load"):
            queuelag.run(orders, preload(50), witness=done)

    assert (run.counts.processed, run.counts.lost) == (45, 5)


def test_a_message_function_that_raises_shows_its_error(rabbitmq_cluster, queuelag):
    with pytest.raises(HarnessError, match="ZeroDivisionError"):
        queuelag.run(rabbitmq_cluster.queue("orders"), preload(5), messages=lambda n: str(1 / (n - 3)))
