"""A link that moves one queue's messages to another, over a network that a test can cut or delay."""

from collections.abc import Callable
from contextlib import ExitStack

from .. import arguments
from ..errors import UsageError
from ..recording.causes import FaultKind
from ..recording.entries import LinkSetup
from ..relay.handle import Relay
from .faults import Fault, FaultLog
from .queue import Queue

LONGEST_DELAY = 5.0  # with more, a broker's handshake times out before a link can connect


class Link:
    """A shovel or a federated queue. It lasts until the end of the test."""

    def __init__(self, source: Queue, destination: Queue, setup: LinkSetup, relay: Relay, faults: FaultLog) -> None:
        self.source, self.destination, self.setup = source, destination, setup
        self.round_trip = 0.0  # the seconds that `delayed` adds now
        self.removal = ExitStack()
        self._relay: Relay | None = relay
        self._faults = faults
        self.removal.callback(self._stop_relay)

    def __repr__(self) -> str:
        return f"<{self.setup.name}>"

    def cut(self) -> Fault:
        """The link's connection to the other cluster is reset, and so is each new one until the block ends."""
        return self._fault(FaultKind.LINK_CUT, Relay.cut)

    def delayed(self, round_trip: arguments.Duration) -> Fault:
        """Each round trip between the clusters takes this much longer."""
        if (seconds := arguments.seconds("the delay", round_trip)) > LONGEST_DELAY:
            raise arguments.refuse("the delay", round_trip, f"at most {LONGEST_DELAY:g} s")

        def switch(relay: Relay, on: bool) -> None:
            self.round_trip = seconds if on else 0.0
            relay.delay(self.round_trip)

        return self._fault(FaultKind.LINK_DELAYED, switch)

    def failure(self) -> str | None:
        """Describes the death of the link's relay, if it has died."""
        return self._relay.failure() if self._relay else None

    def _fault(self, kind: FaultKind, switch: Callable[[Relay, bool], None]) -> Fault:
        def alone() -> bool:
            return all(other is fault or other.node != self.setup.name for other in self._faults.active(kind))

        def apply() -> None:
            if not self._relay:
                raise UsageError(f"{self} was removed at the end of its test")
            if not alone():
                raise UsageError(f"{fault} is in effect already: end one before the next begins")
            switch(self._relay, True)

        def undo() -> None:
            if self._relay and not self.failure() and alone():
                switch(self._relay, False)

        fault = Fault(self._faults, kind.value, self.setup.name, apply, lambda: True, undo)
        return fault

    def _stop_relay(self) -> None:
        relay, self._relay = self._relay, None
        if relay:
            relay.stop()
