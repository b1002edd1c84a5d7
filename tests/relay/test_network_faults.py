"""Runs of a program through the relay, on the in-memory broker."""

import os
import re
import signal
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from pytest_queuelag import Command, Inconclusive, UsageError, Workers, checks, cluster_at, steady
from pytest_queuelag.analysis.evidence.summary import not_observed
from pytest_queuelag.brokers import faults
from pytest_queuelag.relay.handle import Relay
from pytest_queuelag.relay.job import RelayJob
from pytest_queuelag.waiting import wait_for
from tests.support.judging import statuses
from tests.support.paths import PROGRAMS
from tests.support.tcp import LOOPBACK, answer_to, connect, echo_server
from tests.support.wording import raises, snapshot

PLENTY = steady(50, "5m", name="plenty")


def consumer(observe=True, **env):
    return Command([sys.executable, PROGRAMS / "memory_consumer.py"], env=env, observe=observe)


def await_backlog(live, wanted):
    before = live.sample  # which does not count

    def reached():
        return (sample := live.sample) is not before and sample.total is not None and wanted(sample.total)

    wait_for("the backlog", reached, timeout=60)


def ride_out(live, fault):
    with fault:
        await_backlog(live, lambda total: total >= 20)
    await_backlog(live, lambda total: total < 5)
    return fault


@pytest.fixture
def orders(memory_broker):
    return memory_broker.queue("orders")


@pytest.fixture
def echo():
    with echo_server() as port:
        yield port


@pytest.fixture
def relays(monkeypatch):
    """The relays that the test has started, in order."""
    started, start = [], Relay.__init__
    monkeypatch.setattr(Relay, "__init__", lambda self, *args: started.append(self) or start(self, *args))
    return started


def test_each_fault_acts_lands_on_the_timeline_and_names_a_window(orders, queuelag, echo, relays):
    api = queuelag.proxy("localhost", echo)
    with queuelag.start(orders, PLENTY, consumer(ECHO=api.port), str) as live:
        made = {
            "network_delay": ride_out(live, live.network_delay("200ms")),
            "connections_cut": ride_out(live, live.connections_cut()),
            "dependency_delayed": ride_out(live, api.delayed("200ms")),
            "dependency_down": ride_out(live, api.down()),
        }
        with live.fault("cache flush"):
            live.wait("0.5s")
        live.end_load()
    run = live.recording

    assert list(run.faults) == [*made, "cache flush"]
    assert run.faults["dependency_down"].node == f"localhost:{echo}"
    for name, fault in made.items():
        (verdict,) = run.judge(checks.lag_below(15, during=name))
        assert (verdict.status, name in verdict.message) == ("fail", True)
        run.expect(checks.recovers_within("30s", after=name), checks.drains_within("30s", after=fault))
    run.expect(checks.lag_below(1000, during="cache flush"), checks.recovers_within("30s", after="cache flush"))
    queuelag.close()
    assert [psutil.pid_exists(relay.pid) for relay in relays] == [False, False]


def test_bad_faults_are_refused_and_change_nothing(orders, queuelag):
    with queuelag.start(orders, PLENTY, consumer()) as live:
        for delay in (0, "-1ms", "slow", "61s"):
            with raises(UsageError):
                live.network_delay(delay)
        for name in ("", None, "killed", "plenty", "a#1"):
            with raises(UsageError):
                live.fault(name)
        with live.connections_cut():
            with raises(UsageError), live.connections_cut():
                pass
            await_backlog(live, lambda total: total >= 20)
        live.end_load()
    assert list(live.recording.faults) == ["connections_cut"]
    for late in (live.connections_cut, lambda: live.network_delay(1), lambda: live.fault("deploy")):
        with raises(UsageError):
            late()


def test_a_network_fault_needs_a_program(orders, queuelag):
    with (
        raises(UsageError),
        queuelag.start(orders, PLENTY, Workers(1)) as live,
    ):
        live.network_delay("10ms")


@pytest.mark.parametrize(
    ("host", "port"),
    [
        pytest.param("", 1, id="no host"),
        pytest.param("127.0.0.1:5432", 5432, id="host and port"),
        pytest.param("postgresql://me:hunter2@127.0.0.1/shop", 5432, id="a url"),
        pytest.param("a..b", 5432, id="no such host"),
        pytest.param(LOOPBACK, 0, id="port 0"),
        pytest.param(LOOPBACK, "5432", id="port a text"),
    ],
)
def test_a_bad_address_for_a_proxy_is_refused(queuelag, relays, host, port):
    with pytest.raises(UsageError) as refusal:
        queuelag.proxy(host, port)
    assert relays == []
    assert "hunter2" not in str(refusal.value)
    snapshot(re.sub(r": .*idna.*", ": ...", str(refusal.value)))  # Python's words differ between its versions


def test_a_proxy_takes_one_fault_of_a_kind_at_a_time(queuelag, echo):
    api = queuelag.proxy(LOOPBACK, echo)
    with raises(UsageError):
        api.delayed("1h")
    with api.down():
        with pytest.raises(UsageError) as refusal, api.down():
            pass
        snapshot(str(refusal.value).replace(str(echo), "PORT"))
        assert answer_to(api.port, b"") == "ConnectionResetError"
    assert (api.host, answer_to(api.port, b"up\n")) == (LOOPBACK, b"up\n")


@pytest.mark.parametrize("goes_round", [False, True])
def test_a_proxy_fault_around_a_run_counts_only_if_something_felt_it(orders, queuelag, echo, goes_round):
    api = queuelag.proxy(LOOPBACK, echo)
    assert answer_to(api.port, b"set-up\n") == b"set-up\n"  # the test's own use is no sign of the consumer's
    with api.delayed("1ms"):
        run = queuelag.run(orders, steady(20, "1s"), consumer(ECHO=echo if goes_round else api.port), str)
    (verdict,) = run.judge(checks.lag_below(1000))
    assert (verdict.status, verdict.flaw) == (("inconclusive", "broken_load") if goes_round else ("pass", ""))
    assert (run.faults["dependency_delayed"].effect is None) == goes_round
    assert ("proxy" in verdict.message) == goes_round


def test_a_network_fault_that_the_consumer_goes_round_is_inconclusive(orders, queuelag, monkeypatch):
    monkeypatch.setattr(faults, "VERIFY_TIMEOUT", 0.2)
    program = consumer(DIRECT=hex(urlsplit(orders.url).port))
    with queuelag.start(orders, steady(20, "1s"), program) as live:  # noqa: SIM117
        with pytest.raises(Inconclusive, match="QUEUELAG_URL"), live.connections_cut():
            pass
    assert statuses(live.recording, checks.lag_below(1000)) == ["inconclusive"]


@pytest.mark.parametrize("how", ["watched", "unobserved", "existing", "direct"])
def test_without_the_relay_a_run_goes_by_the_counters_and_says_so(memory_broker, queuelag, how):
    env = {"DIRECT": hex(urlsplit(memory_broker.url).port)} if how == "direct" else {}
    with cluster_at(memory_broker.url) as existing:
        orders = (existing if how == "existing" else memory_broker).queue("orders")
        with queuelag.start(orders, steady(20, "1s"), consumer(how != "unobserved", **env)) as live:
            if how in ("unobserved", "existing"):
                with raises(UsageError):
                    live.connections_cut()
    verdicts = live.recording.expect(checks.drains_within("30s"))

    assert verdicts[0].evidence == "counters"
    reason = not_observed(live.recording.curves)
    assert bool(reason) == (how != "watched")
    assert dict(live.recording.rows(verdicts))["load"].endswith(reason)
    snapshot(reason)


@pytest.mark.parametrize("mishap", ["killed", "suspended"])
@pytest.mark.parametrize("which", ["proxy", "relay"])
def test_a_relay_that_fails_makes_the_run_inconclusive(orders, queuelag, echo, relays, which, mishap):
    api = queuelag.proxy(LOOPBACK, echo)
    with queuelag.start(orders, PLENTY, consumer(ECHO=api.port, FRAGILE=1), str) as live:
        pid = relays[which == "relay"].pid
        os.kill(pid, signal.SIGKILL if mishap == "killed" else signal.SIGSTOP)
        if mishap == "suspended":
            live.wait("2s")
            os.kill(pid, signal.SIGCONT)
        live.end_load()

    for verdict in live.recording.judge(checks.lag_below(10), checks.lag_below(10_000), checks.no_duplicates()):
        assert verdict.status == "inconclusive", verdict.message
        assert f"the {which}" in verdict.message
        assert ("signal 9" if mishap == "killed" else "stood still") in verdict.message
    assert mishap != "killed" or "relay_died" in {event.kind for event in live.recording.events}
    assert live.recording.findings == []


def test_a_killed_and_a_frozen_node_look_the_same_through_the_relay(memory_broker):
    url, (node,) = urlsplit(memory_broker.url), memory_broker.nodes
    login, relay = f"{url.password}\n".encode(), Relay(RelayJob(((LOOPBACK, url.port),)))

    def logged_in(port):
        client = connect(port)
        client.sendall(login)
        return client, client.recv(100)

    def silent(client):
        client.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.recv(1)
        client.settimeout(20)

    try:
        ports = [url.port, *relay.listen(1)]
        clients, (welcome, _) = zip(*map(logged_in, ports), strict=True)
        with node.frozen():
            newcomers = [connect(port) for port in ports]
            for client, request in [*((old, b'["has_alarm"]\n') for old in clients), *((n, login) for n in newcomers)]:
                client.sendall(request)
                silent(client)
        assert [client.recv(100) for client in clients] == [b'{"result": false}\n'] * 2
        assert [client.recv(100) for client in newcomers] == [welcome] * 2
        with node.killed():
            assert [client.recv(1) for client in clients] == [b"", b""]
            for port in ports:
                wait_for("a refusal", lambda at=port: answer_to(at, login) == "ConnectionRefusedError", timeout=20)
        for port in ports:
            wait_for("the node's return", lambda at=port: answer_to(at, login) == welcome, timeout=20)
        for client in (*clients, *newcomers):
            client.close()
    finally:
        relay.stop()
