"""Each call through a proxy is counted for the stage that made it, on the in-memory broker."""

import sys

import pytest

from pytest_queuelag import Command, Workers, steady
from pytest_queuelag.reporting.report import Report, Run
from tests.support.paths import PROGRAMS
from tests.support.tcp import LOOPBACK, answer_to, connect, echo_server

MESSAGES = 20


@pytest.fixture
def api(queuelag):
    with echo_server() as port:
        yield queuelag.proxy(LOOPBACK, port, name="the API")


def consumer(**env):
    return Command([sys.executable, PROGRAMS / "memory_consumer.py"], env=env)


def test_only_the_stage_that_calls_has_the_dependency(memory_broker, queuelag, api):
    first, second = memory_broker.queue("first"), memory_broker.queue("second")
    stages = {first: consumer(ECHO=api.port), second: consumer()}
    with connect(api.port) as own, api.delayed("10ms"), queuelag.start(first, steady(MESSAGES, "1s"), stages) as live:
        own.sendall(b"the test's own call\n")
        own.recv(100)
    (found,) = live.recording[first].dependencies
    assert (found.name, found.calls, found.shared, found.unanswered) == ("the API", MESSAGES, False, 0)
    assert found.calls_per_message == pytest.approx(1, abs=0.06)  # one message may be done before the first reading
    assert found.seconds_per_message >= 0.01
    assert live.recording[second].dependencies == []
    assert "<td>the API</td>" in Report("a run", Run(live.recording, [])).html()


def test_a_witness_that_connects_for_each_call_is_left_out(memory_broker, queuelag, api):
    done, polls = [], []

    def handle(message):
        answer_to(api.port, b"save\n")
        done.append(message.id)

    def witness():
        polls.append(answer_to(api.port, b"list\n"))
        return list(done)

    run = queuelag.run(
        memory_broker.queue("orders"), steady(MESSAGES, "1s"), Workers(1, handler=handle), witness=witness
    )
    (found,) = run.dependencies
    # On a busy host one of the witness's connections can last long enough to pass for the handler's.
    assert found.calls == pytest.approx(MESSAGES, abs=len(polls) / 3)
    assert found.connections_per_message == found.calls_per_message


def test_two_proxies_for_one_server_have_different_names(queuelag):
    assert [repr(queuelag.proxy(LOOPBACK, 9)) for _ in range(2)] == [
        "<proxy for 127.0.0.1:9>",
        "<proxy for 127.0.0.1:9 (2)>",
    ]
