"""Two settings of one scaling policy under the same burst. A consumer finishes 20 messages a second."""

from itertools import pairwise

from pytest_queuelag import Workers, checks, steady, target_backlog

BURST = [steady(10, "1s", name="quiet"), steady(100, "7s", name="burst")]


def autoscaled(cluster, queuelag, policy):
    with queuelag.start(cluster.queue("orders"), BURST, Workers(1, work="50ms", prefetch=1)) as live:
        live.autoscale(policy, every="0.5s")
    return live.recording


def scale_downs_during_the_burst(run):
    steps = [event for event in run.events if event.kind == "scaled" and event.at < run.phases[-1].end]
    return sum(int(after.detail) < int(before.detail) for before, after in pairwise(steps))


def test_a_cooldown_rides_out_the_burst(rabbitmq_cluster, queuelag):
    run = autoscaled(rabbitmq_cluster, queuelag, target_backlog(2, max=10, cooldown="30s"))
    run.expect(checks.time_lag_below("5s"), checks.drains_within("5s"), checks.nothing_lost())
    assert scale_downs_during_the_burst(run) == 0
    assert run.consumer_seconds < 10 * run.history.end  # cheaper than running all ten throughout


def test_without_a_cooldown_the_consumers_come_and_go(rabbitmq_cluster, queuelag):
    """Each time that they have cleared the backlog, the policy stops them, and the backlog builds again."""
    run = autoscaled(rabbitmq_cluster, queuelag, target_backlog(2, max=10, cooldown=0))
    run.expect(checks.nothing_lost())
    assert scale_downs_during_the_burst(run) >= 2
