"""One in-memory server, as a process on loopback."""

import sys
from pathlib import Path

from pytest_queuelag.broker_api import DISK_ALARMS, LOOPBACK, Cluster, Fault, NodeSpec, Traits, Url

from .clients import NODE, MemoryEndpoint, MemoryHealthProbe
from .connection import ask
from .topology import MemoryTopology


class MemoryCluster(Cluster):
    title = "Memory"
    kinds = {"": Traits("ready + unacknowledged", lacks=(DISK_ALARMS,), prefetches=False)}  # noqa: RUF012
    fault_kinds = ("memory_alarm", "killed", "stopped", "frozen", "rolling_restart")
    clustered = False
    has_alarms = True

    @staticmethod
    def publish_target(url, name, exchange=None, options=None):
        return MemoryEndpoint(Url(url), name)

    @property
    def topology(self):
        return MemoryTopology(self)

    @property
    def url(self):
        return Url(self.shape.url or f"memory://user:{self.blueprint.secret}@{LOOPBACK}:{self.blueprint.ports[0]}")

    def healthy(self):
        ask(self.url, "names")
        return True

    def monitor(self):
        return MemoryHealthProbe(self.url)

    def memory_alarm(self, node=None):
        """The server refuses every publish, as Redis does at its `maxmemory`."""
        self.node_for_alarm("memory_alarm", node)
        return Fault(
            self.faults,
            "memory_alarm",
            NODE,
            apply=lambda: ask(self.url, "set_alarm", True),
            in_effect=lambda: ask(self.url, "has_alarm"),
            undo=lambda: ask(self.url, "set_alarm", False),
        )

    def plan(self, blueprint):
        (port,) = blueprint.ports
        # The server's files are copied, since this folder's queue.py would hide the standard library's.
        files = {name: Path(__file__).with_name(name).read_text() for name in ("server.py", "store.py")}
        command = [sys.executable, "-E", "-S", "server.py", str(port)]
        return [NodeSpec(NODE, ports={port: port}, command=command, files={**files, "password": blueprint.secret})]

    def join(self):
        self.healthy()
        return [NODE]

    def warm_up(self):
        self.version = "1.0"
