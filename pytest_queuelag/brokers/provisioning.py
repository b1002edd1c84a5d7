"""Gets a cluster by starting its nodes, adopting another process's or connecting to a broker, and removes it again."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import BrokerError, UsageError
from ..runtime.nodes.base import Host, NodeSpec, PortTaken, SlowStart, free_ports
from ..runtime.nodes.choice import new_runtime, runtime_on, why_not_docker
from ..runtime.processes.state_dir import StateDir, clear
from ..waiting import wait_for
from . import cluster_class
from .cluster import Cluster
from .node import Node
from .shape import Blueprint, Shape
from .urls import masked

BOOT_TIMEOUT = 180.0
WARM_UP_TIMEOUT = 45.0


def connect(broker: str, shape: Shape) -> Cluster:
    """A cluster for the existing broker at the shape's URL."""
    cluster = cluster_class(broker)(broker, shape)
    try:
        cluster.nodes = [Node(cluster, index, name, None) for index, name in enumerate(cluster.join())]
    except BrokerError as error:
        raise BrokerError(f"cannot use {cluster.title} at {masked(shape.url)}: {cluster.redact(str(error))}") from None
    return cluster


def start(broker: str, shape: Shape, state_dir: StateDir) -> Cluster:
    """Starts new nodes and waits until they are ready.

    It starts over with new nodes after one slow start, and up to twice if another program takes one of their ports.
    """
    retries: dict[type, int] = {SlowStart: 1, PortTaken: 2}
    while True:
        try:
            return _start_once(broker, shape, state_dir)
        except (SlowStart, PortTaken) as error:
            if not retries[type(error)]:
                raise BrokerError(f"{error}\nAn earlier start, with other nodes, failed too.") from None
            retries[type(error)] -= 1


def _start_once(broker: str, shape: Shape, state_dir: StateDir) -> Cluster:
    cluster = cluster_class(broker)(broker, shape)
    if shape.runtime == "process" and (missing := [need for need in type(cluster).local_needs() if not need.found]):
        raise BrokerError(
            f"{cluster.title} is to run as local processes, as {why_not_docker() or '--queuelag-runtime says so'}."
            + "".join(f"\n{need.name} is missing: {need.remedy}" for need in missing)
            + "\n`queuelag doctor` shows what this machine has."
        )
    cluster.runtime = new_runtime(shape.runtime, state_dir)
    ports = free_ports(shape.nodes, also=cluster.port_gaps)
    cluster.blueprint = Blueprint(str(cluster.runtime.resource_dir), tuple(ports), secrets.token_hex(32))

    def warmed_up() -> bool:
        cluster.reset()  # removes what an attempt that failed has left
        cluster.warm_up()
        cluster.reset()
        return True

    try:
        _add_nodes(cluster, cluster.runtime.launch)
        _await_step(cluster, "its nodes to form a cluster", cluster.healthy, BOOT_TIMEOUT)
        _await_step(cluster, "a trial queue to be made and removed", warmed_up, WARM_UP_TIMEOUT)
    except BaseException:
        with suppress(BrokerError):  # the first error says more
            remove(cluster)
        raise
    return cluster


def _await_step(cluster: Cluster, what: str, step: Callable[[], bool], timeout: float) -> None:
    """Repeats a step of the start until it succeeds. The error names the step, and the nodes that take no clients."""

    def all_up() -> None:
        for node in cluster.nodes:
            node.require_up()

    try:
        wait_for(what, step, timeout=timeout, guard=all_up, interval=0.15)
    except (BrokerError, UsageError) as error:  # the second, if a failed attempt's queue is still there
        all_up()
        lines = [f"{cluster.title} did not start: {error}", *map(_state_of, cluster.nodes)]
        raise SlowStart(cluster.redact("\n".join(lines))) from None


def _state_of(node: Node) -> str:
    problem = ""
    try:
        if node.cluster.serves(node.index):
            return f"{node.name} takes clients."
    except BrokerError as error:
        problem = f": {error}"
    return f"{node.name} takes no clients{problem}. Its log ends:\n{node.logs(10).rstrip()}"


def adopt(broker: str, shape: Shape, blueprint: Blueprint, version: str) -> Cluster:
    """A cluster for the nodes that another process has started."""
    cluster = cluster_class(broker)(broker, shape)
    cluster.blueprint, cluster.version, cluster.runtime = blueprint, version, runtime_on(Path(blueprint.resource_dir))
    _add_nodes(cluster, cluster.runtime.adopt)
    return cluster


def remove(cluster: Cluster) -> None:
    """Removes the nodes that the fixtures started. An existing broker is left as it is."""
    cluster.cleanup.pop_all()
    if not cluster.shape.url:
        clear(cluster.runtime.resource_dir)


def _add_nodes(cluster: Cluster, hosts_of: Callable[[Sequence[NodeSpec]], Sequence[Host]]) -> None:
    specs = cluster.plan(cluster.blueprint)
    pairs = list(zip(specs, hosts_of(specs), strict=True))[-cluster.shape.nodes :]
    cluster.nodes = [Node(cluster, index, spec.name, host) for index, (spec, host) in enumerate(pairs)]
