"""live.deploy(), with programs and with Workers."""

import re
import threading
import time

import pytest

from pytest_queuelag import Command, UsageError, Workers, checks, steady
from pytest_queuelag.recording.entries import Sample, Witnessed
from tests.support.judging import statuses
from tests.support.shutdowns import Service
from tests.support.wording import raises


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path)


def figures(text):
    """The numbers and the signals that a text names."""
    return re.findall(r"\d+(?:\.\d+)?|SIG[A-Z]+", text)


def until(live, condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        live.wait("50ms")


def test_a_graceful_deploy_replaces_the_oldest_first_and_one_at_a_time(memory_broker, queuelag, service):
    """Each copy is two consumers to the broker, so that one copy alone already gives it a count of 2."""
    old = service.command("graceful", count=2, SUBSCRIPTIONS=2)
    with queuelag.start(memory_broker.queue("orders"), steady(20, "5m"), old, witness=service.ids) as live:
        until(live, lambda: service.ids() and live.sample.consumers == 4)
        deploy = live.deploy(service.command("graceful", "v2", START_UP=0.6))
        until(live, lambda: service.versions()[-1] == "v2")
        live.end_load()

    run = live.recording
    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.recovers_within("30s", after=deploy))
    run.expect(checks.lag_below(1000, during="deploy"))
    first, second, third, fourth = run.consumers
    assert first.ended <= third.started < second.ended - 0.6 < second.ended <= fourth.started
    assert min(sample.consumers for sample in run.history.all(Sample) if sample.at >= first.ended) == 1
    assert any(third.started < reading.at < second.ended for reading in run.history.all(Witnessed))
    assert [event.kind for event in run.events] == ["consumer_stopped"] * 2
    assert [figures(event.detail) for event in run.events] == [["1", "0", "SIGTERM"], ["2", "0", "SIGTERM"]]
    assert run.findings == []
    assert run.consumer_seconds == pytest.approx(sum(each.ended - each.started for each in run.consumers))


def test_a_surge_attaches_each_replacement_before_the_old_one_stops(memory_broker, queuelag, service):
    old = service.command("graceful", count=2, SUBSCRIPTIONS=2)
    with queuelag.start(memory_broker.queue("orders"), steady(20, "5m"), old, witness=service.ids) as live:
        until(live, lambda: live.sample.consumers == 4)
        deploy = live.deploy(service.command("graceful", "v2", START_UP=0.3, SUBSCRIPTIONS=2), surge=True)
        live.end_load()

    run = live.recording
    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.recovers_within("30s", after=deploy))
    first, second, third, fourth = run.consumers
    assert third.started + 0.3 < first.ended <= fourth.started < second.ended - 0.3
    assert min(sample.consumers for sample in run.history.all(Sample) if sample.at >= third.started) >= 4


def test_results_that_are_still_buffered_at_sigterm_are_lost_and_the_finding_names_the_deploy(
    memory_broker, queuelag, service
):
    old = service.command("buffering")
    with queuelag.start(memory_broker.queue("orders"), steady(50, "5m"), old, witness=service.ids) as live:
        until(live, lambda: len(service.ids()) > 150)
        live.deploy(service.command("graceful"))
        live.end_load()

    run = live.recording
    assert statuses(run, checks.nothing_lost()) == ["fail"]
    assert run.counts.lost == 5
    (finding,) = run.findings
    assert (finding.code, finding.numbers) == ("lost_at_shutdown", {"lost": 5, "fault": "deploy", "stopped": 1})
    assert figures(finding.cause) == ["5", "1", "SIGTERM"]


def test_a_program_that_ignores_sigterm_is_killed_and_told_so(memory_broker, queuelag, service):
    deaf = service.command("deaf", stop_timeout=0.3)
    with queuelag.start(memory_broker.queue("orders"), steady(20, "0.5s"), deaf, witness=service.ids) as live:
        live.deploy()

    live.recording.expect(checks.nothing_lost())
    (finding,) = live.recording.findings
    assert (finding.code, finding.numbers) == ("killed_at_shutdown", {"killed": 1, "fault": "deploy"})
    assert figures(finding.cause) == ["1", "0.3", "SIGTERM"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_version_that_cannot_start_halts_the_deploy_and_fails_the_run(memory_broker, queuelag, service, count):
    with queuelag.start(
        memory_broker.queue("orders"), steady(20, "1s"), service.command("graceful", count=count)
    ) as live:
        live.deploy(Command(["sh", "-c", "echo no such table; exit 3"]))

    (verdict,) = live.recording.judge(checks.lag_below(1000))
    assert (verdict.status, "no such table" in verdict.message) == ("fail", True)
    assert len(live.recording.consumers) == count + 1
    assert [finding.code for finding in live.recording.findings] == ["deploy_failed"]


def test_workers_finish_the_message_in_hand_and_the_new_handler_takes_over(memory_broker, queuelag):
    old, new = [], []
    workers = Workers(2, handler=lambda message: (time.sleep(0.1), old.append(message.id)))
    with queuelag.start(memory_broker.queue("orders"), steady(15, "5m"), workers) as live:
        until(live, lambda: old)
        live.deploy(Workers(1, handler=lambda message: new.append(message.id)))
        before = len(old)
        until(live, lambda: new and live.sample.consumers == 2)
        live.end_load()

    live.recording.expect(checks.nothing_lost(), checks.no_duplicates(), checks.recovers_within("30s"))
    assert len(old) == before
    assert sorted(old + new) == list(range(live.recording.counts.confirmed))
    assert live.recording.findings == []


def test_a_worker_that_hangs_is_killed_and_its_message_goes_to_the_next(memory_broker, queuelag):
    hanging = Workers(1, hang=lambda message: message.id == 0, stop_timeout=0.2)
    with queuelag.start(memory_broker.queue("orders"), steady(10, "0.5s"), hanging) as live:
        until(live, lambda: live.sample.in_flight)
        live.deploy(Workers(1))

    assert live.recording.counts.processed == 5
    assert "killed_at_shutdown" in [finding.code for finding in live.recording.findings]


def test_a_deploy_that_cannot_be_made_is_refused_before_it_stops_anything(memory_broker, queuelag):
    lock = threading.Lock()
    with queuelag.start(memory_broker.queue("orders"), steady(10, "0.2s"), Workers(1), drain=0) as live:
        for other in (Command("true"), Workers(1, handler=print)):
            with raises(UsageError):
                live.deploy(other)
        with raises(UsageError):
            live.deploy("python v2.py")
        with pytest.raises(UsageError, match="copied"):
            live.deploy(Workers(1, fail=lambda _: lock.locked()))
        live.scale(0)
        with raises(UsageError):
            live.deploy()

    assert live.recording.faults == {}
