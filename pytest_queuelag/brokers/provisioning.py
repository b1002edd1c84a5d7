"""Gets a cluster by starting its nodes, adopting another process's or connecting to a broker, and removes it again."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import BrokerError
from ..runtime.nodes.base import Host, NodeSpec, PortTaken, free_ports
from ..runtime.nodes.choice import new_runtime, runtime_on
from ..runtime.processes.state_dir import StateDir, clear
from ..waiting import wait_for
from . import cluster_class
from .cluster import Cluster
from .node import Node
from .shape import Blueprint, Shape
from .urls import masked

BOOT_TIMEOUT = 180.0


def connect(broker: str, shape: Shape) -> Cluster:
    """A cluster for the existing broker at the shape's URL."""
    cluster = cluster_class(broker)(broker, shape)
    try:
        cluster.nodes = [Node(cluster, index, name, None) for index, name in enumerate(cluster.join())]
    except BrokerError as error:
        raise BrokerError(f"cannot use {cluster.title} at {masked(shape.url)}: {cluster.redact(str(error))}") from None
    return cluster


def start(broker: str, shape: Shape, state_dir: StateDir, attempts: int = 3) -> Cluster:
    """Starts new nodes and waits until they are ready. If another program takes one of their ports, it tries again."""
    cluster = cluster_class(broker)(broker, shape)
    if shape.runtime == "process" and (missing := [need for need in type(cluster).local_needs() if not need.found]):
        raise BrokerError(
            f"{cluster.title} is to run as local processes, as no Docker engine answers or --queuelag-runtime says so."
            + "".join(f"\n{need.name} is missing: {need.remedy}" for need in missing)
            + "\n`queuelag doctor` shows what this machine has."
        )
    cluster.runtime = new_runtime(shape.runtime, state_dir)
    ports = free_ports(shape.nodes, also=cluster.port_gaps)
    cluster.blueprint = Blueprint(str(cluster.runtime.resource_dir), tuple(ports), secrets.token_hex(32))

    def all_up() -> None:
        for node in cluster.nodes:
            node.require_up()

    try:
        _add_nodes(cluster, cluster.runtime.launch)
        what = f"{cluster.title} to form a cluster"
        wait_for(what, cluster.healthy, timeout=BOOT_TIMEOUT, guard=all_up, interval=0.5)
        cluster.warm_up()
        cluster.reset()
    except BaseException as error:
        with suppress(BrokerError):  # the first error says more
            remove(cluster)
        if not isinstance(error, PortTaken) or attempts == 1:
            raise
        return start(broker, shape, state_dir, attempts - 1)
    return cluster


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
