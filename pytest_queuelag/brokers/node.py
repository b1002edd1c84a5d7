"""One node of a cluster, and the ways in which it can fail."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import BrokerError, UsageError
from ..runtime.nodes.base import Host, Isolable, PortTaken
from ..waiting import wait_for
from .faults import Fault

if TYPE_CHECKING:
    from .cluster import Cluster

NODE_FAULTS = ("killed", "stopped", "frozen", "isolated")
STOP_TIMEOUT = 45.0
RETURN_TIMEOUT = 180.0


class Node:
    def __init__(self, cluster: "Cluster", index: int, name: str, host: Host | None) -> None:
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
        """SIGKILL. Afterwards it starts again, with its data and its address."""
        self.cluster.require_own("killed")
        return self._fault("killed", self.host.kill, lambda: not self.host.running(), self.host.start)

    def stopped(self) -> Fault:
        """An orderly shutdown. Afterwards it starts again, with its data and its address."""
        self.cluster.require_own("stopped")
        return self._fault(
            "stopped", lambda: self.host.stop(STOP_TIMEOUT), lambda: not self.host.running(), self.host.start
        )

    def frozen(self) -> Fault:
        """Its processes are suspended, as in a long pause for garbage collection. Its connections stay open."""
        self.cluster.require_own("frozen")
        return self._fault("frozen", self.host.freeze, self.host.frozen, self.host.thaw)

    def isolated(self) -> Fault:
        """It is cut off from the other nodes, but not from its clients."""
        self.cluster.require_own("isolated")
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
            log = self.logs(60)
            kind = (
                PortTaken
                if re.search("(?i)eaddrinuse|address already in use|dist_port_already_used", log)
                else BrokerError
            )
            raise kind(f"{self.cluster.title} node {self.name} died. Its log ends:\n{log}")

    def _fault(
        self, kind: str, apply: Callable[[], None], in_effect: Callable[[], bool], undo: Callable[[], None]
    ) -> Fault:
        if self.faulted:
            raise UsageError(f"{self.name} is under another fault already: a node takes one at a time")

        def bring_back() -> None:
            undo()
            self._await_return()

        return Fault(self.cluster.faults, kind, self.name, apply, in_effect, bring_back)

    def _await_return(self) -> None:
        """Wait for as much health as the faults that are still on allow."""
        cluster = self.cluster
        sound = [node for node in cluster.nodes if not node.faulted]
        if 2 * len(sound) > len(cluster.nodes):
            whole = len(sound) == len(cluster.nodes)
            ready = cluster.healthy if whole else lambda: cluster.serves(self.index)
            wait_for(f"{self.name} to return", ready, timeout=RETURN_TIMEOUT, guard=self.require_up, interval=0.2)
