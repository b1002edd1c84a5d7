"""What the relay's process is given, and what it reports."""

from dataclasses import dataclass, field

from ..recording.entries import ConsumerEvent, SlotTraffic, Traffic
from ..runtime.nodes.base import Interface
from .reading import WireProtocol
from .round_trips import ConnectionCalls


@dataclass(frozen=True)
class RelayJob:
    servers: tuple[tuple[str, int], ...]
    protocol: WireProtocol | None = None
    interval: float = 0.0  # seconds between reports; 0 for none
    interface: Interface = field(default_factory=Interface)
    probes: bool = True  # whether it may make empty connections to a server, to learn that it is down


@dataclass
class RelayReport:
    """Its times are on the monotonic clock."""

    at: float
    cpu: float
    affected: int = 0  # how many chunks of data it has delayed, and connections it has cut
    waited: float = 0.0  # these two are as in Relayed
    stood_still: float = 0.0
    calls: list[ConnectionCalls] = field(default_factory=list)  # through a proxy
    traffic: list[Traffic] = field(default_factory=list)  # of the consumers for which it has changed
    slots: list[SlotTraffic] = field(default_factory=list)  # likewise
    events: list[ConsumerEvent] = field(default_factory=list)
    answered: list[tuple[float, ...]] = field(default_factory=list)  # the fields of Handled, then the consumer
    redelivered_ids: list[int] = field(default_factory=list)
    fetched_ids: list[int] = field(default_factory=list)  # of a compacted topic's records, fetched and then committed

    @property
    def own_usage(self) -> dict[str, float]:
        """The fields of an entry about the relay itself."""
        return {"cpu": round(self.cpu, 3), "waited": round(self.waited, 3), "stood_still": round(self.stood_still, 3)}
