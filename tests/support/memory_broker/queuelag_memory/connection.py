"""A client's connection to the server. It connects on first use, and again after a failure."""

import json
import socket
from contextlib import closing, suppress
from urllib.parse import urlsplit

from pytest_queuelag.broker_api import BrokerError, NotSent

TIMEOUT = 2.0


class Connection:
    def __init__(self, url, timeout=TIMEOUT):
        self._address = urlsplit(url)
        self._timeout = timeout
        self._socket = self._replies = None

    def call(self, *request):
        self.send(*request)
        return self._receive()

    def send(self, *request):
        """Sends a request without waiting for a reply."""
        if self._socket is None:
            self._connect()
        self._write(json.dumps(request, default=str))

    def close(self):
        if connected := self._socket:
            self._socket = None
            with suppress(OSError):
                connected.shutdown(socket.SHUT_RDWR)  # which ends a read on another thread
            self._replies.close()
            connected.close()

    def _connect(self):
        try:
            self._socket = socket.create_connection((self._address.hostname, self._address.port), self._timeout)
            self._replies = self._socket.makefile("rb")
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._write(self._address.password or "")
            self._receive()
        except (OSError, BrokerError) as error:
            self.close()
            raise NotSent(str(error)) from None

    def _write(self, line):
        try:
            self._socket.sendall(line.encode() + b"\n")
        except OSError as error:
            self.close()
            raise BrokerError(str(error)) from None

    def _receive(self):
        try:
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError):
            self.close()
            raise BrokerError("the server did not answer") from None
        if "error" in reply:
            raise BrokerError(reply["error"])
        return reply["result"]


def ask(url, *request):
    """Makes one request on a connection of its own."""
    with closing(Connection(url, timeout=10)) as connection:
        return connection.call(*request)
