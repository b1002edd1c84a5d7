"""Records the calls that go through a proxy, each for the stage whose process made it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import psutil
from msgspec.structs import replace

from ...analysis.measures.time.dependencies import summed_statements
from ...consumers.service import Service
from ...recording.entries import DependencyCalls, ProxyUsage
from ...relay.job import RelayReport
from ...relay.round_trips import ConnectionCalls
from ...runtime.processes.tree import tcp_connections
from .queue_recorder import QueueRecorder

LOOKUP_SHARE = 0.01  # of a core, for finding out which process holds a connection
MOST_STATEMENTS = 5  # in one entry

Stages = tuple[QueueRecorder, ...]


@dataclass
class _Connection:
    latest: ConnectionCalls
    first_seen: float
    uncounted: list[ConnectionCalls] = field(default_factory=list)
    # The stages that it may belong to, once that is settled. The test's own and a service's belong to none.
    stages: Stages | None = None


class CallRecorder:
    """Takes one proxy's reports during one run.

    A connection that lasts is looked up among the sockets of each stage's processes and of the test. One that is gone
    before that belongs to a witness if it lay within a call of that, and otherwise to any stage with a user's code.
    """

    def __init__(self, name: str, port: int, recorders: Sequence[QueueRecorder], services: Sequence[Service]) -> None:
        self._name, self._port, self._recorders, self._services = name, port, recorders, services
        kinds = {r: r.setup.consumers.kind for r in recorders if r.setup.listed and not r.setup.link}
        self._callers = tuple(recorder for recorder, kind in kinds.items() if kind != "workers")
        self._handlers = tuple(recorder for recorder, kind in kinds.items() if kind == "handler")
        self._connections: dict[int, _Connection] = {}  # by serial
        self._totals: dict[tuple[QueueRecorder, bool], DependencyCalls] = {}  # by stage, and whether shared
        self._next_lookup = self._witnessed_until = 0.0
        self._lock = threading.Lock()

    def add(self, report: RelayReport) -> None:
        usage = ProxyUsage(at=report.at, name=self._name, **report.own_usage)
        with self._lock:
            for recorder in self._recorders:
                recorder.journal.add_program_entry(usage)
            for row in report.calls:
                connection = self._connections.setdefault(row.serial, _Connection(row, report.at))
                connection.latest = row
                connection.uncounted.append(row)
            self._count(report.at, last=False)

    def finish(self) -> None:
        """Counts the newest connections too, which were waiting for the next report."""
        with self._lock:
            self._count(time.monotonic(), last=True)

    def _count(self, now: float, *, last: bool) -> None:
        unsettled = [c for c in self._connections.values() if c.stages is None and c.first_seen < now]
        for connection in (c for c in unsettled if c.latest.closed):
            connection.stages = () if self._made_by_a_witness(connection.latest) else self._callers
        if last or time.monotonic() >= self._next_lookup:
            self._look_up([connection for connection in unsettled if connection.stages is None])
        by_stage: defaultdict[tuple[QueueRecorder, bool], list[_Connection]] = defaultdict(list)
        settled = [connection for connection in self._connections.values() if connection.stages is not None]
        for connection in settled:
            for stage in connection.stages or ():
                by_stage[stage, connection.stages != (stage,)].append(connection)
        for stage, shared in dict.fromkeys([*self._totals, *by_stage]):
            before = self._totals.get((stage, shared), DependencyCalls(name=self._name, shared=shared))
            if (total := _added(before, by_stage[stage, shared], now)) != before:
                self._totals[stage, shared] = total
                stage.journal.add_program_entry(replace(total, at=now))
        for connection in settled:
            connection.uncounted.clear()
            if connection.latest.closed:
                del self._connections[connection.latest.serial]

    def _look_up(self, connections: list[_Connection]) -> None:
        if not connections:
            return
        began = time.thread_time()
        owners: dict[int, Stages] = dict.fromkeys(self._ports_of([psutil.Process()]), self._handlers)
        for service in self._services:
            owners |= dict.fromkeys(self._ports_of(service.processes()), ())
        for stage in self._callers if len(self._callers) > 1 else ():
            if (handle := stage.consumers.handle) and handle.monitor:
                owners |= dict.fromkeys(self._ports_of(handle.monitor.processes()), (stage,))
        for connection in connections:
            connection.stages = owners.get(connection.latest.client_port, self._callers)
        self._next_lookup = time.monotonic() + (time.thread_time() - began) / LOOKUP_SHARE

    def _ports_of(self, processes: Iterable[psutil.Process]) -> list[int]:
        return [own for process in processes for own, remote in tcp_connections(process) if remote == self._port]

    def _made_by_a_witness(self, row: ConnectionCalls) -> bool:
        """Whether this is the first connection that was opened and last used within one call of a witness."""
        for journal in (recorder.journal for recorder in self._recorders):
            for start, end in list(journal.witness_calls):
                if (
                    self._witnessed_until
                    <= start
                    <= journal.clock(row.accepted)
                    <= journal.clock(row.last_request)
                    <= end
                ):
                    self._witnessed_until = end
                    return True
        return False


def _added(total: DependencyCalls, connections: Sequence[_Connection], now: float) -> DependencyCalls:
    rows = [row for connection in connections for row in connection.uncounted]
    waits = [now - since for c in connections if (since := c.latest.unanswered_since) is not None]
    return replace(
        total,
        calls=total.calls + sum(row.calls for row in rows),
        seconds=round(total.seconds + sum(row.seconds for row in rows), 5),
        connections=total.connections + sum(row.connections for row in rows),
        connecting=round(total.connecting + sum(row.connecting for row in rows), 5),
        statements=_statements(rows),
        unanswered=len(waits),
        longest_wait=round(max(waits, default=0.0), 2),
    )


def _statements(rows: Sequence[ConnectionCalls]) -> dict[str, tuple[int, float]]:
    totals = summed_statements(row.statements for row in rows)[:MOST_STATEMENTS]
    return {name: (calls, round(seconds, 5)) for name, calls, seconds in totals}
