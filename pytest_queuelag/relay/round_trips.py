"""Counts and times the round trips through a proxy, whatever their protocol.

A round trip is the client's bytes followed by the server's. It lasts from the client's send until the server's last
byte before the next request. For PostgreSQL it is also named by its SQL statement.
"""

import itertools
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .postgresql import Statements
from .reading import Activity, Closer, WireReader

WHOLE_REQUEST = 1024  # bytes. A longer chunk may be the start of an upload, which the next chunk goes on with


@dataclass
class ConnectionCalls:
    """What one connection has done since the last report. Times are on the monotonic clock."""

    serial: int
    accepted: float
    client_port: int = 0
    last_request: float = 0.0
    unanswered_since: float | None = None
    closed: bool = False
    calls: int = 0
    seconds: float = 0.0
    connections: int = 0  # 1 in its first report
    connecting: float = 0.0
    statements: dict[str, tuple[int, float]] = field(default_factory=dict)  # the calls and seconds of each


class RoundTrips:
    """The WireProtocol of a proxy."""

    def __init__(self) -> None:
        self._to_report: set[_Reader] = set()

    def reader(self, activity: Activity, addresses: Mapping[tuple[str, int], tuple[str, int]]) -> WireReader:
        return _Reader(activity, self._to_report)

    def take(self) -> list[ConnectionCalls]:
        """Returns a row for each connection that has done something since the last call, or waits for an answer."""
        rows = {reader: reader.take() for reader in self._to_report}
        self._to_report -= {reader for reader, row in rows.items() if row.unanswered_since is None}
        return sorted(rows.values(), key=lambda row: row.serial)


class _Reader(WireReader):
    reads = True
    _serials = itertools.count()

    def __init__(self, activity: Activity, to_report: "set[_Reader]") -> None:
        super().__init__(activity)
        self._to_report = to_report
        self._row = ConnectionCalls(next(self._serials), time.monotonic())
        self._counted_until = self._row.accepted
        self._uploading = False
        self._statements, self._statement = Statements(), ""  # the name of the current round trip

    def take(self) -> ConnectionCalls:
        row, self._row = (
            self._row,
            replace(self._row, calls=0, seconds=0.0, connections=0, connecting=0.0, statements={}),
        )
        return row

    def opened(self, at: float) -> None:
        super().opened(at)
        self._row.client_port, self._row.connections = self.client_port, 1
        self._row.connecting += self._advance(at)

    def from_client(self, data: bytes, at: float) -> None:
        """A short request may need no answer, as when MySQL closes a statement. So the next one restarts the clock."""
        if self._row.unanswered_since is None or not self._uploading:
            self._advance(at)
        if self._row.unanswered_since is None:
            self._row.unanswered_since, self._statement = at, ""
        # A request may have BEGIN and COMMIT around its statement. Only a name with a table has a space.
        self._statement = max(
            [self._statement, *self._statements.run_by(data)], key=lambda name: (" " in name, bool(name))
        )
        self._row.last_request, self._uploading = at, len(data) > WHOLE_REQUEST

    def from_server(self, data: bytes, at: float) -> None:
        row, seconds, answers = self._row, self._advance(at), self._row.unanswered_since is not None
        if row.last_request:
            row.seconds += seconds
        else:  # a greeting
            row.connecting += seconds
        if self._statement:
            calls, earlier = row.statements.get(self._statement, (0, 0.0))
            row.statements[self._statement] = calls + answers, earlier + seconds
        row.calls += answers
        row.unanswered_since = None

    def closed(self, by: Closer, at: float) -> None:
        """A request that was given up has taken its time too. It is no round trip, and nor is a goodbye."""
        super().closed(by, at)
        waited = self._advance(at)
        self._row.seconds += 0.0 if self._row.unanswered_since is None else waited
        self._row.unanswered_since, self._row.closed = None, True

    def _advance(self, at: float) -> float:
        """Returns the seconds since the last call."""
        self._to_report.add(self)
        seconds, self._counted_until = max(0.0, at - self._counted_until), at
        return seconds
