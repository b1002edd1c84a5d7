"""Celery's events and remote control on RabbitMQ, through an exclusive queue that goes with its connection."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pika import spec

from ...brokers.rabbitmq.clients.admin import NOT_FOUND, RabbitAdmin
from ...brokers.rabbitmq.clients.connection import Connection
from ...brokers.rabbitmq.clients.management import NotFound
from ...errors import BrokerError
from .reader import CONTROL_EXCHANGE, EVENT_EXCHANGE, Received

TIMEOUT = 2.0
MOST_PUMPS = 500  # in one reading


class RabbitTransport:
    """Listens for Celery's events until the consumers have attached, since any program may be a Celery worker."""

    def __init__(self, admin: RabbitAdmin) -> None:
        self.reply_queue = ""
        self.late = False
        self._admin = admin
        self._conn: Connection | None = None
        self._inbox: list[Received] = []
        self._any_message = False
        self._listen()

    def find_celery(self) -> bool:
        if self._conn:
            self._conn.call(spec.Basic.Qos(), TIMEOUT)  # the reply comes after what was delivered so far
        found = self._any_message or self._workers() > 0
        if not found:
            self.close()
        elif not self._conn:
            self.late = True
            self._listen()
        return found

    def broadcast(self, command: bytes) -> int:
        if not self._conn or not (workers := self._workers()):
            return 0
        self._pump(self._conn)
        properties = spec.BasicProperties(content_type="application/json", content_encoding="utf-8", headers={})
        self._conn.publish(CONTROL_EXCHANGE, "", command, properties)
        self._pump(self._conn)
        return workers

    def receive(self, *, replies: bool) -> Sequence[Received]:
        if self._conn:
            self._pump(self._conn)
        messages, self._inbox = self._inbox, []
        return messages

    def close(self) -> None:
        if self._conn:
            self._conn.close()
            self._conn = None

    def _listen(self) -> None:
        """Subscribes to the events. On an existing broker, only once a worker has declared their exchange."""
        self.reply_queue = name = f"queuelag-celery-{secrets.token_hex(8)}"
        self._conn = conn = Connection(self._admin.cluster.url, "celery events")
        conn.on_message, existing = self._on_message, self._admin.cluster.shape.foreign
        try:
            for method in (
                spec.Exchange.Declare(0, EVENT_EXCHANGE, "topic", passive=existing, durable=True),
                spec.Queue.Declare(queue=name, exclusive=True, arguments={"x-queue-type": "classic"}),
                spec.Queue.Bind(queue=name, exchange=EVENT_EXCHANGE, routing_key="#"),
                spec.Basic.Consume(queue=name, no_ack=True),
            ):
                conn.call(method, TIMEOUT)
        except BrokerError:
            self.close()
            if conn.reply_code != NOT_FOUND:
                raise

    def _workers(self) -> int:
        """Counts the workers that take commands. Each has bound a queue of its own to the control exchange."""
        path = ("exchanges", self._admin.vhost, CONTROL_EXCHANGE, "bindings", "source")
        with suppress(NotFound):
            return len(self._admin.ask(lambda api: api.get(*path)))
        return 0

    def _pump(self, conn: Connection) -> None:
        for _ in range(MOST_PUMPS):
            received = conn.bytes_received
            conn.pump(0)
            if conn.error:
                raise BrokerError(conn.error)
            if conn.bytes_received == received:
                return

    def _on_message(self, method: Any, properties: Any, body: bytes) -> None:
        self._any_message = True
        ticket = None if method.exchange else str((properties.headers or {}).get("ticket"))
        self._inbox.append(Received(body, ticket))
