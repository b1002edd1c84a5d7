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

from .reading import Closer, WireReader

Address = tuple[str, int]
CONNECT_TIMEOUT = 30.0
MOST_DELAYED = 16 * 2**20  # bytes on their way in one direction


@dataclass
class Network:
    """The state that all links of a relay share."""

    clients: IPv4Network
    delay: float = 0.0  # in each direction
    cut: bool = False
    links: "set[Link]" = field(default_factory=set)
    unread: deque[Callable[[], None]] = field(default_factory=deque)  # readers' work, which forwarding comes before


class _End(asyncio.Protocol):
    """One of a link's two sockets. What arrives on it, its end included, reaches the other in order."""

    peer: "_End"
    transport: asyncio.Transport

    def __init__(self, link: "Link", name: Closer) -> None:
        self.connected = self.finished = False
        self._link, self._name = link, name
        self._delayed: deque[tuple[float, int, Callable[[], None]]] = deque()
        self._delayed_bytes = 0
        self._peer_is_full = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.connected = cast(asyncio.Transport, transport), True
        self._link.joined(self)

    def data_received(self, data: bytes) -> None:
        """A reader gets the times at which the client sent and received, so that a delay is not taken for work."""
        link = self._link
        if self._name is Closer.CLIENT:
            self._pass_on(len(data), partial(self.peer.write, data))
            link.read(link.reader.from_client, data)
        elif data := link.reader.readdressed(data):
            self._pass_on(len(data), partial(self._deliver, data))

    def eof_received(self) -> bool:
        self._pass_on(0, self._finish)
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self.connected = False
        self._pass_on(0, partial(self._link.close, self._name, reset=error is not None))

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
        self._link.read(self._link.reader.from_server, data)

    def _finish(self) -> None:
        self.finished = True
        self._link.note_closing(self._name)
        if self.peer.finished:
            self._link.close(self._name, reset=False)
        elif self.peer.connected:
            with suppress(OSError):
                self.peer.transport.write_eof()

    def _pass_on(self, size: int, action: Callable[[], None]) -> None:
        if not (delay := self._link.network.delay) and not self._delayed:
            action()
            return
        self._delayed.append((time.monotonic() + delay, size, action))
        self._delayed_bytes += size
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
        elif not self.finished:
            self.transport.resume_reading()


class Link:
    def __init__(self, network: Network, server: Address, reader: WireReader) -> None:
        self.network, self.reader = network, reader
        self.client, self._server = _End(self, Closer.CLIENT), _End(self, Closer.SERVER)
        self.client.peer, self._server.peer = self._server, self.client
        self._address = server
        self._open = self._closed = False

    def joined(self, end: _End) -> None:
        peer = end.transport.get_extra_info("peername")
        stranger = end is self.client and not (peer and IPv4Address(peer[0]) in self.network.clients)
        self.reader.activity.connects += end is self.client and not stranger
        if self._closed or self.network.cut or stranger:
            self.close(Closer.RELAY, reset=True)
        elif end is self.client:
            self.network.links.add(self)
            end.transport.pause_reading()
            self._connecting = asyncio.create_task(self._connect())
        else:
            self._open = True
            self.network.unread.append(partial(self.reader.opened, time.monotonic()))
            self.client.transport.resume_reading()

    def read(self, method: Callable[[bytes, float], None], data: bytes) -> None:
        if self._open and self.reader.reads:
            self.network.unread.append(partial(self.reader.guarded, method, data, time.monotonic()))

    def note_closing(self, by: Closer) -> None:
        if self._open:
            self._open = False
            self.network.unread.append(partial(self.reader.closed, by, time.monotonic()))

    def close(self, by: Closer, *, reset: bool) -> None:
        self._closed = True
        self.note_closing(by)
        self.network.links.discard(self)
        for end in (self.client, self._server):
            end.close(reset=reset)

    async def _connect(self) -> None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await asyncio.get_running_loop().create_connection(lambda: self._server, *self._address)
        except OSError:
            self.close(Closer.SERVER, reset=True)
