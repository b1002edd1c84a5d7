"""A relay in front of something that the consumer depends on, such as its database, with faults for a test."""

from .. import arguments
from ..arguments import Duration
from ..brokers.faults import Action, Fault, FaultLog
from ..errors import UsageError
from ..recording.causes import FaultKind
from ..relay.handle import Relay
from ..relay.job import RelayJob

LONGEST_DELAY = 60.0


def checked_delay(round_trip: Duration) -> float:
    if (seconds := arguments.seconds("the delay", round_trip)) > LONGEST_DELAY:
        raise arguments.refuse("the delay", round_trip, f"at most {LONGEST_DELAY:g} s")
    return seconds


class Proxy:
    """Give the consumer `host` and `port` in place of the dependency's own. It lasts until the end of the test."""

    def __init__(self, host: str, port: int, faults: FaultLog) -> None:
        server = (arguments.text("host", host), arguments.whole("port", port, low=1, high=65535))
        self._name = f"{host}:{port}"
        self._faults = faults
        self._relay = Relay(RelayJob((server,)))
        self.host = self._relay.job.interface.host
        (self.port,) = self._relay.listen(1)

    def __repr__(self) -> str:
        return f"<proxy for {self._name}>"

    def delayed(self, round_trip: Duration) -> Fault:
        """Each round trip to the dependency takes this much longer."""
        seconds = checked_delay(round_trip)
        return self._fault(
            FaultKind.DEPENDENCY_DELAYED, lambda: self._relay.delay(seconds), lambda: self._relay.delay(0)
        )

    def down(self) -> Fault:
        """Its connections are reset, and so is each new one."""
        return self._fault(FaultKind.DEPENDENCY_DOWN, lambda: self._relay.cut(True), lambda: self._relay.cut(False))

    def close(self) -> None:
        self._relay.stop()

    def _fault(self, kind: FaultKind, apply: Action, undo: Action) -> Fault:
        def begin() -> None:
            if any(other is not fault and other.node == self._name for other in self._faults.active(kind)):
                raise UsageError(f"{self} is under that fault already")
            apply()

        def end() -> None:
            undo()
            if not self._relay.connects()[1]:  # a consumer that goes round the proxy has felt nothing
                fault.took_effect = None

        fault = Fault(self._faults, kind.value, self._name, begin, lambda: True, end)
        return fault
