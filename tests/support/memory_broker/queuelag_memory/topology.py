"""Makes and finds the in-memory broker's queues."""

import secrets

from pytest_queuelag.broker_api import Topology, UsageError, name_taken, nothing_to_attach

from .connection import ask
from .queue import MemoryQueue


class MemoryTopology(Topology):
    def __init__(self, cluster):
        self._cluster = cluster

    def create(self, name, *, max_length=None, overflow="drop-head", delivery_limit=None, dead_letter=False):
        """Makes a queue. The options mean what they do on RabbitMQ."""
        if overflow not in ("drop-head", "reject-publish"):
            raise UsageError(f"overflow must be 'drop-head' or 'reject-publish', not {overflow!r}")
        if self.exists(name):
            raise name_taken(name)
        queue, dead_letters = MemoryQueue(self._cluster, name, ours=True), []
        if dead_letter:
            if dead_letter is True:
                dead_letter = f"{name}.dead-letter"
            queue.dead_letter = self.create(dead_letter) if isinstance(dead_letter, str) else dead_letter
            queue.dead_letter_copies = self.create(f"queuelag.dead-letter-copies.{secrets.token_hex(4)}")
            dead_letters = [queue.dead_letter.name, queue.dead_letter_copies.name]
        options = {"max_length": max_length, "overflow": overflow, "delivery_limit": delivery_limit}
        self._cluster.cleanup.callback(ask, self._cluster.url, "delete", name)
        ask(self._cluster.url, "declare", name, {**options, "dead_letters": dead_letters})
        return queue

    def attach(self, name):
        if not self.exists(name):
            raise nothing_to_attach(name)
        return MemoryQueue(self._cluster, name, ours=False)

    def exists(self, name):
        return name in ask(self._cluster.url, "names")

    def borrow(self, name):
        queue = self.attach(name)
        if queue.backlog().consumers:
            raise UsageError(f"{name!r} has consumers, and simulated ones would take their messages")
        queue.borrowed = True
        return queue
