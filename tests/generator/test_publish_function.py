"""`publish=` in the test's own process: the test's objects, the open loop, and mistakes in the function."""

import asyncio
import os
import queue
import threading

import pytest

from pytest_queuelag import UsageError, steady
from pytest_queuelag.generator.calls import Calls
from pytest_queuelag.generator.function import FunctionTarget
from pytest_queuelag.generator.in_process import PacerThread
from pytest_queuelag.generator.job import LoadJob, Progress
from pytest_queuelag.generator.mistakes import ErrorNotes, Mistakes, checked_function
from pytest_queuelag.generator.outbox import Outbox
from pytest_queuelag.load.messages import source_of
from pytest_queuelag.load.refusals import give_up
from pytest_queuelag.load.schedule import Schedule
from pytest_queuelag.recording.entries import Sent


def results_of(function, count):
    calls, results = Calls(function), queue.Queue()
    for n in range(count):
        calls.start(n, results.put)
    try:
        return [results.get(timeout=30) for _ in range(count)]
    finally:
        calls.close()


def test_the_function_has_the_tests_objects_and_no_call_waits_for_another(memory_broker, queuelag, monkeypatch):
    monkeypatch.setenv("SHOP", "patched")
    all_ten, seen = threading.Barrier(10), []

    def publish(message):
        all_ten.wait(timeout=30)
        seen.append((message.id, os.environ["SHOP"], threading.current_thread()))

    run = queuelag.run(memory_broker.queue("orders"), steady(50, "0.2s"), publish=publish, drain=0)

    assert sorted(each[:2] for each in seen) == [(n, "patched") for n in range(10)]
    assert run.counts.confirmed == 10
    assert run.publish_latency.max >= 0.17  # the first call waited until the last was due
    assert not any(thread.is_alive() for *_, thread in seen)


def test_async_calls_overlap_and_every_run_has_the_same_loop():
    async def publish(_):
        await all_five.wait()
        return asyncio.get_running_loop()

    all_five = asyncio.Barrier(5)
    (loop,) = {*results_of(publish, 5), *results_of(lambda n: publish(n), 5)}
    assert loop.is_running()


def test_an_async_call_that_hangs_is_cancelled_at_the_end():
    began, results = threading.Event(), queue.Queue()

    async def publish(_):
        began.set()
        await asyncio.Event().wait()

    calls = Calls(publish)
    calls.start(0, results.put)
    assert began.wait(30)
    calls.close()
    assert isinstance(results.get(timeout=30), asyncio.CancelledError)


def test_an_error_of_messages_ends_the_generator_and_is_reported():
    job = LoadJob(FunctionTarget(id), Schedule(steady(10, 1)), source_of(lambda n: {"n": 1 / (n - 1)}), "run")
    thread = PacerThread(job, lambda _: None)
    thread.send(("start", -1.0))
    thread.close(grace=30)
    assert thread.ended
    assert "ZeroDivisionError" in thread.exit_report()


def misspelt(message):
    return mesage.body  # noqa: F821


async def not_set_up(message):
    raise RuntimeError("Apps aren't loaded yet.")


@pytest.mark.parametrize(("publish", "error"), [(misspelt, "NameError"), (not_set_up, "RuntimeError")])
def test_a_mistake_is_a_usage_error_with_the_users_traceback(memory_broker, queuelag, publish, error):
    with pytest.raises(UsageError, match=rf"(?s)test_publish_function.py.*in {publish.__name__}.*{error}") as raised:
        queuelag.run(memory_broker.queue("orders"), steady(20, "0.2s"), publish=publish)
    assert "calls.py" not in str(raised.value)


@pytest.mark.parametrize("publish", [lambda: None, lambda message, client: None, lambda message: (yield), "/orders"])
def test_a_function_that_cannot_take_a_message_is_refused(publish):
    with pytest.raises(UsageError, match="publish"):
        checked_function(publish)


def raises(error):
    def publish(_):
        raise error

    return publish


ALL_FAILED = {"at": 3, "sent": 30, "confirmed": 0, "unknown": 30, "reasons": {"OSError": 30}}


@pytest.mark.parametrize(
    ("publish", "sent", "expected", "is_a_mistake"),
    [
        (raises(OSError()), {}, {}, True),
        (raises(OSError()), {"at": 1}, {}, False),
        (raises(OSError()), {"confirmed": 1}, {}, False),
        (raises(OSError()), {"unknown": 5}, {}, False),  # the other calls may yet succeed
        (raises(OSError()), {"reasons": {"OSError": 29, "HTTP 500": 1}}, {}, False),
        (raises(OSError()), {}, {"faults": True}, False),
        (raises(OSError()), {}, {"may_fail": True}, False),
        (raises(TimeoutError()), {}, {}, False),
        (lambda n: n + "", {"confirmed": 9}, {"faults": True}, True),
        (lambda n: pytest.fail("no"), {"confirmed": 9}, {}, True),
        (lambda n: os.path.join(n), {"confirmed": 9}, {}, False),  # a TypeError inside a library
    ],
)
def test_which_errors_are_mistakes(publish, sent, expected, is_a_mistake):
    outbox, mistakes = Outbox(give_up(), lambda: 0.0, lambda: True), Mistakes()
    ErrorNotes(outbox).add(*results_of(publish, 1))
    progress = Progress(sent=Sent(due=30, **ALL_FAILED | sent), events=outbox.progress.events)
    mistakes.read(progress)
    assert bool(mistakes.found(**{"faults": False, "may_fail": False} | expected)) == is_a_mistake
    assert not progress.events
