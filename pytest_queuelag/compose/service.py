"""A service of the user's Compose file, as the consumers of a run."""

import copy
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, Self

import docker.errors

from ..arguments import Duration
from ..brokers.queue import Queue
from ..consumers.base import TraceVariables
from ..consumers.configuration import Readdress
from ..consumers.naming import shown_command
from ..consumers.programs import _Programs
from ..consumers.stacks.server import Inject, Injection
from ..errors import BrokerError, HarnessError, UsageError
from ..runtime.nodes.base import LOOPBACK, Interface, Program
from ..runtime.nodes.container_program import StartedContainer
from ..runtime.nodes.engine import docker_errors, engine
from ..runtime.nodes.location import RELAY_HOST
from ..runtime.processes.program import with_python_path
from .broker import StackBroker
from .health import with_advice
from .isolation import add_alias
from .model import Model, passwords_of, words_of
from .project import READ_ONLY, Project

USUAL_GRACE = 10  # seconds between SIGTERM and SIGKILL, as under Compose
START_TIMEOUT = 120.0
SAMPLER = "/.queuelag-python"


class Copies:
    """Starts the copies of one service. Each is a Compose service of its own, so that it can have its own relay."""

    def __init__(self, project: Project, model: Model, name: str, broker: StackBroker) -> None:
        self.project, self.name, self.broker = project, name, broker
        self.definition: Model = model["services"][name]
        self._model = model
        self._started = 0
        self._with_ports: _Copy | None = None  # only one copy at a time can have the service's published ports
        self._interface: Interface | None = None

    def start(self, service: Model) -> Program:
        self._started += 1
        name = f"{self.name}-copy-{self._started}"
        for key in ("build", "depends_on", "scale"):
            service.pop(key, None)
        for key in ("replicas", "restart_policy"):
            service.get("deploy", {}).pop(key, None)
        service["restart"] = "no"  # the run must see an exit
        add_alias(service, self.name)
        has_ports = not self._with_ports or self._with_ports.removed
        service["ports"] = [port for port in service.get("ports", ()) if has_ports or "published" not in port]
        model = {**self._model, "services": {**self._model["services"], name: service}}
        self.project.passwords |= passwords_of({"services": {name: service}}, {})
        try:
            self.project.run(model, "up", "--detach", "--no-deps", "--no-build", name, timeout=START_TIMEOUT)
        except BrokerError as error:
            raise HarnessError(with_advice(f"the service {self.name!r} could not be started: {error}")) from None
        started = _Copy(*self.project.containers(name))
        self._with_ports = started if has_ports else self._with_ports
        return started

    def image_settings(self) -> Model:
        with docker_errors(f"inspect the image of {self.name}"):
            return dict(engine().images.get(self.definition["image"]).attrs.get("Config") or {})

    def interface(self) -> Interface | None:
        """Returns our address on a network of the service and the broker, if the broker's container reaches it."""
        theirs = self._model["services"][self.broker.names[0]].get("networks", {})
        shared = [name for name in self.definition.get("networks", {}) if name in theirs]
        if shared and not self._interface:
            with suppress(OSError, BrokerError, LookupError), docker_errors("inspect a network"):
                pool = engine().networks.get(self._model["networks"][shared[0]]["name"]).attrs["IPAM"]["Config"][0]
                with socket.create_server((pool["Gateway"], 0)) as listener:
                    host, port = listener.getsockname()
                    script = f"timeout 2 bash -c ': </dev/tcp/{host}/{port}' || nc -z -w 2 {host} {port}"
                    self.project.containers(self.broker.names[0])[0].exec_run(["sh", "-c", script])
                    listener.settimeout(0.1)
                    listener.accept()[0].close()
                self._interface = Interface(host, RELAY_HOST, pool["Subnet"])
        return self._interface


class _Copy(StartedContainer):
    def __init__(self, container: Any) -> None:
        removal = ExitStack()
        removal.callback(self._remove, container)
        super().__init__(container, removal)
        self.removed = False

    def output(self) -> Iterator[bytes]:
        advised = False
        for chunk in super().output():
            yield chunk
            if not advised and chunk.endswith(b"\n") and b"read-only file system" in chunk.lower():
                advised = True
                yield f"  queuelag: {READ_ONLY}\n".encode()

    def terminate(self) -> None:
        with suppress(docker.errors.APIError):  # it has ended already
            self._wrapped.kill(self._wrapped.attrs["Config"].get("StopSignal") or "SIGTERM")

    def _remove(self, container: Any) -> None:
        with docker_errors("remove a consumer"), suppress(docker.errors.NotFound):
            container.remove(force=True, v=True)
        self.removed = True


class ComposeService(_Programs):
    """Copies of a service, with all the settings that the Compose file gives it. `Stack.service` makes one."""

    def __init__(
        self,
        copies: Copies,
        count: int,
        env: Mapping[str, object] | None,
        ready: str | None,
        stop_timeout: Duration | None,
        observe: bool,
        traces: bool,
        profile: bool,
    ) -> None:
        grace = copies.definition.get("stop_grace_period", USUAL_GRACE) if stop_timeout is None else stop_timeout
        super().__init__(count, env, ready, grace, observe, traces, profile)
        self._copies = copies

    def suited_to(self, queue: Queue) -> Self:
        if queue.cluster is not self._copies.broker.cluster:
            raise UsageError(f"the service {self._copies.name!r} needs a queue from its own stack's .cluster")
        other = copy.copy(self)
        other._not_observed = self._not_observed or self._why_no_relay()
        return _Programs.suited_to(other, queue)

    def _described(self) -> tuple[str, str]:
        copies = self._copies
        theirs = filter(None, copies.definition.get("environment", {}).values())
        secrets = [*copies.project.passwords, *theirs, *self._env.values()]
        return copies.name, shown_command(words_of(copies.definition), secrets)

    def _why_no_relay(self) -> str:
        """Says why the service's settings cannot all be pointed at the relay. Empty if they can."""
        service, nodes = copy.deepcopy(self._copies.definition), self._copies.broker.addresses
        service["environment"] = service.get("environment", {}) | self._env
        interface = self._copies.interface()
        for node in nodes:
            for variable, port_variable in node.host_variables(service).items():
                if not port_variable:
                    return f"{variable} has the broker's host, and no variable beside it has the port"
                # A program that ignored the relay's port would reach whatever the host has at the usual one.
                if interface and not _is_free(interface.address, port := int(service["environment"][port_variable])):
                    return f"{variable} cannot name this host while another program has its port {port}"
        redirected = [node.redirect(service, LOOPBACK, 0) for node in nodes]
        if any(redirected) or any("${QUEUELAG_" in text for text in self._env.values()):
            return ""
        return f"neither the environment nor the command of {self._copies.name} has a plain address of the broker"

    def _interface_for(self, queue: Queue) -> Interface | None:
        return self._copies.interface()

    def _launch(self, queue: Queue, tracing: TraceVariables, inject: Inject, readdress: Readdress) -> Program:
        copies, service = self._copies, copy.deepcopy(self._copies.definition)
        usual = queue.environment(in_container=False)  # of which a framework's own addresses are the file's to give
        ours = {name: text for name, text in usual.items() if name.startswith("QUEUELAG_") or text != queue.url}
        for node, inner in () if self._interface else zip(copies.broker.addresses, copies.broker.inner, strict=True):
            ours = {name: text.replace(f"{LOOPBACK}:{node.published}", inner) for name, text in ours.items()}
        variables = self._variables(ours, tracing, readdress)
        traced = {name: text for name, text in variables.ours.items() if name.startswith("OTEL_")}
        theirs = {name: text for name, text in service.get("environment", {}).items() if text is not None}
        service["environment"] = variables.ours | theirs | traced | variables.expand_values(self._env)
        for node in copies.broker.addresses if self._interface else ():
            host, _, port = readdress(f"{LOOPBACK}:{node.published}").rpartition(":")
            node.redirect(service, host, int(port))
        if interface := self._interface or self.trace_interface:
            hosts = service.get("extra_hosts") or []  # as a list or as a mapping, by the version of Compose
            named = [f"{host}:{address}" for host, address in hosts.items()] if isinstance(hosts, dict) else hosts
            service["extra_hosts"] = [*named, f"{interface.host}:{interface.address}"]
        if self._profile:
            image = copies.image_settings()
            argv = words_of(service) or [*(image.get("Entrypoint") or ()), *(image.get("Cmd") or ())]
            _add_sampler(service, inject(copies.interface(), argv), image)
        return copies.start(service)


def _add_sampler(service: Model, sampler: Injection, image: Model) -> None:
    if sampler.python_path:
        inherited = dict(each.split("=", 1) for each in image.get("Env") or () if each.startswith("PYTHONPATH="))
        service["environment"] = with_python_path(inherited | service["environment"] | sampler.env, SAMPLER)
        mount = {"type": "bind", "source": str(sampler.python_path), "target": SAMPLER, "read_only": True}
        service["volumes"] = [*service.get("volumes", ()), mount]


def _is_free(address: str, port: int) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.bind((address, port))
        return True
    return False
