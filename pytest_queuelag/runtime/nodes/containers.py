"""Broker nodes as Docker containers, through testcontainers.

Each node is on two networks. Peers talk over a private one, at fixed addresses. Clients come through the other: see
ports.py. Leaving the first therefore cuts a node off from its peers but not from its clients, with no tools needed in
the image.
"""

import ipaddress
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import docker.errors
import docker.types
from testcontainers.core.container import DockerContainer

from ...errors import BrokerError
from ..processes.state_dir import clear, own_state_dir
from .base import LOOPBACK, ContainerSpec, Interface, NodeSpec, checked_output, free_ports
from .container_program import ContainerProgram, copy_into
from .engine import LABEL, docker_errors, engine, testcontainers_settings
from .images import ensure_image
from .location import bridge_interface
from .ports import Ports, ports_of

# testcontainers starts a container as it creates it. As in its own Kafka module, the container waits for a file, which
# comes after the node's configuration and its second network.
_PREPARED = "/.queuelag-prepared"
_ENTRYPOINT = ["sh", "-c", f'until [ -e {_PREPARED} ]; do sleep 0.1; done; exec "$@"', "sh"]


class ContainerHost:
    def __init__(self, spec: NodeSpec, container: Any, ports: Ports, peers: Any, address: str) -> None:
        self._spec = spec
        self._container = container
        self._ports = ports
        self._peers = peers
        self._address = address

    def running(self) -> bool:
        return self._status() in ("running", "paused")

    def frozen(self) -> bool:
        return self._status() == "paused"

    def reaches(self, peer: str, port: int) -> bool:
        attempt = f"timeout 0.3 bash -c 'exec 3<>/dev/tcp/{peer}/{port}' 2>/dev/null && echo reached || true"
        return self.exec(["bash", "-c", attempt], 10) == "reached"

    def logs(self, lines: int) -> str:
        with docker_errors(f"read the log of {self._spec.name}"):
            output: bytes = self._container.logs(tail=lines)
        return output.decode(errors="replace")

    def exec(self, argv: Sequence[str], timeout: float) -> str:
        with docker_errors(f"run {argv[0]} on {self._spec.name}"):
            code, raw = self._container.exec_run(["timeout", f"{timeout:g}", *argv], user=self._spec.user)
        return checked_output(argv, self._spec.name, code, raw)

    def start(self) -> None:
        with docker_errors(f"start {self._spec.name}"):
            self._container.start()
            self._ports.open(self._container)

    def stop(self, timeout: float) -> None:
        with docker_errors(f"stop {self._spec.name}"):
            self._container.stop(timeout=int(timeout))
        self._ports.close()

    def kill(self) -> None:
        with docker_errors(f"kill {self._spec.name}"):
            self._container.kill()
            self._container.wait(timeout=30)
        self._ports.close()

    def freeze(self) -> None:
        with docker_errors(f"pause {self._spec.name}"):
            self._container.pause()

    def thaw(self) -> None:
        with docker_errors(f"unpause {self._spec.name}"):
            self._container.unpause()

    def isolate(self) -> None:
        with docker_errors(f"disconnect {self._spec.name}"):
            self._peers.disconnect(self._container)

    def rejoin(self) -> None:
        with docker_errors(f"reconnect {self._spec.name}"):
            self._peers.connect(self._container, ipv4_address=self._address)

    def _status(self) -> str:
        with docker_errors(f"inspect {self._spec.name}"):
            self._container.reload()
        return str(self._container.status)


class ContainerRuntime:
    def __init__(self, resource_dir: Path) -> None:
        self.resource_dir = resource_dir
        self._name = _docker_name(resource_dir)
        self._peers: Any = None
        self._addresses: dict[str, str] = {}
        self._hosts: list[ContainerHost] = []
        self._interface: Interface | None = None

    def launch(self, specs: Sequence[NodeSpec]) -> list[ContainerHost]:
        advice = " (name another with --queuelag-BROKER-image)"
        images = {image: ensure_image(image, advice) for image in {spec.image for spec in specs}}
        with docker_errors("make a network"):
            self._make_network()
            self._find_network(specs)
        for spec in specs:
            with docker_errors(f"start {spec.name}"):
                container = _start_waiting(spec, images[spec.image], self.resource_dir, self._addresses)
                self._peers.connect(container, ipv4_address=self._addresses[spec.name])
                copy_into(container, {**{path: text.encode() for path, text in spec.files.items()}, _PREPARED: b""})
        return self.adopt(specs)

    def adopt(self, specs: Sequence[NodeSpec]) -> list[ContainerHost]:
        with docker_errors("find the cluster"):
            self._find_network(specs)
            found = [(spec, engine().containers.get(f"{self._name}-{spec.name}")) for spec in specs]
        self._hosts = [
            ContainerHost(spec, container, ports_of(spec, self.resource_dir), self._peers, self._addresses[spec.name])
            for spec, container in found
        ]
        return self._hosts

    def companion(self, spec: ContainerSpec) -> ContainerProgram:
        relay = {interface.host: interface.address} if (interface := self._interface) else {}
        return ContainerProgram(spec, self._peers, {**self._addresses, **relay})

    def companion_interface(self) -> Interface | None:
        """Our own address on the containers' bridge, if a node reaches it. A firewall or a virtual machine may not."""
        if self._interface is None:
            with suppress(OSError, BrokerError), docker_errors("inspect a network"):
                interface = bridge_interface()
                with socket.create_server((interface.address, 0)) as listener:
                    port = listener.getsockname()[1]
                    if any(h.running() and not h.frozen() and h.reaches(interface.address, port) for h in self._hosts):
                        self._interface = interface
        return self._interface

    def _make_network(self, attempts: int = 5) -> None:
        """Creates the peers' network.

        Docker allows fixed addresses only in an explicit subnet, so a throwaway network first finds one that is free.
        """
        options = {"name": self._name, "internal": True, "labels": {LABEL: self.resource_dir.name}}
        probe = engine().networks.create(**options)
        probe.remove()
        pools = docker.types.IPAMConfig(pool_configs=[docker.types.IPAMPool(subnet=_subnet(probe))])
        try:
            engine().networks.create(**options, ipam=pools)
        except docker.errors.APIError:  # another test run took the subnet in between
            if attempts == 1:
                raise
            self._make_network(attempts - 1)

    def _find_network(self, specs: Sequence[NodeSpec]) -> None:
        self._peers = engine().networks.get(self._name)
        subnet = ipaddress.IPv4Network(_subnet(self._peers))
        # Nodes get the highest addresses: Docker gives other containers the lowest free one, even a stopped node's.
        self._addresses = {spec.name: str(subnet[-2 - index]) for index, spec in enumerate(specs)}


def try_ports(image: str) -> None:
    """Starts a container of a local image, and raises if its ports do not reach this process. No broker starts."""
    resource_dir, (port,) = own_state_dir().resource_dir("docker"), free_ports(1)
    with ExitStack() as removal, docker_errors("start a trial container"):
        removal.callback(clear, resource_dir)
        _start_waiting(NodeSpec("trial-node", ports={port: port}), image, resource_dir, {})


def _start_waiting(spec: NodeSpec, image: str, resource_dir: Path, addresses: Mapping[str, str]) -> Any:
    """Starts a node's container with its ports open. The broker starts once the file _PREPARED is there."""
    ports, usual = ports_of(spec, resource_dir), engine().images.get(image).attrs["Config"]
    with testcontainers_settings():
        container = DockerContainer(image)
        container.image = image  # it has the mirror's prefix already, if that applies
        container.ports = ports.bindings  # with_bind_ports() takes no address, and would publish on every interface
        container.with_name(f"{_docker_name(resource_dir)}-{spec.name}")
        container.with_command([*(usual.get("Entrypoint") or ()), *(spec.command or usual.get("Cmd") or ())])
        container.with_kwargs(
            entrypoint=_ENTRYPOINT,
            hostname=spec.name,
            labels={LABEL: resource_dir.name},
            network=ports.network,
            extra_hosts=addresses,
            dns=[LOOPBACK],  # nodes need no name but their peers', and a lookup that times out stalls them
        )
        for name, value in spec.env.items():
            container.with_env(name, value)
        with closing(container.get_docker_client().client):
            started = engine().containers.get(container.start().get_wrapped_container().id)
    ports.open(started)
    return started


def _docker_name(resource_dir: Path) -> str:
    return f"queuelag-{resource_dir.name.partition('-')[2]}"


def _subnet(network: Any) -> str:
    return str(network.attrs["IPAM"]["Config"][0]["Subnet"])
