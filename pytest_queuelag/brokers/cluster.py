"""What all clusters share: starting, readiness, the queues of one test, and tidying up."""

import inspect
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

from .. import arguments
from ..errors import BrokerError, UsageError
from ..runtime.nodes.base import Host, Need, NodeSpec, PortTaken, Program, free_ports
from ..runtime.nodes.choice import new_runtime, runtime_on
from ..runtime.processes.state_dir import StateDir, clear
from ..waiting import wait_for
from .clients import HealthProbe, PublishTarget
from .faults import Fault, FaultLog
from .node import Node
from .queue import Queue
from .shape import Blueprint, Shape
from .traits import Traits
from .urls import files_in, masked, redacted

BOOT_TIMEOUT = 180.0


class Cluster(ABC):
    broker: ClassVar[str]
    title: ClassVar[str]
    clients: ClassVar[tuple[str, ...]]  # the packages that talk to it
    kinds: ClassVar[Mapping[str, Traits]]  # of queue. An only one has no name
    fault_kinds: ClassVar[tuple[str, ...]]
    clustered: ClassVar[bool] = True  # or it is a single node
    peer_port: ClassVar[int]  # where other containers reach a node
    port_gaps: ClassVar[tuple[int, ...]] = ()  # how far above its client port a node has others on loopback
    has_alarms: ClassVar[bool] = False

    blueprint: Blueprint  # of one that was started or adopted

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.nodes: list[Node] = []
        self.version = ""
        self.tidy = True  # whether all that earlier tests made has been removed
        self.faults = FaultLog()
        self._test = ExitStack()

    def __repr__(self) -> str:
        return f"<{self.broker} cluster of {len(self.nodes)}>"

    @classmethod
    def shape_of(cls, nodes: object = None, config: object = None) -> Shape:
        if not cls.clustered and nodes not in (None, 1):
            raise UsageError(f"{cls.title} runs as a single node, so nodes={nodes!r} does not apply")
        return Shape.of((Shape.nodes if cls.clustered else 1) if nodes is None else nodes, config)

    def queue(self, name: str, **options: Any) -> Queue:
        """Make a queue under exactly this name. It is removed after the test."""
        self._check_options("queue", self._create, options)
        return self._create(arguments.text("the queue's name", name), **options)

    def attach(self, name: str, **options: Any) -> Queue:
        """Use a queue that exists already. It is never changed or removed."""
        self._check_options("attach", self._attach, options)
        return self._attach(arguments.text("the queue's name", name), **options)

    def borrow(self, name: str, **options: Any) -> Queue:
        """A queue for simulated consumers: a new one, or one that exists and that nobody else consumes."""
        self._check_options("attach", self._attach, options)
        if not self._exists(arguments.text("the queue's name", name)):
            return self._create(name, **options)
        return self._borrow(name, **options)

    def memory_alarm(self, node: Node | None = None) -> Fault:
        """A memory alarm on a node, by default the first. It blocks publishers on every node."""
        raise self._lacks("memory_alarm")

    def disk_alarm(self, node: Node | None = None) -> Fault:
        """A disk alarm on a node, by default the first. It blocks publishers on every node."""
        raise self._lacks("disk_alarm")

    def quota(self, *, producer_byte_rate: float | None = None, consumer_byte_rate: float | None = None) -> Fault:
        """A limit in bytes a second, for each client on each broker."""
        raise self._lacks("quota")

    def rolling_restart(self, pause: arguments.Duration = 0) -> Fault:
        """Stop and start each node in turn, now. Each is back in full, `pause` long, before the next stops."""
        self.require_own("rolling_restart")
        seconds = arguments.seconds("pause", pause, zero=True)
        with Fault(self.faults, "rolling_restart", None, lambda: None, lambda: True, lambda: None) as fault:
            for node in self.nodes:
                with node.stopped():
                    pass
                time.sleep(seconds)
        return fault

    def require_faults_allowed(self, fault: str) -> None:
        if fault not in self.fault_kinds:
            raise self._lacks(fault)
        if self.shape.url and not self.shape.allow_faults:
            raise UsageError(f"{fault}() would disturb an existing broker. Allow it with --queuelag-faults=allow.")

    def require_own(self, fault: str) -> None:
        self.require_faults_allowed(fault)
        if self.shape.url:
            raise UsageError(f"{fault}() needs control of the nodes, and so a cluster that the fixtures started")

    def companion(self, image: str, command: Sequence[str] | None, env: Mapping[str, str]) -> Program:
        """Start a container from which `inner_url` works."""
        if not self.shape.url:
            return self._runtime.companion(image, command, env, ())
        from ..runtime.nodes.containers import ContainerProgram

        return ContainerProgram(image, command, env, files_in(self.shape.url))

    def connect(self) -> None:
        """To the existing broker at the shape's URL."""
        try:
            self.nodes = [Node(self, index, name, None) for index, name in enumerate(self._join())]
        except BrokerError as error:
            raise BrokerError(
                f"cannot use {self.title} at {masked(self.shape.url)}: {self.redact(str(error))}"
            ) from None

    def start(self, state_dir: StateDir, attempts: int = 3) -> None:
        if self.shape.runtime == "process" and (missing := [need for need in self.local_needs() if not need.found]):
            raise BrokerError(
                f"{self.title} is to run as local processes, as no Docker engine answers or --queuelag-runtime says so."
                + "".join(f"\n{need.name} is missing: {need.remedy}" for need in missing)
                + "\n`queuelag doctor` shows what this machine has."
            )
        self._runtime = new_runtime(self.shape.runtime, state_dir)
        ports = free_ports(self.shape.nodes, also=self.port_gaps)
        self.blueprint = Blueprint(str(self._runtime.resource_dir), tuple(ports), secrets.token_hex(32))
        try:
            self._populate(self._runtime.launch)
            wait_for(
                f"{self.title} to form a cluster", self.healthy, timeout=BOOT_TIMEOUT, guard=self._all_up, interval=0.5
            )
            self._warm_up()
        except BaseException as error:
            with suppress(BrokerError):  # the first error says more
                self.close()
            if not isinstance(error, PortTaken) or attempts == 1:
                raise
            self.start(state_dir, attempts - 1)

    def adopt(self, blueprint: Blueprint, version: str) -> None:
        """Take over the nodes that another process has started."""
        self.blueprint, self.version, self._runtime = blueprint, version, runtime_on(Path(blueprint.resource_dir))
        self._populate(self._runtime.adopt)

    def reset(self) -> None:
        """Undo what the last test left on, and remove what it made."""
        self.tidy = False
        with self._test:
            for fault in self.faults.active():
                self._test.callback(fault.end)
        log, self.faults = self.faults, FaultLog()
        self.tidy = all(fault.ended is not None for fault in log.faults if fault.began is not None)
        log.require_all_used()

    def fit_for_test(self) -> bool:
        """Whether the next test can have this cluster as it is."""
        try:
            return bool(self.shape.url) or (self.tidy and self.healthy())
        except BrokerError:
            return False

    def close(self) -> None:
        self._test.pop_all()
        if not self.shape.url:
            clear(self._runtime.resource_dir)

    def redact(self, text: str) -> str:
        return redacted(text, self.url)

    def _populate(self, hosts_of: Callable[[Sequence[NodeSpec]], Sequence[Host]]) -> None:
        specs = self._plan(self.blueprint)
        pairs = list(zip(specs, hosts_of(specs), strict=True))[-self.shape.nodes :]
        self.nodes = [Node(self, index, spec.name, host) for index, (spec, host) in enumerate(pairs)]

    def _all_up(self) -> None:
        for node in self.nodes:
            node.require_up()

    def _lacks(self, fault: str) -> UsageError:
        return UsageError(f"{self.title} has no {fault}()")

    def _check_options(self, method: str, takes: Callable[..., Queue], options: Mapping[str, Any]) -> None:
        allowed = list(inspect.signature(takes).parameters)[1:]
        for option in options:
            if option not in allowed:
                known = ", ".join(f"{name}=" for name in allowed) or "none"
                raise UsageError(f"{method}() has no option {option}= on {self.title}. Its options: {known}")

    @staticmethod
    @abstractmethod
    def publish_target(
        url: str, name: str, exchange: str | None = None, options: Mapping[str, Any] | None = None
    ) -> PublishTarget:
        """For those who only publish. With an exchange, `name` is the routing key.

        `options` are what a queue's environment has in QUEUELAG_OPTIONS.
        """

    @staticmethod
    @abstractmethod
    def local_needs() -> Sequence[Need]:
        """What the process runtime takes from this machine."""

    @property
    @abstractmethod
    def url(self) -> str: ...

    @property
    @abstractmethod
    def inner_url(self) -> str:
        """The address for a companion container."""

    @abstractmethod
    def node_url(self, index: int) -> str: ...

    @abstractmethod
    def healthy(self) -> bool:
        """Whether every node sees every other and all replicas are there. A BrokerError may say why not."""

    @abstractmethod
    def serves(self, index: int) -> bool:
        """Whether a node takes clients."""

    @abstractmethod
    def monitor(self) -> HealthProbe: ...

    @abstractmethod
    def _plan(self, blueprint: Blueprint) -> Sequence[NodeSpec]:
        """Describe the nodes, after anything that they need beside them."""

    @abstractmethod
    def _join(self) -> Sequence[str]:
        """Connect to the broker at the shape's URL, and return the names of its nodes."""

    @abstractmethod
    def _warm_up(self) -> None:
        """Learn the version, and prove that a new queue gets all its replicas."""

    @abstractmethod
    def _create(self, name: str) -> Queue:
        """The keyword arguments of an override are that broker's queue options."""

    @abstractmethod
    def _attach(self, name: str) -> Queue: ...

    @abstractmethod
    def _exists(self, name: str) -> bool: ...

    @abstractmethod
    def _borrow(self, name: str) -> Queue:
        """It takes the options of `_attach`."""
