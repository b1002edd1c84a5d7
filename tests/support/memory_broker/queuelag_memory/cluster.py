"""One in-memory server, as a process on loopback."""

import secrets
import sys
from pathlib import Path

from pytest_queuelag.broker_api import DISK_ALARMS, LOOPBACK, Cluster, Fault, NodeSpec, Traits, Url, UsageError

from .clients import NODE, MemoryEndpoint, MemoryHealthProbe
from .connection import ask
from .queue import MemoryQueue


class MemoryCluster(Cluster):
    broker = "memory"
    title = "Memory"
    clients = ()
    kinds = {"": Traits("ready + unacknowledged", lacks=(DISK_ALARMS,), prefetches=False)}  # noqa: RUF012
    fault_kinds = ("memory_alarm", "killed", "stopped", "frozen", "rolling_restart")
    clustered = False
    has_alarms = True

    @staticmethod
    def publish_target(url, name, exchange=None, options=None):
        return MemoryEndpoint(Url(url), name)

    @staticmethod
    def local_needs():
        return []

    @property
    def url(self):
        return Url(self.shape.url or f"memory://user:{self.blueprint.secret}@{LOOPBACK}:{self.blueprint.ports[0]}")

    inner_url = url

    def node_url(self, index):
        return self.url

    def serves(self, index):
        return self.healthy()

    def healthy(self):
        ask(self.url, "names")
        return True

    def monitor(self):
        return MemoryHealthProbe(self.url)

    def memory_alarm(self, node=None):
        """The server refuses every publish, as Redis does at its `maxmemory`."""
        self.require_own("memory_alarm")
        return Fault(
            self.faults,
            "memory_alarm",
            NODE,
            apply=lambda: ask(self.url, "set_alarm", True),
            in_effect=lambda: ask(self.url, "has_alarm"),
            undo=lambda: ask(self.url, "set_alarm", False),
        )

    def _plan(self, blueprint):
        (port,) = blueprint.ports
        # The server's files are copied, since this folder's queue.py would hide the standard library's.
        files = {name: Path(__file__).with_name(name).read_text() for name in ("server.py", "store.py")}
        command = [sys.executable, "-E", "-S", "server.py", str(port)]
        return [NodeSpec(NODE, ports={port: port}, command=command, files={**files, "password": blueprint.secret})]

    def _join(self):
        self.healthy()
        return [NODE]

    def _warm_up(self):
        self.version = "1.0"

    def _create(self, name, *, max_length=None, overflow="drop-head", delivery_limit=None, dead_letter=False):
        """The options mean what they do on RabbitMQ."""
        if overflow not in ("drop-head", "reject-publish"):
            raise UsageError(f"overflow must be 'drop-head' or 'reject-publish', not {overflow!r}")
        if self._exists(name):
            raise UsageError(f"the queue {name!r} exists already: use attach(), or another name")
        queue, dead_letters = MemoryQueue(self, name, ours=True), []
        if dead_letter:
            if dead_letter is True:
                dead_letter = f"{name}.dead-letter"
            queue.dead_letter = self._create(dead_letter) if isinstance(dead_letter, str) else dead_letter
            queue.dead_letter_copies = self._create(f"queuelag.dead-letter-copies.{secrets.token_hex(4)}")
            dead_letters = [queue.dead_letter.name, queue.dead_letter_copies.name]
        options = {"max_length": max_length, "overflow": overflow, "delivery_limit": delivery_limit}
        self._test.callback(ask, self.url, "delete", name)
        ask(self.url, "declare", name, {**options, "dead_letters": dead_letters})
        return queue

    def _attach(self, name):
        if not self._exists(name):
            raise UsageError(f"there is no queue {name!r} to attach to: queue() or --simulate makes one")
        return MemoryQueue(self, name, ours=False)

    def _exists(self, name):
        return name in ask(self.url, "names")

    def _borrow(self, name):
        queue = self._attach(name)
        if queue.backlog().consumers:
            raise UsageError(f"{name!r} has consumers, and simulated ones would take their messages")
        queue.borrowed = True
        return queue
