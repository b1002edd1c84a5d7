"""A relay in front of something that the consumer depends on, such as its database, with faults for a test."""

import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ... import arguments
from ...analysis.evidence.relay_failures import PROXY_INTERVAL
from ...arguments import Duration
from ...brokers.faults import Fault, FaultLog
from ...brokers.relay_faults import RelayFault, Switch, checked_delay
from ...consumers.service import Service
from ...errors import BrokerError, UsageError
from ...recording.causes import FaultKind
from ...relay.handle import Relay
from ...relay.job import RelayJob, RelayReport
from ...relay.round_trips import RoundTrips
from ...runtime.nodes.base import Interface
from ..sampling.dependency_calls import CallRecorder
from ..sampling.queue_recorder import QueueRecorder

Run = tuple[QueueRecorder, ...]


class _ProxyFault(RelayFault):
    """It has taken effect only once the proxy has delayed or cut something, since a consumer may go round it."""

    felt = False

    @property
    def took_effect(self) -> float | None:
        return self._switched_on if self.felt else None

    @took_effect.setter
    def took_effect(self, moment: float | None) -> None:
        self._switched_on = moment


class Proxy:
    """Give the consumer `host` and `port` in place of the dependency's own. It lasts until the end of the test."""

    def __init__(self, host: str, port: int, faults: FaultLog, *, name: str, for_containers: bool = False) -> None:
        server = (_checked_host(host), arguments.whole("port", port, low=1, high=65535))
        if not isinstance(for_containers, bool):
            raise arguments.refuse("for_containers", for_containers, "True or False")
        interface = _on_the_bridge() if for_containers else Interface()
        self._name = name
        self._log = faults
        self._faults: list[_ProxyFault] = []
        self._affected = 0
        self._reported = time.monotonic()  # when it last did
        self._calls: dict[Run, CallRecorder] = {}  # for each run that is going on
        # It makes no probes: MySQL, for one, blocks a host that makes empty connections.
        self._relay = Relay(RelayJob((server,), RoundTrips(), PROXY_INTERVAL, interface, probes=False), self._on_report)
        self.host = interface.host
        (self.port,) = self._relay.listen(1)

    def __repr__(self) -> str:
        return f"<proxy for {self._name}>"

    def delayed(self, round_trip: Duration) -> Fault:
        """Each round trip to the dependency takes this much longer."""
        seconds = checked_delay(round_trip)
        return self._fault(FaultKind.DEPENDENCY_DELAYED, lambda relay, on: relay.delay(seconds if on else 0))

    def down(self) -> Fault:
        """Its connections are reset, and so is each new one."""
        return self._fault(FaultKind.DEPENDENCY_DOWN, Relay.cut)

    def close(self) -> None:
        self._relay.stop()

    def _record_in(self, run: Run, services: Sequence[Service]) -> None:
        self._flush()  # which leaves out the calls so far
        self._calls[run] = CallRecorder(self._name, self.port, run, services)
        self._flush()

    def _stop_recording_in(self, run: Run) -> None:
        if run in self._calls:
            self._flush()
            self._calls.pop(run).finish()

    def _failure(self) -> tuple[str, float] | None:
        death = self._relay.failure()
        return (f"in the proxy for {self._name}, {death}", self._reported) if death else None

    def _flush(self) -> None:
        with suppress(BrokerError):  # the run notes its death
            self._relay.report()

    def _fault(self, kind: FaultKind, switch: Switch) -> Fault:
        self._faults.append(_ProxyFault(self._log, kind, self._name, self._relay, switch, lambda: True))
        return self._faults[-1]

    def _on_report(self, report: RelayReport) -> None:
        self._reported = report.at
        for calls in list(self._calls.values()):
            calls.add(report)
        for fault in self._faults if report.affected > self._affected else ():
            fault.felt |= fault.began is not None and fault.ended is None
        self._affected = report.affected


class Proxies(FaultLog):
    """A test's proxies and services, with the faults of the test that are not a cluster's."""

    def __init__(self) -> None:
        super().__init__()
        self.services: list[Service] = []
        self._proxies: list[Proxy] = []
        self._runs: list[Run] = []

    @property
    def opened(self) -> Sequence[Proxy]:
        return self._proxies

    def open(self, host: str, port: int, *, name: str | None, for_containers: bool) -> Proxy:
        """A name that is taken gets a number, since a recording tells proxies apart by name."""
        name = first = f"{host}:{port}" if name is None else arguments.text("name", name)
        for number in range(2, len(self._proxies) + 2):
            name = f"{first} ({number})" if any(proxy._name == name for proxy in self._proxies) else name
        self._proxies.append(proxy := Proxy(host, port, self, name=name, for_containers=for_containers))
        for run in self._runs:
            proxy._record_in(run, self.services)
        return proxy

    def record_in(self, recorders: Sequence[QueueRecorder]) -> None:
        """Puts the calls through each proxy on a run's timeline, also of those that are opened later."""
        self._runs.append(run := tuple(recorders))
        for proxy in self._proxies:
            proxy._record_in(run, self.services)

    def stop_recording_in(self, recorders: Sequence[QueueRecorder]) -> None:
        self._runs = [run for run in self._runs if run != tuple(recorders)]
        for proxy in self._proxies:
            proxy._stop_recording_in(tuple(recorders))

    def failure(self) -> tuple[str, float] | None:
        """How a proxy has died, and when it last reported, on the monotonic clock."""
        return next(filter(None, (proxy._failure() for proxy in self._proxies)), None)

    def close(self) -> None:
        with ExitStack() as stack:
            for proxy in self._proxies:
                stack.callback(proxy.close)


def _checked_host(host: str) -> str:
    if "/" in arguments.text("host", host) or host.count(":") == 1:  # not shown, since a URL may hold a password
        raise UsageError("host must be a name or an IP address alone, not a URL or host:port")
    try:
        socket.getaddrinfo(host, None)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"the host {host!r} cannot be found: {error}") from None
    return host


def _on_the_bridge() -> Interface:
    from ...runtime.nodes.location import bridge_interface  # only this needs Docker

    try:
        bridge = bridge_interface()
    except OSError as error:
        raise UsageError(f"containers cannot reach a proxy here: {error}") from None
    return Interface(bridge.address, bridge.address, bridge.subnet)
