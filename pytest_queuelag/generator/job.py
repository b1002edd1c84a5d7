"""The job that a run gives the load generator, and the progress that the generator reports."""

from array import array
from collections.abc import Mapping, MutableSequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from ..brokers.clients import PublishTarget, Route
from ..load.locustfile import Locustfile
from ..load.messages import Source
from ..load.processes import Processes
from ..load.refusals import RefusalPolicy
from ..load.response_ids import FromResponse, ResponseId
from ..load.schedule import Schedule
from ..recording.entries import Event, Sent

DEFAULT_MAX_IN_FLIGHT = 5000


@dataclass(frozen=True)
class LoadJob:
    planned: ClassVar[bool] = True

    publish_target: PublishTarget
    schedule: Schedule
    source: Source
    run: str
    max_in_flight: int = DEFAULT_MAX_IN_FLIGHT
    report_interval: float = 0.2
    on_refusal: RefusalPolicy = field(default_factory=RefusalPolicy)
    routes: tuple[Route | None, ...] = ()  # one for each watched queue
    processes: Processes = field(default_factory=Processes)
    first_id: int = 0  # the number that the source is given for the load's first message
    digests: bool = False  # whether to report each body's digest
    in_process: bool = False  # whether it is sent from the test's own process

    @property
    def preloaded(self) -> int:
        return self.schedule.preloaded


@dataclass(frozen=True)
class LocustfileJob:
    planned: ClassVar[bool] = False
    preloaded: ClassVar[int] = 0

    file: Locustfile
    environment: Mapping[str, str] = field(repr=False)
    report_interval: float = 0.2
    processes: Processes = field(default_factory=Processes)
    ids: FromResponse | None = None


Job = LoadJob | LocustfileJob


class MessageKind(NamedTuple):
    """The attributes of a message that the run needs. The message itself stays in the generator's process."""

    type: str | None = None
    priority: int | None = None
    misses: tuple[int, ...] = ()  # the watched queues that it does not reach
    stray: bool = False  # whether it reaches none of them
    routing_key: str | None = None  # its own, if the load goes to an exchange


@dataclass
class Progress:
    """What the generator has done since its last report. `sent` is None until the clock starts."""

    sent: Sent | None = None
    kinds: list[tuple[int, MessageKind]] = field(default_factory=list)  # by id, where it is not the default
    bodies: MutableSequence[int] = field(default_factory=lambda: array("q"))  # an id, its digest, the next id, ...
    due_times: list[float] = field(default_factory=list)  # of the next ids, where no schedule gives them
    issued: int = 0  # how many have been sent or shed
    confirmed: MutableSequence[int] = field(default_factory=lambda: array("q"))
    confirmed_at: MutableSequence[float] = field(default_factory=lambda: array("d"))  # NaN before the clock starts
    response_ids: list[tuple[int, ResponseId]] = field(default_factory=list)  # of the confirmed, with from_response()
    rejected: list[int] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)
    shed: list[int] = field(default_factory=list)
    abandoned: list[int] = field(default_factory=list)  # still in flight when told to stop
    events: list[Event] = field(default_factory=list)
    connected: bool = False
    problem: str = ""
    settled: int = 0  # how many have an outcome, since the start
    finished: bool = False  # every message has been sent and answered
