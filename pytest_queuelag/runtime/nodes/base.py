"""What a broker needs from the place where its nodes run."""

import random
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from ...errors import BrokerError

LOOPBACK = "127.0.0.1"


class PortTaken(BrokerError):
    """Someone else bound a port between its choice and its use."""


@dataclass(frozen=True)
class Need:
    """Something that must be on this machine."""

    name: str
    found: str  # where, or which version; empty if it is missing
    remedy: str


@dataclass(frozen=True)
class NodeSpec:
    name: str  # in a container, also the host name by which its peers reach it
    image: str = ""
    ports: Mapping[int, int] = field(default_factory=dict)  # the node's port -> the port on loopback
    user: str = ""  # for exec
    command: Sequence[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # a process has them in plot/name


class Host(Protocol):
    """One node's container or processes."""

    def running(self) -> bool: ...
    def frozen(self) -> bool: ...
    def logs(self, lines: int) -> str: ...
    def exec(self, argv: Sequence[str], timeout: float) -> str: ...
    def start(self) -> None: ...
    def stop(self, timeout: float) -> None: ...
    def kill(self) -> None: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...


@runtime_checkable
class Isolable(Protocol):
    """A host whose way to its peers is not the one to its clients."""

    def reaches(self, peer: str, port: int) -> bool: ...
    def isolate(self) -> None: ...
    def rejoin(self) -> None: ...


class Program(Protocol):
    """A user's consumer, as a process tree or a container."""

    def output(self) -> Iterator[bytes]:
        """All that it writes, until it ends."""

    def exit_code(self) -> int | None: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...

    def terminate(self) -> None:
        """Ask it to end."""

    def remove(self) -> None:
        """Kill all that is left of it."""


class Runtime(Protocol):
    """The hosts of one cluster."""

    resource_dir: Path  # of an estate. Clearing it removes them

    def launch(self, specs: Sequence[NodeSpec]) -> Sequence[Host]: ...
    def adopt(self, specs: Sequence[NodeSpec]) -> Sequence[Host]:
        """Those that any process has launched on this plot."""

    def companion(
        self, image: str, command: Sequence[str] | None, env: Mapping[str, str], files: Sequence[str]
    ) -> Program:
        """Start a program beside the nodes. It finds this machine's `files` under the same paths."""


def free_ports(count: int, also: Sequence[int] = ()) -> list[int]:
    """Loopback ports below the ephemeral range, so that no outgoing connection takes one during a restart.

    The ports that are `also` this much higher are free too.
    """
    ports: list[int] = []
    with ExitStack() as bound:
        for port in random.SystemRandom().sample(range(20000, 32000 - max(also, default=0)), 1000):
            with suppress(OSError):
                for gap in (0, *also):
                    bound.enter_context(socket.socket()).bind((LOOPBACK, port + gap))
                ports.append(port)
            if len(ports) == count:
                return ports
    raise BrokerError(f"found fewer than {count} free ports on {LOOPBACK} between 20000 and 32000")
