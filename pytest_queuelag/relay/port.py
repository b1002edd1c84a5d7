"""The relay's listening ports for one server, which refuse connections while the server does."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

Address = tuple[str, int]
BACKLOG = 1024
PROBE_INTERVAL = 0.05
PROBE_TIMEOUT = 0.2
PROBE_FOR = 5.0  # seconds after a server has closed a connection. Docker's proxy outlives a node by a moment


class Ports:
    """Clients treat a refused connection and a reset one differently: pika, for one, retries only the first.

    With `probes`, the server is probed with empty connections once it has closed or refused one, and not otherwise.
    """

    def __init__(self, server: Address, address: str, *, probes: bool) -> None:
        self.server = server
        self._address, self._probes = address, probes
        self._protocols: dict[int, Callable[[], asyncio.BaseProtocol]] = {}  # by port
        self._listeners: dict[int, asyncio.Server] = {}
        self._refusing = False
        self._suspected = -math.inf
        self._probing: asyncio.Task[None] | None = None
        self._latest_probe: asyncio.Task[None]

    async def add(self, protocol: Callable[[], asyncio.BaseProtocol]) -> int:
        port = await self._listen(protocol, 0)
        self._protocols[port] = protocol
        return port

    def check_server(self, then: Callable[[], None]) -> None:
        """Starts probing, and calls `then` once the ports are open or closed as the server's is."""
        if not self._probes:
            then()
            return
        self._suspected = time.monotonic()
        if not self._probing or self._probing.done():
            self._latest_probe = asyncio.create_task(self._probe())
            self._probing = asyncio.create_task(self._keep_probing())
        self._latest_probe.add_done_callback(lambda _: then())

    async def _listen(self, protocol: Callable[[], asyncio.BaseProtocol], port: int) -> int:
        listener = await asyncio.get_running_loop().create_server(protocol, self._address, port, backlog=BACKLOG)
        port = int(listener.sockets[0].getsockname()[1])
        self._listeners[port] = listener
        return port

    async def _keep_probing(self) -> None:
        await self._latest_probe
        while self._refusing or time.monotonic() < self._suspected + PROBE_FOR:
            await asyncio.sleep(PROBE_INTERVAL)
            self._latest_probe = asyncio.create_task(self._probe())
            await self._latest_probe

    async def _probe(self) -> None:
        self._refusing = await _refuses(self.server)
        for port, protocol in list(self._protocols.items()):
            if self._refusing and port in self._listeners:
                self._listeners.pop(port).close()
            elif not self._refusing and port not in self._listeners:
                await self._listen(protocol, port)


async def _refuses(server: Address) -> bool:
    with suppress(OSError):
        try:
            async with asyncio.timeout(PROBE_TIMEOUT):
                transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, *server)
        except ConnectionRefusedError:
            return True
        transport.close()
    return False
