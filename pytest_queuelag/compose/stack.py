"""The running stack that `queuelag.compose` gives to a test."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from .. import arguments
from ..arguments import Duration
from ..brokers import cluster_class
from ..brokers.cluster import Cluster
from ..consumers.configuration import checked_env
from ..errors import BrokerError, HarnessError, UsageError
from ..runtime.nodes.base import LOOPBACK, free_ports
from ..runtime.nodes.container_program import copy_into
from ..runtime.nodes.engine import docker_errors
from ..runtime.nodes.location import other_host, own_container
from ..waiting import wait_for
from . import health, isolation
from .broker import StackBroker
from .model import Model, passwords_of, replicas_of
from .project import SERVICE_LABEL, Project, read_file
from .service import ComposeService, Copies
from .source import Paths, files_at, place_of

BUILD_TIMEOUT = 1800.0  # also for pulling images
POLL_INTERVAL = 0.25
SAVED_LINES = 1000
OUTER_NETWORK = "queuelag"


class Stack:
    """The services of a Compose file, running under a project name of their own."""

    cluster: Cluster  # the file's broker

    def __init__(
        self,
        path: Paths,
        broker: str | None,
        profiles: Sequence[str],
        env: Mapping[str, object] | None,
        env_file: str | os.PathLike[str] | None,
        publish: Mapping[str, int] | None,
        writable: Sequence[str | os.PathLike[str]],
        url: str | None,
        timeout: Duration,
    ) -> None:
        """Reads the file and refuses what is unsafe. Nothing starts before `start`."""
        files, self._timeout = files_at(path), arguments.seconds("timeout", timeout)
        if not isinstance(publish or {}, Mapping):
            raise arguments.refuse("publish", publish, 'a dict such as {"db": 5432}')
        self._project = project = Project(files, checked_env(env), Path(env_file).absolute() if env_file else None)
        self._copies: dict[str, Copies] = {}  # of the services that the test runs as consumers
        try:
            self._model = model = project.resolve(_listed(profiles))
            project.passwords = passwords_of(model, project.variables)
            self._broker = StackBroker(model, broker and arguments.text("broker", broker), project.variables)
            if found := list(isolation.refusals(model, self._broker.names)):
                lines = [f"{place_of(files, r.keys, r.text)}: {'.'.join(r.keys)}: {r.problem}." for r in found]
                raise UsageError(
                    "\n".join(["compose() has started nothing, as it could disturb your own stack:", *lines])
                )
            self._publish(publish or {}, url)
            allowed = {(files[0].parent / each).resolve() for each in _listed(writable)}
            isolation.isolate(model, project.name, project.labels, allowed)
            self._held = {name for name in model["services"] if self._may_be_a_worker(name)}
        except BaseException:
            project.remove()
            raise

    def __repr__(self) -> str:
        return f"<Compose project {self.project}>"

    @property
    def project(self) -> str:
        """The project's name, as in `docker compose -p NAME ps`."""
        return self._project.name

    def service(
        self,
        name: str,
        count: int | None = None,
        *,
        env: Mapping[str, object] | None = None,
        ready: str | None = None,
        stop_timeout: Duration | None = None,
        observe: bool = True,
        traces: bool = False,
        profile: bool = True,
    ) -> ComposeService:
        """The service as `consumers=`. From now on it runs only during runs, which start their own copies.

        `count` and `stop_timeout` are by default the file's replicas and stop_grace_period. `env` adds to its
        environment, and the other options are as for Command.
        """
        __tracebackhide__ = True
        definition = self._definition(name)
        if name in self._broker.names:
            raise UsageError(f"the service {name!r} is the broker. Name the one that consumes")
        copies = self._copies.get(name) or Copies(self._project, self._model, name, self._broker)
        count = max(1, replicas_of(definition)) if count is None else count
        service = ComposeService(copies, count, env, ready, stop_timeout, observe, traces, profile)
        if name not in self._copies:
            self._copies[name] = copies
            with docker_errors(f"stop {name}"):
                for container in self._project.containers(name):
                    container.stop()
                    container.remove(force=True, v=True)
        return service

    def address(self, service: str, port: int | None = None) -> str:
        """The "127.0.0.1:PORT" at which a service's `port` is published. With only one, `port` may be left out."""
        __tracebackhide__ = True
        ports = {each["target"]: each.get("published") for each in self._definition(service)["ports"]}
        if service in self._broker.names:  # on Kafka, the file's own listeners would send a client elsewhere
            node = self._broker.addresses[self._broker.names.index(service)]
            if port is None or port in node.ports:
                return f"{LOOPBACK}:{node.published}"
        if port is None and len(ports) > 1:
            raise UsageError(f"the service {service!r} publishes several ports, so name one: {list(ports)}")
        if (port := port or next(iter(ports), None)) not in ports:
            wanted = f"publish={{{service!r}: {port or 'PORT'}}}"
            raise UsageError(f"the service {service!r} publishes {list(ports) or 'no port'}. Give compose() {wanted}")
        for container in () if ports[port] else self._project.containers(service):
            for binding in container.ports.get(f"{port}/tcp") or ():
                return f"{LOOPBACK}:{binding['HostPort']}"
        if not ports[port]:
            raise UsageError(f"the service {service!r} has replicas, and none of the file's own is running")
        return f"{LOOPBACK}:{ports[port]}"

    def logs(self, service: str, lines: int = SAVED_LINES) -> str:
        """The end of a service's log, without passwords. A run saves the logs of its own consumers."""
        self._definition(service)
        return "".join(self._project.log(container, lines) for container in self._project.containers(service))

    def start(self) -> None:
        """Starts all services but the likely workers, and waits until they are healthy and the broker answers."""
        project, model = self._project, self._model
        with self._explained():
            if other_host() or own_container():
                raise UsageError("compose() needs pytest on the Docker engine's own host, or on that host's network")
            if any("build" in service for service in model["services"].values()):
                project.run(model, "build", timeout=BUILD_TIMEOUT)
            project.run(model, "create", "--no-build", timeout=BUILD_TIMEOUT)
            self._prepare_broker()
        first = [name for name in model["services"] if name not in self._held]
        deadline = self._bring_up(first)

        def connected() -> Cluster:
            self._require_alive(first)
            return self._broker.connect()

        with self._explained(first, self._broker.names):
            self.cluster = wait_for(
                f"the service {self._broker.names[0]!r} to take clients",
                connected,
                timeout=max(1, round(deadline - time.monotonic())),
                interval=POLL_INTERVAL,
            )
        self.cluster.stack = self

    def begin_run(self) -> None:
        """Starts the workers that the test has not taken as consumers, and raises if any service has failed."""
        if held := [name for name in self._held if name not in self._copies]:
            self._held.clear()
            self._bring_up(held)
        with self._explained(self._model["services"]):
            self._require_alive(self._model["services"])

    def all_logs(self) -> dict[str, str]:
        started = [container for container in self._project.containers() if container.status != "created"]
        return {
            name: self.logs(name) for name in {c.labels[SERVICE_LABEL] for c in started} & {*self._model["services"]}
        }

    def redact(self, text: str) -> str:
        return self._project.redact(text)

    def close(self) -> None:
        self._project.remove()
        if cluster := self._broker.cluster:
            cluster.cleanup.pop_all()  # its queues have gone with it
            cluster.faults.require_all_used()

    def _definition(self, name: str) -> Model:
        if arguments.text("the service's name", name) not in (services := self._model["services"]):
            raise UsageError(
                f"the stack has no service {name!r}, but {', '.join(services)}. If it has a profile, give profiles="
            )
        return dict(services[name])

    def _publish(self, more: Mapping[str, int], url: str | None) -> None:
        model, broker = self._model, self._broker
        gaps = cluster_class(broker.kind).port_gaps
        of_nodes = free_ports(len(broker.nodes), also=gaps)
        chosen = broker.publish(of_nodes, self._project.folder, url)
        self._project.passwords |= broker.passwords
        taken = {port + gap for port in of_nodes for gap in (0, *gaps)}
        wanted = len(taken) + len(more) + sum(len(service.get("ports", ())) for service in model["services"].values())
        free = (port for port in free_ports(wanted) if port not in taken)
        for name, port in more.items():
            self._definition(name)
            chosen.setdefault(name, {}).setdefault(arguments.whole(f"publish[{name!r}]", port, low=1, high=65535), 0)
        for name, service in model["services"].items():
            isolation.publish(service, free, chosen.get(name, {}))
            networks = [model["networks"][network] for network in service.get("networks", {})]
            if name in chosen and networks and all(network.get("internal") for network in networks):
                service["networks"][OUTER_NETWORK] = None  # Docker publishes no port from an internal network
                model["networks"].setdefault(OUTER_NETWORK, {})

    def _may_be_a_worker(self, name: str) -> bool:
        """Whether a service uses the broker, while nothing waits for it. It is held back until the first run.

        So the test can still declare the queue, and the service neither takes its messages nor joins its group.
        """
        services = self._model["services"]
        service, needed = services[name], any(name in other.get("depends_on", {}) for other in services.values())
        if name in self._broker.names or needed or service["ports"] or service.get("healthcheck"):
            return False
        depends = any(node in service.get("depends_on", {}) for node in self._broker.names)
        return depends or any(node.is_named_by(service) for node in self._broker.addresses)

    def _prepare_broker(self) -> None:
        for node in self._broker.nodes:
            if not self._model["services"][node.service.name].get("read_only"):
                with docker_errors(f"configure {node.service.name}"):
                    for container in self._project.containers(node.service.name):
                        files = node.extra_files(partial(read_file, container)).items()
                        if own := {path: text.encode() for path, text in files if not node.service.is_mounted(path)}:
                            copy_into(container, own)

    def _bring_up(self, services: Sequence[str]) -> float:
        """Starts services, and waits until they are healthy or have finished. Returns the deadline."""
        deadline, model = time.monotonic() + self._timeout, self._model
        with self._explained(services):
            alone = ["--no-deps"] if self._broker.cluster else []  # what they depend on is ready by then
            self._project.run(
                model, "up", "--detach", "--no-build", "--no-recreate", *alone, *services, timeout=self._timeout
            )
            wait_for(
                "the services to be healthy",
                lambda: not self._require_alive(services),
                timeout=max(1, round(deadline - time.monotonic())),
                interval=POLL_INTERVAL,
            )
        return deadline

    def _require_alive(self, services: Collection[str]) -> list[health.Trouble]:
        """Raises if one of the services has failed, and returns those that are not ready yet."""
        found = health.troubles(self._project, self._model, services)
        if found and found[0].final:
            raise HarnessError("a service has failed")
        return found

    @contextmanager
    def _explained(self, services: Collection[str] = (), suspects: Sequence[str] = ()) -> Iterator[None]:
        """Adds to an error the logs of the services that are not ready, or else those of the `suspects`."""
        try:
            yield
        except (BrokerError, HarnessError) as error:
            found = health.troubles(self._project, self._model, services) if services else []
            logs = "\n".join(f"The log of {name!r} ends:\n{self.logs(name, 20).rstrip()}" for name in suspects[:1])
            told = f"{self._project.files[0].name} is not up: {error}\n{health.described(self._project, found) or logs}"
            raise HarnessError(health.with_advice(self.redact(told).rstrip())) from None


def _listed(given: Sequence[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
