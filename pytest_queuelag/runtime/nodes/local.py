"""Broker nodes as processes of this user, each in a folder of its own, on loopback."""

from collections.abc import Sequence
from pathlib import Path

from .base import ContainerSpec, Interface, NodeSpec, Program
from .process_host import ProcessHost


class ProcessRuntime:
    def __init__(self, resource_dir: Path) -> None:
        self.resource_dir = resource_dir

    def launch(self, specs: Sequence[NodeSpec]) -> list[ProcessHost]:
        """Starts the hosts in order. If a spec lists ports, the later hosts wait until those are listening."""
        for host in (hosts := self.adopt(specs)):
            host.launch()
        return hosts

    def adopt(self, specs: Sequence[NodeSpec]) -> list[ProcessHost]:
        return [ProcessHost(spec, self.resource_dir) for spec in specs]

    def companion(self, spec: ContainerSpec) -> Program:
        from .container_program import ContainerProgram  # only this needs Docker
        from .host_network import require_host_network
        from .location import require_same_host

        require_same_host()
        require_host_network(spec.image)
        return ContainerProgram(spec)

    def companion_interface(self) -> Interface:
        return Interface()
