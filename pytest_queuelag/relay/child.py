"""The relay's own process. It forwards first, and reads what it has forwarded when it has time."""

import asyncio
import queue
import threading
import time
from functools import partial
from ipaddress import IPv4Network
from typing import Any

from msgspec.structs import replace

from ..recording.entries import Traffic
from ..runtime.processes.child import Parent
from .job import RelayJob, RelayReport
from .link import Address, Link, Network
from .reading import Activity, Closer, WireReader

READ_INTERVAL = 0.005
READ_SLICE = 0.0005  # seconds of reading, after which forwarding has its turn again
MOST_UNREAD = 2000  # chunks. Beyond that reading comes first, which bounds the memory


class _Server:
    """Its public methods are the parent's commands."""

    def __init__(self, parent: Parent) -> None:
        self._job: RelayJob = parent.job
        self._network = Network(IPv4Network(self._job.interface.subnet))
        self._activities: list[Activity] = []
        self._reported: dict[int, Traffic] = {}
        self._listeners: list[asyncio.Server] = []
        self._outgoing: queue.SimpleQueue[object] = queue.SimpleQueue()  # so that a busy parent holds nothing up
        self._parent = parent

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        commands: asyncio.Queue[Any] = asyncio.Queue()

        def receive(command: object) -> None:
            loop.call_soon_threadsafe(commands.put_nowait, command)

        self._parent.listen(receive)
        threading.Thread(target=self._send, daemon=True).start()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_reading())
            tasks.create_task(self._keep_reporting())
            while True:
                name, *arguments = await commands.get()
                self._outgoing.put([await getattr(self, name)(*arguments)])

    async def listen(self, consumer: int) -> list[int]:
        """Opens a port for each server, for this one consumer."""
        job, activity, loop = self._job, Activity(consumer), asyncio.get_running_loop()
        self._activities.append(activity)
        addresses: dict[Address, Address] = {}

        def client_end(server: Address) -> asyncio.Protocol:
            reader = job.protocol.reader(activity, addresses) if job.protocol else WireReader(activity)
            return Link(self._network, server, reader).client

        for server in job.servers:
            listener = await loop.create_server(partial(client_end, server), job.interface.address, 0)
            self._listeners.append(listener)
            addresses[server] = (job.interface.host, listener.sockets[0].getsockname()[1])
        return [port for _, port in addresses.values()]

    async def delay(self, round_trip: float) -> None:
        self._network.delay = round_trip / 2

    async def cut(self, cut: bool) -> None:
        self._network.cut = cut
        for link in list(self._network.links) if cut else ():
            link.close(Closer.RELAY, reset=True)

    async def connects(self) -> dict[int, int]:
        return {activity.consumer: activity.connects for activity in self._activities}

    async def report(self) -> None:
        self._read_all()
        now = time.monotonic()
        report = RelayReport(now, time.process_time())
        for activity in self._activities:
            if (traffic := activity.traffic(now)) != self._reported.get(activity.consumer):
                self._reported[activity.consumer] = traffic
                report.traffic.append(replace(traffic, at=now))
            report.answered += [(*row, activity.consumer) for row in activity.answered]
            report.events += activity.events
            activity.answered, activity.events = [], []
        self._outgoing.put(report)

    def _read_all(self) -> None:
        while self._network.unread:
            self._network.unread.popleft()()

    async def _keep_reading(self) -> None:
        unread = self._network.unread
        while True:
            await asyncio.sleep(0 if unread else READ_INTERVAL)
            until = time.monotonic() + READ_SLICE
            while unread and (time.monotonic() < until or len(unread) > MOST_UNREAD):
                unread.popleft()()

    async def _keep_reporting(self) -> None:
        while self._job.interval:
            await asyncio.sleep(self._job.interval)
            await self.report()

    def _send(self) -> None:
        while True:
            self._parent.send(self._outgoing.get())


def main() -> None:
    asyncio.run(_Server(Parent()).run())
