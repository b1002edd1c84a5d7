"""Broker nodes as Docker containers, through testcontainers.

Each node is on two networks. Peers talk over a private one, at fixed addresses. Ports are published through
Docker's default bridge. Leaving the first therefore cuts a node off from its peers but not from its clients,
with no tools needed in the image.
"""

import ipaddress
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import docker.errors
import docker.types
from testcontainers.core.container import DockerContainer

from ..processes.state_dir import clear, own_state_dir
from .base import LOOPBACK, NodeSpec, checked_output
from .engine import ERRORS, LABEL, docker_errors, engine, ensure_image, start_container


class ContainerHost:
    def __init__(self, spec: NodeSpec, container: Any, peers: Any, address: str) -> None:
        self._spec = spec
        self._container = container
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

    def stop(self, timeout: float) -> None:
        with docker_errors(f"stop {self._spec.name}"):
            self._container.stop(timeout=int(timeout))

    def kill(self) -> None:
        with docker_errors(f"kill {self._spec.name}"):
            self._container.kill()
            self._container.wait(timeout=30)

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


class ContainerProgram:
    """A user's container, on the same networks as our nodes.

    If the nodes are not containers (`peers` is None), it uses the host's network, where the cluster's own URL works.
    """

    def __init__(
        self,
        image: str,
        command: Sequence[str] | None,
        env: Mapping[str, str],
        files: Sequence[str],
        peers: Any = None,
        addresses: Mapping[str, str] | None = None,
    ) -> None:
        self._ended = threading.Event()
        self._code: int | None = None
        ensure_image(image)
        container = DockerContainer(image, command=command, env=dict(env)).with_kwargs(
            network="bridge" if peers else "host",
            extra_hosts=addresses or {},
            init=True,  # so that a program which is process 1 still ends on SIGTERM
        )
        for path in files:
            container.with_copy_into_container(Path(path).read_bytes(), path)
        resource_dir = own_state_dir().resource_dir("docker")  # removed with this process, even if the cluster stays
        with docker_errors(f"start {image}"), ExitStack() as removal:
            removal.callback(container.get_docker_client().client.close)
            removal.callback(clear, resource_dir)
            self._wrapped = start_container(container, resource_dir.name, peers)
            self._removal = removal.pop_all()

    def output(self) -> Iterator[bytes]:
        with suppress(*ERRORS), closing(self._wrapped.logs(stream=True, follow=True)) as stream:
            yield from stream
        self._ended.set()

    def exit_code(self) -> int | None:
        if self._code is None and self._ended.is_set():
            with docker_errors("wait for a consumer"):
                self._code = self._wrapped.wait(timeout=30)["StatusCode"]
        return self._code

    def freeze(self) -> None:
        with docker_errors("pause a consumer"):
            self._wrapped.pause()

    def thaw(self) -> None:
        with docker_errors("unpause a consumer"):
            self._wrapped.unpause()

    def terminate(self) -> None:
        with suppress(docker.errors.APIError):  # it has ended already
            self._wrapped.kill("SIGTERM")

    def remove(self) -> None:
        self._code = -9 if self._code is None else self._code
        self._removal.close()


class ContainerRuntime:
    def __init__(self, resource_dir: Path) -> None:
        self.resource_dir = resource_dir
        self._name = f"queuelag-{resource_dir.name.partition('-')[2]}"
        self._peers: Any = None
        self._addresses: dict[str, str] = {}

    def launch(self, specs: Sequence[NodeSpec]) -> list[ContainerHost]:
        for image in {spec.image for spec in specs}:
            ensure_image(image, " (name another with --queuelag-BROKER-image)")
        with docker_errors("make a network"):
            self._make_network()
            self._find_network(specs)
        for spec in specs:
            self._run(spec)
        return self.adopt(specs)

    def adopt(self, specs: Sequence[NodeSpec]) -> list[ContainerHost]:
        with docker_errors("find the cluster"):
            self._find_network(specs)
            found = [(spec, engine().containers.get(f"{self._name}-{spec.name}")) for spec in specs]
        return [ContainerHost(spec, container, self._peers, self._addresses[spec.name]) for spec, container in found]

    def companion(
        self, image: str, command: Sequence[str] | None, env: Mapping[str, str], files: Sequence[str]
    ) -> ContainerProgram:
        return ContainerProgram(image, command, env, files, self._peers, self._addresses)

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

    def _run(self, spec: NodeSpec) -> None:
        container = DockerContainer(spec.image, command=spec.command, env=dict(spec.env)).with_kwargs(
            hostname=spec.name,
            network="bridge",
            extra_hosts=self._addresses,
            dns=[LOOPBACK],  # nodes need no name but their peers', and a lookup that times out stalls them
        )
        container.with_name(f"{self._name}-{spec.name}")
        # with_bind_ports() takes no host address, and would publish on every interface.
        container.ports = {str(inner): (LOOPBACK, outer) for inner, outer in spec.ports.items()}
        for path, content in spec.files.items():
            container.with_copy_into_container(content.encode(), path)
        with docker_errors(f"start {spec.name}"), closing(container.get_docker_client().client):
            start_container(container, self.resource_dir.name, self._peers, self._addresses[spec.name])


def _subnet(network: Any) -> str:
    return str(network.attrs["IPAM"]["Config"][0]["Subnet"])
