"""An AMQP connection that is driven by its owner, so that no call on it can wait without a deadline."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import pika
import pika.exceptions
from pika.adapters.select_connection import IOLoop

from ...errors import BrokerError
from ..urls import masked
from .address import connection_parameters


class Connection:
    """One connection with one channel. Opening begins here and goes on while it is pumped."""

    def __init__(self, url: str, purpose: str, heartbeat: int = 0) -> None:
        self.channel: Any = None
        self.error: str | None = None
        self.reply_code: int | None = None
        self._where = masked(url)
        self._loop = IOLoop()
        self._loop.activate_poller()
        parameters = connection_parameters(url)
        parameters.heartbeat = heartbeat
        parameters.client_properties = {"connection_name": f"queuelag {purpose}"}
        self.pika = pika.SelectConnection(
            parameters,
            on_open_callback=lambda connection: connection.channel(on_open_callback=self._opened),
            on_open_error_callback=self._ended,
            on_close_callback=self._ended,
            custom_ioloop=self._loop,
        )

    @property
    def open(self) -> bool:
        return self.channel is not None and self.error is None

    def pump(self, timeout: float) -> None:
        alarm = self._loop.call_later(max(timeout, 0), lambda: None)
        self._loop.poll()
        self._loop.remove_timeout(alarm)
        self._loop.process_timeouts()

    def write(self, frames: bytes) -> None:
        """Sends frames that are already encoded, for which pika has no public method."""
        self.pika._output_marshaled_frames([frames])

    def call(self, method: str, timeout: float, **arguments: Any) -> Any:
        """Call a method of the channel, and return the broker's reply."""
        deadline = time.monotonic() + timeout
        replies: list[Any] = []
        self._pump_until(lambda: self.open, deadline)
        getattr(self.channel, method)(callback=replies.append, **arguments)
        self._pump_until(lambda: bool(replies), deadline)
        return replies[0].method

    def close(self, grace: float = 1.0) -> None:
        """A blocked or frozen peer never answers a close, so after `grace` seconds the socket is dropped."""
        if grace and self.pika.is_open:
            self.pika.close()
            self._pump_while_alive(grace)
        if not self.pika.is_closed:
            # pika has no public way to drop a connection.
            self.pika._terminate_stream(pika.exceptions.ConnectionClosedByClient(200, "dropped"))
            self._pump_while_alive(1.0)
        self._loop.close()

    def _pump_while_alive(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.pika.is_closed and time.monotonic() < deadline:
            self.pump(0.01)

    def _pump_until(self, done: Callable[[], bool], deadline: float) -> None:
        while not done():
            if self.error is None and time.monotonic() >= deadline:
                self.error = f"{self._where} does not answer"
            if self.error:
                raise BrokerError(self.error)
            self.pump(deadline - time.monotonic())

    def _opened(self, channel: Any) -> None:
        channel.add_on_close_callback(self._ended)
        self.channel = channel

    def _ended(self, _source: object, error: Exception) -> None:
        if self.error is None:
            self.reply_code = getattr(error, "reply_code", None)
            self.error = getattr(error, "reply_text", None) or f"{self._where}: {_cause(error)}"


def _cause(error: BaseException) -> str:
    """pika wraps the error that says what went wrong, such as a bad certificate, in several of its own."""
    inner = getattr(error, "exception", None) or next(iter(getattr(error, "exceptions", error.args)), None)
    return _cause(inner) if isinstance(inner, BaseException) else f"{type(error).__name__} {error}".strip()


class FailoverConnection:
    """Keeps a connection to some node. One that closes or falls silent is replaced by one to the next node."""

    HEARTBEAT = 2  # the broker is then never silent for more than 2 s
    SILENCE = 4.0
    PAUSE = 0.1

    def __init__(
        self,
        urls: Sequence[str],
        purpose: str,
        on_open: Callable[[Connection], None],
        on_lost: Callable[[str], None],
    ) -> None:
        self.problem = ""
        self._urls = list(urls)
        self._purpose = purpose
        self._on_open = on_open
        self._on_lost = on_lost
        self._conn: Connection | None = None
        self._announced = False
        self._received = 0
        self._heard = 0.0

    def pump(self, timeout: float) -> None:
        if self._conn is None:
            if (pause := self._heard + self.PAUSE - time.monotonic()) > 0:
                time.sleep(min(max(timeout, 0), pause))
                return
            self._conn = Connection(self._urls[0], self._purpose, self.HEARTBEAT)
            self._received, self._heard = 0, time.monotonic()
        conn = self._conn
        conn.pump(timeout)
        if conn.pika.bytes_received != self._received:
            self._received, self._heard = conn.pika.bytes_received, time.monotonic()
        if conn.error:
            self.move_on(conn.error)
        elif time.monotonic() - self._heard > self.SILENCE:
            self.move_on(f"{masked(self._urls[0])} was silent for {self.SILENCE:g} s")
        elif conn.open and not self._announced:
            self._announced = True
            self._on_open(conn)

    def move_on(self, reason: str) -> None:
        self.close(grace=0)
        self.problem = reason
        self._urls.append(self._urls.pop(0))
        self._heard = time.monotonic()
        if self._announced:
            self._announced = False
            self._on_lost(reason)

    def close(self, grace: float = 1.0) -> None:
        if self._conn:
            self._conn.close(grace)
            self._conn = None
