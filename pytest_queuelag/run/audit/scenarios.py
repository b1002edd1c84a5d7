"""The scenarios of an audit. To change one, copy it, and give `queuelag.audit` your function in `scenarios=`."""

from collections.abc import Callable

from ... import checks
from ...analysis.checks.reconnect import consumers_stay_attached
from ...errors import Inconclusive
from ...load import phases
from ...load.malformed import malformed as spoiled
from .context import AuditContext

Scenario = Callable[[AuditContext], None]

KILLS = 3
QUOTA_WINDOW = 11  # seconds over which a broker averages. Earlier load in it would make the pause last for minutes


def steady(audit: AuditContext) -> None:
    """The usual rate. Lag is bounded, and nothing fails or is lost."""
    run = audit.run(phases.steady(audit.rate, audit.duration), drain=audit.budget())
    run.expect(checks.lag_bounded(), checks.drains_within(audit.budget()), *audit.no_loss, *audit.no_errors)


def burst(audit: AuditContext) -> None:
    """Three times the rate, briefly. The backlog drains while the usual rate goes on."""
    peak = phases.steady(3 * audit.rate, 3 * audit.pause, "burst")
    backlog = max(0, peak.messages - audit.work(peak.duration))
    with audit.start([phases.steady(audit.rate, audit.pause, "before"), peak, *audit.load()]) as live:
        recovery = audit.recover(live, peak, backlog)
    live.recording.expect(*recovery)


def cold_start(audit: AuditContext) -> None:
    """Consumers start on a backlog, on Kafka with no commit. They skip none, and leave a large one in the broker."""
    backlog = audit.work(2 * audit.pause)
    budget = audit.budget(backlog, under_load=False)
    audit.reset_queues()
    audit.run(phases.preload(backlog), drain=budget).expect(checks.drains_within(budget), *audit.no_loss)
    if large := audit.large_backlog():
        watch = audit.duration if audit.queue.partitions else 3 * audit.pause  # a log's clients take larger batches
        run = audit.run([phases.preload(large), phases.idle(watch)], drain=0)
        run.expect(audit.memory_check, consumers_stay_attached())


def deploy(audit: AuditContext) -> None:
    """A rolling deploy with work in hand. Nothing is lost or repeated, and the new copies keep up."""
    with audit.start(audit.load(backlog=3 * audit.pause)) as live:
        live.wait(audit.pause / 2)
        live.deploy(queue=audit.queue, surge=audit.surge)
        live.wait(audit.duration)
        live.end_load(drain=audit.budget(audit.work(3 * audit.pause), under_load=False))
    live.recording.expect(checks.nothing_lost(), checks.no_duplicates(), checks.lag_bounded())


def consumer_killed(audit: AuditContext) -> None:
    """SIGKILL with work in hand, several times. Nothing is lost, though messages may be repeated."""
    backlogs = []
    with audit.start(audit.load(rate=audit.pace, backlog=2 * audit.pause)) as live:
        for _ in range(KILLS):
            live.wait(audit.pause / 2)
            audit.await_commit(live)
            backlogs.append(live.sample and live.sample.total)
            with live.consumers_killed(queue=audit.queue):
                audit.queue.remove_members()  # or the new ones would wait for the session timeout
        live.end_load()
    live.recording.expect(checks.nothing_lost())
    if not any(backlogs):
        raise Inconclusive("the consumers had no work in hand when they were killed; give the audit a higher pace=")


def connections_cut(audit: AuditContext) -> None:
    """The consumers' connections are reset, and refused for a while. They come back, and catch up."""
    with audit.start() as live:
        live.wait(audit.pause)
        with live.connections_cut(audit.queue) as cut:
            live.wait(2 * audit.pause)
        recovery = audit.recover(live, cut)
    live.recording.expect(*recovery)


def leader_lost(audit: AuditContext) -> None:
    """The queue's leader is killed, and starts again. The consumers come back, and nothing is lost."""
    with audit.start() as live:
        live.wait(audit.pause)
        with audit.queue.leader().killed() as outage:
            live.wait(audit.pause)
        recovery = audit.recover_with_publishers(live, outage)
    live.recording.expect(*recovery)


def alarm(audit: AuditContext) -> None:
    """A memory alarm, or a quota where the broker has that instead. Consumers go on, and publishers wait and resume."""
    (_quota if audit.cluster.holds_publishers_by == "quota" else _memory_alarm)(audit)


def _memory_alarm(audit: AuditContext) -> None:
    backlog = audit.work(3 * audit.pause)
    with audit.start(audit.load(backlog=3 * audit.pause)) as live, live.consumers_paused(queue=audit.queue) as pause:
        live.wait_until(lambda: live.sent and live.sent.confirmed >= backlog, audit.duration)
        with audit.cluster.memory_alarm() as held:
            pause.end()  # it has kept the backlog for the alarm, which takes a while to raise
            live.wait(5 * audit.pause)
        recovery = audit.recover_with_publishers(live, held, backlog + audit.rate * audit.duration)
    live.recording.expect(
        checks.consumers_progress(during=held), *audit.not_blocked, checks.publishers_blocked(during=held), *recovery
    )


def _quota(audit: AuditContext) -> None:
    with audit.start([phases.idle(QUOTA_WINDOW), *audit.load()]) as live:
        with audit.cluster.quota_below(audit.rate, audit.message_size) as held:
            live.wait_until(lambda: live.sent and live.sent.throttled > 1, QUOTA_WINDOW + 2 * audit.duration)
        recovery = audit.recover_with_publishers(live, held, audit.rate * audit.duration)
    live.recording.expect(checks.throttled(), *recovery)


def slow_network(audit: AuditContext) -> None:
    """A round trip of 30 ms to the broker. The consumers keep up."""
    with audit.start() as live:
        with live.network_delay("30ms", audit.queue) as delay:
            live.wait(audit.duration)
        live.end_load(drain=audit.budget())
    live.recording.expect(checks.lag_bounded(during=delay))


def duplicates(audit: AuditContext) -> None:
    """One message in ten is sent twice. The witness has each once, and no copy stays in the queue."""
    run = audit.run(phases.steady(audit.rate, 2 * audit.pause), drain=audit.budget(), duplicates="10%")
    run.expect(checks.no_duplicates(), checks.nothing_lost(), checks.drains_within(audit.budget()))


def malformed(audit: AuditContext) -> None:
    """Two empty, two truncated and two binary bodies. The consumers survive, and the other messages go through."""
    load = phases.steady(audit.rate, max(2 * audit.pause, 20 / audit.rate))
    bad = [audit.next_id + load.messages * n // 8 for n in range(1, 7)]
    options = {"messages": spoiled(audit.messages, bad), "may_fail": audit.may_fail_too(bad, load.messages)}
    with audit.bad_results_explained():
        run = audit.run(load, drain=audit.budget(), **options)
    run.expect(checks.gets_past(bad))


def dependency_down(audit: AuditContext) -> None:
    """Each proxy's dependency is down for a while. Nothing is lost, and the consumers catch up."""
    for proxy in audit.proxies:
        with audit.start() as live:
            live.wait(audit.pause)
            with proxy.down() as outage:
                live.wait(3 * audit.pause)
            recovery = audit.recover(live, outage)
        live.recording.expect(*recovery)


BY_NAME: dict[str, Scenario] = {
    scenario.__name__: scenario
    for scenario in (
        *(steady, burst, cold_start, deploy, consumer_killed, connections_cut, leader_lost, alarm),
        *(slow_network, duplicates, malformed, dependency_down),
    )
}
SCENARIOS = tuple(BY_NAME)
