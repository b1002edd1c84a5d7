"""A cluster's nodes: where they are, whether they work, and the ways in which each can fail."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Protocol
from urllib.parse import urlsplit

from .. import arguments
from ..errors import UsageError
from ..runtime.nodes.base import LOOPBACK, ContainerSpec, Host, Interface, Isolable, Program, Runtime, death_of
from ..waiting import wait_for
from .clients import HealthProbe
from .faults import Action, ClusterFaults, Condition, Fault
from .shape import Shape
from .traits import Traits
from .urls import files_in, redacted

NODE_FAULTS = ("killed", "stopped", "frozen", "isolated")
STOP_TIMEOUT = 45.0
RETURN_TIMEOUT = 180.0


class ClusterStack(Protocol):
    """The Compose stack that a cluster is a part of."""

    def begin_run(self) -> None: ...
    def redact(self, text: str) -> str: ...
    def all_logs(self) -> dict[str, str]: ...


class BaseCluster(ABC):
    """The part of a cluster that its nodes and queues rely on. `Cluster` adds what a test calls."""

    title: ClassVar[str]
    clients: ClassVar[tuple[str, ...]] = ()  # the packages that talk to it, whose versions are recorded
    kinds: ClassVar[Mapping[str, Traits]]  # of queue. A broker with only one kind names it ""
    fault_kinds: ClassVar[tuple[str, ...]] = ()
    peer_port: ClassVar[int]  # where the other nodes reach a node, if isolated() is supported
    has_alarms: ClassVar[bool] = False
    holds_publishers_by: ClassVar[str] = ""  # the fault that makes publishers wait and leaves consumers alone, if any

    runtime: Runtime  # only if the fixtures started the nodes
    stack: ClusterStack | None = None

    def __init__(self, broker: str, shape: Shape) -> None:
        self.broker = broker  # the name of its entry point
        self.shape = shape
        self.nodes: list[Node] = []
        self.version = ""
        self.faults = ClusterFaults(self.title, self.fault_kinds, shape)
        self.cleanup = ExitStack()  # removes what the current test has made

    def __repr__(self) -> str:
        return f"<{self.label} cluster of {len(self.nodes)}>"

    @property
    def label(self) -> str:
        """Tells this cluster's queues from those of the same name on another."""
        return f"second_{self.broker}" if self.shape.second else self.broker

    @property
    @abstractmethod
    def url(self) -> str: ...

    @property
    def inner_url(self) -> str:
        """The URL that works in a container beside the nodes."""
        return self.url

    @property
    def client_ports(self) -> Sequence[int]:
        """The port of each node on loopback. Empty for an existing broker."""
        return ()

    def node_url(self, index: int) -> str:
        return self.url

    @abstractmethod
    def healthy(self) -> bool:
        """Whether every node sees every other and all replicas are there. A BrokerError may say why not."""

    def serves(self, index: int) -> bool:
        """Whether a node takes clients."""
        return self.healthy()

    def inventory(self) -> frozenset[tuple[str, str]]:
        """The kind and the name of all that a service may have declared."""
        return frozenset()

    def expect_declarations(self) -> None:
        """Has all that is declared from now on removed after the test, unless this is an existing broker."""
        return

    def monitor(self) -> HealthProbe:
        return HealthProbe()

    def redact(self, text: str) -> str:
        return redacted(self.stack.redact(text) if self.stack else text, self.url)

    def companion(self, spec: ContainerSpec) -> Program:
        """Starts a container in which `inner_url` works."""
        if not self.shape.url:
            return self.runtime.companion(spec)
        from ..runtime.nodes.container_program import ContainerProgram
        from ..runtime.nodes.host_network import require_host_network

        if urlsplit(self.shape.url).hostname in (LOOPBACK, "localhost"):
            require_host_network(spec.image)
        tls_files = {path: Path(path).read_bytes() for path in files_in(self.shape.url)}
        return ContainerProgram(replace(spec, files={**tls_files, **spec.files}))

    def companion_interface(self) -> Interface | None:
        """Where such a container reaches this process. None if it cannot."""
        return Interface() if self.shape.url else self.runtime.companion_interface()

    def node_for_alarm(self, kind: str, node: "Node | None") -> "Node":
        """The given node, or else the first. Raises if it cannot have this kind of alarm now."""
        self.faults.require_own_nodes(kind)
        chosen = self.nodes[0] if node is None else node
        if chosen not in self.nodes:
            raise arguments.refuse("node", node, "one of this cluster's nodes")
        if chosen.faulted or any(fault.node == chosen.name for fault in self.faults.active(kind)):
            raise UsageError(f"{chosen.name} is down or has a {kind}() already")
        return chosen


class Node:
    """One node of a cluster."""

    def __init__(self, cluster: BaseCluster, index: int, name: str, host: Host | None) -> None:
        self.cluster = cluster
        self.index = index
        self.name = name
        self._host = host

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def host(self) -> Host:
        if self._host is None:
            raise UsageError(f"{self.name} is not a node that the fixtures started, so they cannot reach into it")
        return self._host

    @property
    def url(self) -> str:
        return self.cluster.node_url(self.index)

    @property
    def faulted(self) -> bool:
        return any(fault.node == self.name for fault in self.cluster.faults.active(*NODE_FAULTS))

    def logs(self, lines: int = 1000) -> str:
        return self.cluster.redact(self.host.logs(lines))

    def killed(self) -> Fault:
        """Kills the node with SIGKILL. Afterwards it starts again, with its data and its address."""
        self.cluster.faults.require_own_nodes("killed")
        return self._fault("killed", self.host.kill, lambda: not self.host.running(), self.host.start)

    def stopped(self) -> Fault:
        """Shuts the node down in order. Afterwards it starts again, with its data and its address."""
        self.cluster.faults.require_own_nodes("stopped")
        return self._fault(
            "stopped", lambda: self.host.stop(STOP_TIMEOUT), lambda: not self.host.running(), self.host.start
        )

    def frozen(self) -> Fault:
        """Suspends the node, as in a long pause for garbage collection. Its connections stay open."""
        self.cluster.faults.require_own_nodes("frozen")
        return self._fault("frozen", self.host.freeze, self.host.frozen, self.host.thaw)

    def isolated(self) -> Fault:
        """Cuts the node off from the other nodes, but not from its clients."""
        self.cluster.faults.require_own_nodes("isolated")
        if not isinstance(host := self.host, Isolable):
            raise UsageError("isolated() needs a network for each node, and so --queuelag-runtime=docker")
        if len(self.cluster.nodes) == 1:
            raise UsageError("isolated() needs a cluster of more than one node")

        def cut_off() -> bool:
            peers = [node for node in self.cluster.nodes if not node.faulted]
            return not (peers and host.reaches(peers[0].name, self.cluster.peer_port))

        return self._fault("isolated", host.isolate, cut_off, host.rejoin)

    def require_up(self) -> None:
        if not self.host.running():
            raise death_of(f"{self.cluster.title} node {self.name}", self.logs(60))

    def _fault(self, kind: str, apply: Action, in_effect: Condition, undo: Action) -> Fault:
        if self.faulted:
            raise UsageError(f"{self.name} is under another fault already: a node takes one at a time")

        def bring_back() -> None:
            undo()
            self._await_return()

        return Fault(self.cluster.faults, kind, self.name, apply, in_effect, bring_back)

    def _await_return(self) -> None:
        """Waits until the cluster is as healthy as it can be under the faults that are still active."""
        cluster = self.cluster
        sound = [node for node in cluster.nodes if not node.faulted]
        if 2 * len(sound) > len(cluster.nodes):
            whole = len(sound) == len(cluster.nodes)
            ready = cluster.healthy if whole else lambda: cluster.serves(self.index)
            wait_for(f"{self.name} to return", ready, timeout=RETURN_TIMEOUT, guard=self.require_up, interval=0.2)
