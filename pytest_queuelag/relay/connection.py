"""One connection through the relay: the client's socket, the server's, and the delay between them."""

import asyncio
import socket
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from typing import cast

from .port import Ports
from .reading import Closer, WireReader

# A cut resets a new connection at its first bytes, or after this many seconds. A reset that came while the client is
# still in connect() would raise errors that no real outage does.
RESET_DELAY = 0.1
CONNECT_TIMEOUT = 30.0
MOST_DELAYED = 16 * 2**20  # bytes on their way in one direction
MOST_UNREAD = 32 * 2**20  # bytes. Beyond that reading comes before forwarding, which bounds the memory
_BUFFER = memoryview(bytearray(2**18))  # all sockets receive into this, which saves an allocation of its size each time


@dataclass
class Network:
    """The state that all connections of a relay share."""

    clients: IPv4Network
    delay: float = 0.0  # in each direction
    cut: bool = False
    affected: int = 0  # how many chunks of data have been delayed, and connections cut
    connections: "set[Connection]" = field(default_factory=set)
    unread: deque[tuple[int, Callable[[], None]]] = field(default_factory=deque)  # readers' work, with its bytes
    _unread_bytes: int = 0

    def read_later(self, work: Callable[[], None], size: int = 0) -> None:
        self.unread.append((size, work))
        self._unread_bytes += size
        while self._unread_bytes > MOST_UNREAD:
            self.read_next()

    def read_next(self) -> None:
        size, work = self.unread.popleft()
        self._unread_bytes -= size
        work()


class _End(asyncio.BufferedProtocol):
    """One of a connection's two sockets. What arrives on it, its end included, reaches the other in order."""

    peer: "_End"
    transport: asyncio.Transport

    def __init__(self, connection: "Connection", name: Closer) -> None:
        self.connected = self.finished = self._at_eof = False
        self._connection, self._name = connection, name
        self._delayed: deque[tuple[float, int, Callable[[], None]]] = deque()
        self._delayed_bytes = 0
        self._peer_is_full = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.connected = cast(asyncio.Transport, transport), True
        self._connection.joined(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        """A reader gets the times at which the client sent and received, so that a delay is not taken for work."""
        connection, data = self._connection, bytes(_BUFFER[:nbytes])
        if connection.refused:
            connection.close(Closer.RELAY, reset=True)
        elif self._name is Closer.CLIENT:
            self._pass_on(len(data), partial(self.peer.write, data))
            connection.read(connection.reader.from_client, data)
        elif data := connection.reader.readdressed(data):
            self._pass_on(len(data), partial(self._deliver, data))

    def eof_received(self) -> bool:
        self._at_eof = True
        self._pass_on_end(self._finish)
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self.connected = False
        self._pass_on_end(partial(self._connection.close, self._name, reset=error is not None))

    def pause_writing(self) -> None:
        self.peer._peer_is_full = True
        self.peer._regulate()

    def resume_writing(self) -> None:
        self.peer._peer_is_full = False
        self.peer._regulate()

    def write(self, data: bytes) -> None:
        if self.connected and not self.transport.is_closing():
            self.transport.write(data)

    def close(self, *, reset: bool) -> None:
        if self.connected and reset:
            with suppress(OSError):
                linger = struct.pack("ii", 1, 0)
                self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.transport.abort()
        elif self.connected:
            self.transport.close()

    def _deliver(self, data: bytes) -> None:
        self.peer.write(data)
        self._connection.read(self._connection.reader.from_server, data)

    def _finish(self) -> None:
        self.finished = True
        self._connection.note_closing(self._name)
        if self.peer.finished:
            self._connection.close(self._name, reset=False)
        elif self.peer.connected:
            with suppress(OSError):
                self.peer.transport.write_eof()

    def _pass_on_end(self, action: Callable[[], None]) -> None:
        """If the server has gone, the relay's port must refuse connections before the client tries a new one."""
        if self._name is Closer.SERVER and self._connection.open:
            self._connection.ports.check_server(partial(self._pass_on, 0, action))
        else:
            self._pass_on(0, action)

    def _pass_on(self, size: int, action: Callable[[], None]) -> None:
        if not (delay := self._connection.network.delay) and not self._delayed:
            action()
            return
        self._delayed.append((time.monotonic() + delay, size, action))
        self._delayed_bytes += size
        self._connection.network.affected += bool(size and delay)
        self._regulate()
        if len(self._delayed) == 1:
            asyncio.get_running_loop().call_later(delay, self._release)

    def _release(self) -> None:
        while self._delayed and self._delayed[0][0] <= time.monotonic():
            _, size, action = self._delayed.popleft()
            self._delayed_bytes -= size
            action()
        self._regulate()
        if self._delayed:
            asyncio.get_running_loop().call_at(self._delayed[0][0], self._release)

    def _regulate(self) -> None:
        """Stops reading while the other side takes nothing, so that the sender is held back as without a relay."""
        if self._peer_is_full or self._delayed_bytes > MOST_DELAYED:
            self.transport.pause_reading()
        elif not self._at_eof:
            self.transport.resume_reading()


class Connection:
    def __init__(self, network: Network, ports: Ports, reader: WireReader) -> None:
        self.network, self.ports, self.reader = network, ports, reader
        self.client, self._server = _End(self, Closer.CLIENT), _End(self, Closer.SERVER)
        self.client.peer, self._server.peer = self._server, self.client
        self.open = self._closed = False
        self.refused = False  # whether it came during a cut
        self._began = time.monotonic()

    def joined(self, end: _End) -> None:
        if end is self.client:
            self._admit()
        elif self._closed:
            end.close(reset=True)
        else:
            self.open = True
            self.network.read_later(partial(self.reader.opened, self._began))
            self.client.transport.resume_reading()

    def read(self, method: Callable[[bytes, float], None], data: bytes) -> None:
        if self.open and self.reader.reads:
            self.network.read_later(partial(self.reader.guarded, method, data, time.monotonic()), len(data))

    def note_closing(self, by: Closer) -> None:
        if self.open:
            self.open = False
            self.network.read_later(partial(self.reader.closed, by, time.monotonic()))

    def cut(self) -> None:
        self.network.affected += 1
        self.close(Closer.RELAY, reset=True)

    def close(self, by: Closer, *, reset: bool) -> None:
        self._closed = True
        self.note_closing(by)
        self.network.connections.discard(self)
        for end in (self.client, self._server):
            end.close(reset=reset)

    def _admit(self) -> None:
        peer = self.client.transport.get_extra_info("peername")
        if not peer or IPv4Address(peer[0]) not in self.network.clients:
            self.close(Closer.RELAY, reset=True)
            return
        self.reader.activity.connects += 1
        self.reader.client_port = peer[1]
        if self.network.cut:
            self.refused = True
            self.network.affected += 1
            asyncio.get_running_loop().call_later(RESET_DELAY, partial(self.close, Closer.RELAY, reset=True))
        else:
            self.network.connections.add(self)
            self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        self.client.transport.pause_reading()  # before Python 3.11.4, that has no effect in connection_made()
        if self.network.delay:
            await asyncio.sleep(2 * self.network.delay)  # TCP's handshake takes a round trip
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await asyncio.get_running_loop().create_connection(lambda: self._server, *self.ports.server)
        except OSError:
            self.ports.check_server(partial(self.close, Closer.SERVER, reset=True))
