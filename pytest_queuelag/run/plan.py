"""A run's arguments, all checked before anything starts."""

import os
import platform
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, TypedDict, Unpack

from msgspec.structs import replace

from .. import arguments
from ..analysis.verdict import Check, as_checks
from ..arguments import Duration
from ..brokers.clients import Delivery, PublishTarget, Route, every_message
from ..brokers.link import Link
from ..brokers.queue import Queue, Roles, Target, among
from ..consumers.base import Consumers
from ..consumers.naming import function_name
from ..consumers.service import Service
from ..consumers.workers import Workers
from ..errors import UsageError
from ..generator.duplicates import DuplicatingTarget
from ..generator.function import DEFAULT_CALLS_IN_FLIGHT, FunctionTarget
from ..generator.job import DEFAULT_MAX_IN_FLIGHT, Job, LoadJob, LocustfileJob
from ..generator.mistakes import checked_function
from ..generator.renumbered import RenumberedTarget
from ..generator.traced import TracedTarget
from ..load.locustfile import LearnedSchedule, Locustfile
from ..load.messages import Messages, source_of
from ..load.phases import Phase
from ..load.processes import Processes, processes_of
from ..load.refusals import RefusalPolicy, give_up
from ..load.response_ids import FromResponse
from ..load.schedule import Schedule
from ..recording.entries import ConsumerSetup, Setup
from ..runtime.nodes.base import Interface
from ..runtime.processes.child import send_by_value
from .accounting.ids import MessageIds
from .accounting.may_fail import MayFailOption, may_fail_of
from .accounting.response_ids import ResponseIds
from .accounting.witness import Output, Witness, WitnessPlan, plan_witnesses
from .links import end_of_links, link_from, link_setup, with_destinations
from .sampling.readings import described

SAMPLE_INTERVAL = 0.2
MAX_SAMPLES = 18_000  # a load of over an hour is sampled less often
MAX_QUEUES = 32

Load = Phase | Sequence[Phase] | Locustfile
ConsumersByQueue = Consumers | Link | Mapping[Queue, Consumers | Link | None] | None


class SharedOptions(TypedDict, total=False):
    """The keyword options that both a run and a capacity search take."""

    seed: int
    max_in_flight: int
    on_refusal: RefusalPolicy
    publish: Callable[[Delivery], Any]
    witness: Witness | Mapping[Queue, Witness]
    ids: Callable[[int], Hashable] | FromResponse
    may_fail: MayFailOption
    processes: int | Processes


class RunOptions(SharedOptions, total=False):
    expect: Check | Sequence[Check]
    stop_early: bool
    duplicates: float | str


@dataclass(frozen=True)
class QueuePlan:
    queue: Queue
    label: str
    consumers: Consumers | None
    route: Route | None  # None if the harness cannot tell what arrives there
    witness: WitnessPlan | None
    listed: bool  # as in a Setup
    roles: Roles
    fallback: bool = False  # whether the run watches it only in case messages reach no other queue

    @property
    def has_workers(self) -> bool:
        return isinstance(self.consumers, Workers)

    @property
    def trace_interface(self) -> Interface | None:
        return self.consumers.trace_interface if self.consumers else None


class RunPlan:
    def __init__(
        self,
        target: Target,
        load: Load,
        consumers: ConsumersByQueue = None,
        messages: Messages | None = None,
        drain: Duration | None = None,
        first_id: int = 0,
        **options: Unpack[RunOptions],
    ) -> None:
        """`first_id` is the number of the load's first message."""
        for name in options:
            arguments.choice("an option of the run", name, RunOptions.__annotations__)
        on_refusal, publish = options.get("on_refusal"), options.get("publish")
        seed, max_in_flight = options.get("seed", 0), options.get("max_in_flight")
        if not isinstance(target, Target):
            raise arguments.refuse("queue", target, "a queue or an exchange from a cluster fixture")
        if on_refusal is not None and not isinstance(on_refusal, RefusalPolicy):
            raise arguments.refuse("on_refusal", on_refusal, "give_up(), retry(), throttle(...) or shed(...)")
        self.target, self.first_id = target, first_id
        self.locustfile = load if isinstance(load, Locustfile) else None
        if self.locustfile and any(given is not None for given in (messages, max_in_flight, on_refusal, publish)):
            raise UsageError(
                "a locustfile is the producer: messages=, max_in_flight=, on_refusal= and publish= do not apply"
            )
        self.schedule = LearnedSchedule(load.duration, seed) if isinstance(load, Locustfile) else Schedule(load, seed)
        self.source = source_of(messages)
        self.publish = None if publish is None else checked_function(publish)
        self.producer = "locustfile" if self.locustfile else "function" if publish else "harness"
        self.services: tuple[Service, ...] = ()  # known when the run starts
        self.processes = processes_of(options.get("processes", 1))
        self.stop_early = options.get("stop_early", False)
        self.on_refusal, self._expects_refusals = on_refusal or give_up(), on_refusal is not None
        if max_in_flight is None:
            max_in_flight = DEFAULT_CALLS_IN_FLIGHT if publish else DEFAULT_MAX_IN_FLIGHT
        self.max_in_flight = arguments.whole("max_in_flight", max_in_flight, low=1, high=1_000_000)
        self.drain = None if drain is None else arguments.seconds("drain", drain, zero=True)
        self.interval = max(SAMPLE_INTERVAL, self.schedule.duration / MAX_SAMPLES)
        self.checks = _checks(options.get("expect"))
        if self.stop_early and not self.checks:
            raise UsageError("stop_early= needs the checks as expect=")
        for check in self.checks:
            check.validate(self.schedule.spans)
        self._listed, self._witness = consumers, options.get("witness")
        self.own_id = own = options.get("ids")
        self._from_response = own if isinstance(own, FromResponse) else None
        self._require_usable_ids()
        self._duplicates_every = self._checked_duplicates(options.get("duplicates", 0))
        total = self.schedule.total
        self.ids = ResponseIds(total, first_id) if isinstance(own, FromResponse) else MessageIds(total, first_id, own)
        numbers = None if self.locustfile else range(first_id, first_id + self.schedule.total)
        self.may_fail = may_fail_of(options.get("may_fail"), numbers)
        self.queues = self._queues()
        self._complete = not self.undeclared()
        if self.producer == "harness" and self.schedule.total:
            target.require_publishable()

    def undeclared(self) -> list[Target]:
        """What the run needs and the service has yet to declare."""
        needed: list[Target] = [self.target]
        for plan in self.queues:
            source = plan.witness.source if plan.witness else None
            needed += [plan.queue, *plan.queue.given_roles.retries, *plan.queue.given_roles.dead_letters]
            needed += [source.queue] if isinstance(source, Output) else []
        return [target for target in dict.fromkeys(needed) if not target.find()]

    def read_topology(self) -> None:
        """Plans the queues again, once the service has declared them."""
        if not self._complete:
            self.queues, self._complete = self._queues(), True

    def job(self, run: str) -> Job:
        if self._from_response and (self.locustfile or self.processes != Processes()):
            send_by_value(self._from_response.function)
        if self.locustfile:
            environment = self.queues[0].queue.environment(in_container=False)
            return LocustfileJob(self.locustfile, environment, self.interval, self.processes, self._from_response)
        assert isinstance(self.schedule, Schedule)
        in_process = self.publish is not None and self.processes == Processes()
        if not in_process:
            send_by_value(self.publish)
        publish_target: PublishTarget = (
            FunctionTarget(self.publish, self._from_response) if self.publish else self.target.endpoint
        )
        if self.first_id:
            publish_target = RenumberedTarget(publish_target, self.first_id)
        if any(queue.trace_interface for queue in self.queues):
            publish_target = TracedTarget(publish_target)
        if self._duplicates_every:
            publish_target = DuplicatingTarget(publish_target, self._duplicates_every)
        routes = tuple(None if queue.route is every_message else queue.route for queue in self.queues)
        return LoadJob(
            publish_target,
            self.schedule,
            self.source,
            run,
            self.max_in_flight,
            self.interval,
            self.on_refusal,
            routes,
            self.processes,
            self.first_id,
            digests=any(each.roles.dead_letters or each.queue.dead_letter_copies for each in self.queues),
            in_process=in_process,
        )

    def setup(self, plan: QueuePlan, initial_backlog: int | None) -> Setup:
        queue, cluster = plan.queue, plan.queue.cluster
        witness_kind, witness_name = plan.witness.described() if plan.witness else ("", "")
        return replace(
            described(queue, plan.roles),
            queue=plan.label,
            phases=self.schedule.spans,
            consumers=plan.consumers.setup if plan.consumers else ConsumerSetup(),
            producer=self.producer,
            producer_name=self._producer_name,
            users=self.locustfile.users if self.locustfile else None,
            expects_refusals=self._expects_refusals,
            services=tuple(service.name for service in self.services),
            service_commands=tuple(service.command for service in self.services),
            duplicates_every=self._duplicates_every,
            arrivals_known=plan.route is not None,
            witness=next(each.label for each in self.queues if each.witness == plan.witness) if plan.witness else "",
            witness_kind=witness_kind,
            witness_name=witness_name,
            listed=plan.listed,
            initial_backlog=initial_backlog,
            sample_interval=self.interval,
            limits=queue.limits(),
            # The load may go to the broker of another stage.
            bad_requests=tuple(sorted({reason for each in self.queues for reason in each.queue.traits.bad_requests})),
            link=link_setup(queue, {each.queue: each.label for each in self.queues}),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            settings={
                "seed": self.schedule.seed,
                "max_in_flight": self.max_in_flight,
                "processes": self.processes.count,
                "drain": self.drain,
                "nodes": len(cluster.nodes),
                "runtime": cluster.shape.runtime,
                "image": cluster.shape.image,
            },
            versions={
                cluster.broker: cluster.version,
                "python": platform.python_version(),
                **{name: version(name) for name in ("pytest-queuelag", "locust")},
                **{f"{name} client" if name == cluster.broker else name: version(name) for name in cluster.clients},
            },
            machine={"system": platform.system(), "architecture": platform.machine(), "cpus": os.cpu_count()},
        )

    @property
    def _producer_name(self) -> str:
        if self.locustfile:
            return self.locustfile.path.name
        return function_name(self.publish) if self.publish else ""

    def _checked_duplicates(self, given: float | str) -> int:
        """Returns in how many messages one is sent twice, or 0 if none is."""
        if not (share := arguments.share("duplicates", given)):
            return 0
        if self.producer != "harness" or not self._witness:
            raise UsageError("duplicates= needs a witness=, and a load that the harness itself publishes")
        return round(1 / share)

    def _require_usable_ids(self) -> None:
        if self.own_id is not None and not self._witness:
            raise UsageError("ids= says what a witness calls each message: give the run witness= too")
        if self._from_response and self.producer == "harness":
            raise UsageError("from_response() needs responses: send the load with publish=, or from a locustfile")
        if self._witness and self.locustfile and not (self._from_response and self.locustfile.enqueues):
            raise UsageError(
                "a witness of a locustfile needs the id of each request: name the requests that enqueue, "
                "and give ids=from_response(...)"
            )

    def _queues(self) -> list[QueuePlan]:
        consumers = _consumers_by_queue(self.target, self._listed)
        named = list(self._listed) if isinstance(self._listed, Mapping) else []
        fallbacks = [queue for queue in self.target.fallback_queues() if not among(queue, consumers)]
        consumers |= {queue: None for queue in fallbacks if not link_from(queue)}
        roles = _roles_of_stages(self.target, consumers, named)
        consumers = {queue: given for queue, given in consumers.items() if queue in roles}
        reached, labels = self.target.queues(), _labels(list(consumers))
        stated = [*named, *(queue for queue, given in consumers.items() if given)]
        first = next((queue for queue in stated if queue in consumers and among(queue, reached)), next(iter(consumers)))
        witnesses = plan_witnesses(
            self.target, list(consumers), end_of_links(first, consumers), self._witness, self.ids
        )
        plans = []
        for queue, given in consumers.items():
            listed = bool(given) or queue in named or queue is self.target or not among(queue, reached + fallbacks)
            suited, route, witness = _suited(given, queue), self._route_to(queue), witnesses.get(queue)
            plans.append(
                QueuePlan(queue, labels[queue], suited, route, witness, listed, roles[queue], queue in fallbacks)
            )
            for check in self.checks if route and queue.find() else ():
                check.require_support(replace(described(queue, roles[queue]), producer=self.producer))
        return plans

    def _route_to(self, queue: Queue) -> Route | None:
        route = self.target.route_to(queue)
        if self.locustfile and (route is not every_message or not self.locustfile.enqueues):
            return None
        return route


def _roles_of_stages(
    target: Target, consumers: Mapping[Queue, Consumers | None], named: Sequence[Queue]
) -> dict[Queue, Roles]:
    """Returns each stage's retry and dead-letter queues. A queue that has such a role is no stage of its own."""
    consumed = [queue for queue, given in consumers.items() if given or queue is target]
    roles: dict[Queue, Roles] = {}
    for queue in sorted(consumers, key=lambda queue: queue not in consumed):
        retries = [other for each in roles.values() for other in each.retries]
        dead_letters = [] if queue in named else [other for each in roles.values() for other in each.dead_letters]
        if queue in consumed or not among(queue, [*retries, *dead_letters]):
            roles[queue] = queue.roles([*consumed, *roles])
    return roles


def _labels(queues: Sequence[Queue]) -> dict[Queue, str]:
    """Returns each queue's name in the recording, with its group or cluster where names repeat."""
    names = Counter(queue.name for queue in queues)
    labels = {q: q.name if names[q.name] == 1 else f"{q.name}/{q.group or q.cluster.label}" for q in queues}
    if len(set(labels.values())) < len(labels):
        raise UsageError("consumers= names the same queue twice")
    return labels


def _suited(consumers: Consumers | None, queue: Queue) -> Consumers | None:
    suited = consumers.suited_to(queue) if consumers else None
    if isinstance(suited, Workers) and queue.cluster.shape.url and not (queue.ours or queue.borrowed):
        raise UsageError(
            f"Workers would take the messages of {queue.name!r}, which belongs to an existing broker. "
            "Leave consumers= out to watch its own, or use a queue from queue()."
        )
    return suited


def _checks(expect: Check | Sequence[Check] | None) -> tuple[Check, ...]:
    if expect is None:
        return ()
    if not (checks := as_checks(expect)):
        raise UsageError("expect= is empty, so nothing would be judged: give it checks, such as checks.lag_bounded()")
    return checks


def _consumers_by_queue(target: Target, listed: ConsumersByQueue) -> dict[Queue, Consumers | None]:
    """The consumers of each queue to record. That is every queue that the load reaches, whether named or not."""
    reached, consumers = target.queues(), with_destinations(target, listed)
    if not isinstance(consumers, Mapping) and target.by_service and not isinstance(target, Queue):
        consumers = {target.only_queue(): consumers} if consumers or not reached else {}
    if not isinstance(consumers, Mapping):
        if consumers is not None and len(reached) != 1:
            raise UsageError(f"{target} leads to {len(reached)} queues: give consumers= a dict with one entry for each")
        consumers = dict.fromkeys(reached, consumers)
    for queue, given in consumers.items():
        if not isinstance(queue, Queue) or not isinstance(given, Consumers | None):
            raise arguments.refuse(
                "consumers", given, "Workers, Command, Container or None, or a dict of those by queue"
            )
    named = {(queue.cluster, queue.name) for queue in consumers}
    found = {**{queue: None for queue in reached if (queue.cluster, queue.name) not in named}, **consumers}
    if not 0 < len(found) <= MAX_QUEUES:
        raise UsageError(f"a run watches from 1 to {MAX_QUEUES} queues, and {target} leads to {len(found)}")
    return found
