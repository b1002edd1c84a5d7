"""The relay's own process. It forwards first, and reads what it has forwarded when it has time."""

import asyncio
import itertools
import math
import os
import queue
import resource
import select
import selectors
import threading
import time
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Network
from typing import Any

from msgspec.structs import replace

from ..recording.entries import SlotTraffic, Traffic
from ..runtime.processes.child import Parent
from .connection import Connection, Network
from .job import RelayJob, RelayReport
from .port import Address, Ports
from .reading import Activity, WireProtocol, WireReader
from .round_trips import RoundTrips
from .stalls import StallClock

READ_INTERVAL = 0.05
READ_SLICE = 0.0002  # seconds of reading, after which forwarding has its turn again
SLOTS_IN_A_REPORT = 4  # of one consumer, on average. One with more has them in fewer of the regular reports
OPEN_FILES = 10_240  # the most that macOS allows. The usual limit is too low for 256 consumers of 3 nodes


class _PreciseSelector(selectors.DefaultSelector):
    """Waits to the microsecond while there is a delay, at the cost of waking twice.

    epoll rounds up to whole milliseconds, which would add one to the delay each way.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._network = network

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if not self._network.delay:
            return super().select(timeout)
        if timeout is not None and timeout > 0.002:
            return super().select(timeout - 0.002)
        if timeout:
            select.select([self], [], [], timeout)
        return super().select(timeout and 0)


class _Server:
    """Its public methods are the parent's commands."""

    def __init__(self, parent: Parent, network: Network) -> None:
        self._job: RelayJob = parent.job
        self._protocol = self._job.protocol
        self._network = network
        self._activities: list[Activity] = []
        self._reported: dict[int, Traffic] = {}
        self._reported_slots: dict[tuple[int, int], SlotTraffic] = {}
        self._ports = [Ports(to, self._job.interface.address, probes=self._job.probes) for to in self._job.servers]
        self._outgoing: queue.SimpleQueue[object] = queue.SimpleQueue()  # so that a busy parent holds nothing up
        self._parent = parent
        self._stalls = StallClock(READ_INTERVAL)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_exit)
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
        job, activity = self._job, Activity(consumer)
        self._activities.append(activity)
        addresses: dict[Address, Address] = {}

        def client_end(ports: Ports) -> asyncio.BaseProtocol:
            reader = self._protocol.reader(activity, addresses) if self._protocol else WireReader(activity)
            return Connection(self._network, ports, reader).client

        for ports in self._ports:
            addresses[ports.server] = (job.interface.host, await ports.add(partial(client_end, ports)))
        return [port for _, port in addresses.values()]

    async def read_as(self, protocol: WireProtocol) -> None:
        await self._read_all()
        self._protocol = protocol
        for connection in self._network.connections:
            connection.reader.read_as(protocol)

    async def delay(self, round_trip: float) -> None:
        self._network.delay = round_trip / 2

    async def cut(self, cut: bool) -> None:
        self._network.cut = cut
        for connection in list(self._network.connections) if cut else ():
            connection.cut()

    async def connects(self) -> dict[int, int]:
        return {activity.consumer: activity.connects for activity in self._activities}

    async def report(self, serial: int = 0) -> None:
        await self._read_all()
        now = time.monotonic()
        self._stalls.tick()
        report = RelayReport(now, time.process_time(), self._network.affected)
        report.waited, report.stood_still = self._stalls.waited(), self._stalls.stood_still
        report.calls = self._protocol.take() if isinstance(self._protocol, RoundTrips) else []
        for activity in self._activities:
            if (traffic := activity.traffic(now)) != self._reported.get(activity.consumer):
                self._reported[activity.consumer] = traffic
                report.traffic.append(replace(traffic, at=now))
            if activity.slots and not serial % math.ceil(len(activity.slots) / SLOTS_IN_A_REPORT):
                for slot in activity.slots.totals(now):
                    if slot != self._reported_slots.get((slot.consumer, slot.slot)):
                        self._reported_slots[slot.consumer, slot.slot] = slot
                        report.slots.append(replace(slot, at=now))
            report.answered += [(*row, activity.consumer) for row in activity.answered]
            report.events += activity.events
            report.fetched_ids += activity.fetched_ids
            report.redelivered_ids += activity.redelivered_ids
            activity.answered, activity.events, activity.fetched_ids, activity.redelivered_ids = [], [], [], []
        self._outgoing.put(report)

    async def _read_all(self) -> None:
        network = self._network
        while network.unread:
            await asyncio.sleep(0)
            until = time.monotonic() + READ_SLICE
            while network.unread and time.monotonic() < until:
                network.read_next()

    async def _keep_reading(self) -> None:
        while True:
            await asyncio.sleep(READ_INTERVAL)
            self._stalls.tick()
            await self._read_all()

    async def _keep_reporting(self) -> None:
        serials = itertools.count()
        while self._job.interval:
            await asyncio.sleep(self._job.interval)
            await self.report(next(serials))

    def _send(self) -> None:
        while True:
            self._parent.send(self._outgoing.get())


def _exit(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio would only drop the connection that had the error, and the consumer would be blamed."""
    loop.default_exception_handler(context)
    os._exit(1)


def main() -> None:
    with suppress(ValueError):  # the hard limit is lower
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, OPEN_FILES), hard))
    parent = Parent()
    network = Network(IPv4Network(parent.job.interface.subnet))
    asyncio.SelectorEventLoop(_PreciseSelector(network)).run_until_complete(_Server(parent, network).run())
