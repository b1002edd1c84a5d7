"""Why a scenario cannot be run with this broker, these consumers and these options."""

from collections.abc import Iterator

from ...brokers.queue import Queue
from ...errors import UsageError
from ...recording.causes import ALARM_FAULTS
from ..accounting.witness import Output
from ..trials import Trials

NEEDS_A_WITNESS = "it needs witness= or --witness, which shows the messages that have a result"
CONSENT = "allow it with --queuelag-faults=allow, with allow_faults=True in cluster_at(), or with --allow-faults"


def obstacle_to(scenario: str, trials: Trials, queue: Queue) -> str | None:
    """`queue` is the stage whose consumers the scenario acts on."""
    try:
        return next(_obstacles(scenario, trials, queue), None)
    except UsageError as error:
        return str(error)


def _obstacles(scenario: str, trials: Trials, queue: Queue) -> Iterator[str]:
    cluster, plan = queue.cluster, next(plan for plan in trials.plans if plan.queue is queue)
    witnesses = [each.witness.source for each in trials.plans if each.witness]
    assert plan.consumers
    if scenario == "dependency_down" and not trials.proxies.opened:
        yield "it needs a queuelag.proxy() in front of a database or an API that the consumers use"
    if scenario in ("deploy", "consumer_killed", "dependency_down") and not (witnesses or plan.has_workers):
        yield NEEDS_A_WITNESS
    if scenario in ("duplicates", "malformed") and "publish" in trials.options:
        yield "it needs the harness to publish the load, and here publish= does"
    if scenario == "duplicates" and not witnesses:
        yield NEEDS_A_WITNESS
    if scenario == "malformed" and (shape := trials.target.cluster.shape).foreign and not shape.allow_faults:
        yield f"it would send malformed messages to an existing broker; {CONSENT}"
    if scenario == "cold_start" and not trials.ours:
        yield "it discards a backlog, and so needs queues that the test has made"
    if scenario in ("connections_cut", "slow_network") and not (setup := plan.consumers.setup).observed:
        why = setup.not_observed or "Workers connect directly"
        yield f"it needs a program that reaches the broker through the relay, and {why}"
    if scenario == "leader_lost":
        cluster.faults.require_own_nodes("killed")
        if len(cluster.nodes) < 3:
            yield f"it needs a cluster of three nodes or more, and this has {len(cluster.nodes)}"
    if scenario == "alarm":
        cluster = trials.target.cluster
        if not (kind := cluster.holds_publishers_by):
            yield f"{cluster.title} has nothing that holds publishers back and lets consumers go on"
        cluster.faults.require_allowed(kind)
        if kind not in ALARM_FAULTS and "publish" in trials.options:
            yield "a quota needs the harness to publish the load, and here publish= does"
        if kind in ALARM_FAULTS:
            cluster.faults.require_own_nodes(kind)
            outputs = [witness.queue for witness in witnesses if isinstance(witness, Output)]
            if any(output.cluster is cluster for output in outputs) or sum(map(bool, trials.stages.values())) > 1:
                yield "the alarm would also block what the consumers publish to the witness or to the next stage"
