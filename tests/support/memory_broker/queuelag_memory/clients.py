"""The clients with which load, workers and the sampler reach a queue. Bytes travel as Latin-1 text."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_queuelag.broker_api import (
    Alarm,
    Backlog,
    Batching,
    BatchPublisher,
    Blocked,
    BrokerError,
    Delivery,
    Health,
    HealthProbe,
)

from .connection import Connection

NODE = "memory1"
BATCHING = Batching(messages=500, bytes=2**20)


@dataclass(frozen=True)
class MemoryEndpoint:
    url: str = field(repr=False)
    name: str

    def publisher(self, run, outcomes):
        return BatchPublisher(Sender(self, run), BATCHING, outcomes)

    def receiver(self, prefetch):
        return MemoryReceiver(self)

    def probe(self):
        return MemoryProbe(self)


class Sender:
    def __init__(self, endpoint, run):
        self._connection, self._name, self._run = Connection(endpoint.url, timeout=30), endpoint.name, run

    def connect(self):
        self._connection.call("describe", self._name)

    def deliver(self, batch):
        accepted = self._connection.call("publish", self._name, [self._encoded(outgoing) for outgoing in batch])
        if accepted is None:
            raise Blocked("low on memory")
        return {outgoing.id: "queue full" for outgoing, ok in zip(batch, accepted, strict=True) if not ok}

    def close(self):
        self._connection.close()

    def _encoded(self, outgoing):
        message = outgoing.message
        return {
            "body": message.body.decode("latin-1"),
            "key": None if message.key is None else message.key.decode("latin-1"),
            "headers": outgoing.headers(self._run),
            "priority": message.priority,
        }


class MemoryReceiver:
    """Takes one message at a time, and prefetches none."""

    def __init__(self, endpoint):
        self.attached = False
        self._connection, self._name = Connection(endpoint.url, timeout=5), endpoint.name

    def take(self, timeout):
        if not self.attached:
            self.idle(timeout)
            return None
        try:
            taken = self._connection.call("take", min(timeout, 1))
        except BrokerError:
            self.abandon()
            return None
        if taken is None:
            return None
        id, message = taken
        key = None if message["key"] is None else message["key"].encode("latin-1")
        return Delivery(message["body"].encode("latin-1"), key, message["headers"], None, message["priority"], id)

    def idle(self, timeout):
        if not self.attached:
            with suppress(BrokerError):
                self._connection.call("subscribe", self._name)
                self.attached = True
                return
        time.sleep(timeout)

    def keep_alive(self):
        pass

    def ack(self, delivery):
        self._settle("ack", delivery.receipt)

    def retry(self, delivery):
        self._settle("reject", delivery.receipt, True)

    def give_up(self, delivery):
        self._settle("reject", delivery.receipt, False)

    def close(self):
        if self.attached:
            with suppress(BrokerError):
                self._connection.call("has_alarm")  # any reply shows that the last acknowledgement has been counted
        self.abandon()

    def abandon(self):
        self.attached = False
        self._connection.close()

    def _settle(self, *request):
        try:
            if self.attached:
                self._connection.send(*request)
        except BrokerError:
            self.abandon()


class MemoryProbe:
    def __init__(self, endpoint):
        self._connection, self._name = Connection(endpoint.url), endpoint.name

    def read(self):
        try:
            queue = self._connection.call("describe", self._name)
        except BrokerError as error:
            return Backlog(error=str(error))
        return Backlog(queue["total"], queue["ready"], queue["total"] - queue["ready"], queue["consumers"])

    read_exact = read

    def close(self):
        self._connection.close()


class MemoryHealthProbe(HealthProbe):
    def __init__(self, url):
        self._connection = Connection(url)

    def read(self):
        try:
            raised = self._connection.call("has_alarm")
        except BrokerError:
            return Health()
        return Health(alarms=(Alarm(node=NODE, resource="memory"),) if raised else ())

    def close(self):
        self._connection.close()
