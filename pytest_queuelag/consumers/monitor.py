"""Observes the copies of a user's program: their traffic through the relay, and their use of CPU and memory."""

import time
from collections.abc import Callable, Sequence

import psutil
from msgspec.structs import replace

from ..recording.causes import ConsumerEventKind
from ..recording.entries import ConsumerEvent, JobError, LoggedErrors, OfAProgram
from ..relay.handle import Relay
from ..relay.job import RelayJob, RelayReport
from ..runtime.nodes.base import Interface, Program
from .configuration import Readdress
from .stacks.server import Injection, StackServer
from .usage import CopyUsage, UsageReader


class ProgramMonitor:
    """Its entries and reports have the times of the monotonic clock. Without a `job` there is no relay."""

    def __init__(
        self, job: RelayJob | None, on_entry: Callable[[OfAProgram], None], on_report: Callable[[RelayReport], None]
    ) -> None:
        self._on_entry, self._on_report = on_entry, on_report
        self._numbers: dict[Program, int] = {}  # of the copies that run
        self._launched = 0
        self._joining: set[int] = set()  # the copies that have asked to join the run's group
        self._reading: set[int] = set()  # those that fetch from its topic, or subscribe to it in another group
        self._fetching = False
        self._yet_to_fetch: frozenset[tuple[int, int]] = frozenset()  # slots, each with the number of its copy first
        self._usage: dict[Program, CopyUsage] = {}
        self.stacks = StackServer(on_entry)
        self.relay = Relay(job, self._receive) if job else None
        self._reader = UsageReader(self._read_usage, on_entry)

    def launch(self, start: Callable[[Readdress], Program]) -> Program:
        """Starts a copy. `start` gets a function that puts the copy's own relay addresses for the nodes' in a text."""
        self._launched = number = self._launched + 1
        readdress, ports = Readdress(), {}
        if self.relay:
            ports = dict(zip((port for _, port in self.relay.job.servers), self.relay.listen(number), strict=True))
            readdress = Readdress(self.relay.job.interface.host, ports)
        program, broker_ports = start(readdress), {*ports, *ports.values()}
        self._usage[program] = CopyUsage(number, program, broker_ports)
        self._numbers[program] = number
        self._note(number, ConsumerEventKind.STARTED)
        return program

    def inject(self, interface: Interface | None, argv: Sequence[str]) -> Injection:
        """Returns what the copy that is being launched needs for its stacks to be sampled."""
        return self.stacks.inject(self._launched, interface, argv)

    def ending(self, program: Program, errors: tuple[JobError, ...] = ()) -> None:
        """Notes that a copy has ended or is about to be stopped, with the errors that it has logged so far."""
        if number := self._numbers.pop(program, None):
            if errors:
                self._on_entry(LoggedErrors(at=time.monotonic(), consumer=number, errors=errors))
            self._note(number, ConsumerEventKind.STOPPED)

    def exited(self, program: Program, first_error: str, last_error: str) -> None:
        """Records how a copy ended that nobody had asked to, with the errors in its log."""
        end = self._usage[program].exit(program.exit_code() or 0, last_error)
        self._on_entry(replace(end, first_error="" if first_error == last_error else first_error))

    def processes(self) -> list[psutil.Process]:
        """Returns the processes of all running copies."""
        return [process for program in list(self._numbers) for process in program.processes()]

    def all_connected(self) -> bool:
        """Whether each running copy has come through the relay."""
        connects = self.relay.connects() if self.relay else {}
        return all(connects.get(number) for number in self._numbers.values())

    def outside_the_group(self) -> bool:
        """Whether all copies read the topic without having asked to join its group, which will never show them."""
        return self._fetching and set(self._numbers.values()) <= self._reading - self._joining

    def all_fetching(self) -> bool:
        """Whether each member in the running copies has fetched since its last rebalance, as far as the relay shows."""
        return {number for number, _ in self._yet_to_fetch}.isdisjoint(list(self._numbers.values()))

    def stop(self) -> None:
        self._reader.stop()
        self.stacks.stop()
        relay, self.relay = self.relay, None
        if relay:
            relay.stop()

    def _receive(self, report: RelayReport) -> None:
        joins = (ConsumerEventKind.REBALANCING, ConsumerEventKind.MEMBERSHIP_UNREAD)
        self._joining |= {event.consumer for event in report.events if event.kind in joins}
        self._reading |= {traffic.consumer for traffic in report.traffic if traffic.fetched or traffic.other_group}
        self._fetching |= any(traffic.fetched for traffic in report.traffic)
        slots = {(slot.consumer, slot.slot): slot.yet_to_fetch for slot in report.slots}
        self._yet_to_fetch = frozenset(key for key in {*self._yet_to_fetch, *slots} if slots.get(key, True))
        self._on_report(report)

    def _note(self, number: int, kind: ConsumerEventKind) -> None:
        self._on_entry(ConsumerEvent(at=time.monotonic(), consumer=number, kind=kind.value))

    def _read_usage(self) -> list[OfAProgram]:
        return [entry for program in list(self._numbers) for entry in self._usage[program].read()]
