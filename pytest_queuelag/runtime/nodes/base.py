"""The interfaces through which a broker runs its nodes, whether in containers or as local processes."""

import random
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ...errors import BrokerError

if TYPE_CHECKING:
    import psutil

LOOPBACK = "127.0.0.1"


class PortTaken(BrokerError):
    """Another process bound a port after we chose it and before the node could."""


class SlowStart(BrokerError):
    """A step of a cluster's start ran out of time, as on a busy machine. New nodes may well succeed."""


@dataclass(frozen=True)
class Need:
    """A prerequisite for running a broker on this machine, and how to install it."""

    name: str
    found: str  # its path or version; empty if it is missing
    remedy: str


@dataclass(frozen=True)
class NodeSpec:
    name: str  # in a container, also the host name by which its peers reach it
    image: str = ""
    ports: Mapping[int, int] = field(default_factory=dict)  # the node's port -> the port on loopback
    user: str = ""  # the user that Host.exec() runs as
    command: Sequence[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # content by path; see ProcessHost.launch()


@dataclass(frozen=True)
class ContainerSpec:
    """How to start a user's container."""

    image: str
    command: Sequence[str] | None = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by path, which may be in its working folder
    volumes: Sequence[str] = ()
    python_path: Path | None = None  # a folder of modules, whose copy goes first on its PYTHONPATH


@dataclass(frozen=True)
class Interface:
    """Where a port of this process must listen for a program to reach it."""

    address: str = LOOPBACK
    host: str = LOOPBACK  # the name by which the program knows that address
    subnet: str = "127.0.0.0/8"  # that the program is in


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
    """A host that can be cut off from its peers while its clients still reach it."""

    def reaches(self, peer: str, port: int) -> bool: ...
    def isolate(self) -> None: ...
    def rejoin(self) -> None: ...


@dataclass(frozen=True)
class ProgramUsage:
    """What a program uses, together with its descendants."""

    cpu: float  # seconds so far
    memory: int  # resident bytes
    processes: "dict[psutil.Process, int]"  # the resident bytes of each that this host shows, with the root first
    throttled: float = 0.0  # seconds in periods in which it used up its CPU quota
    may_be_a_client: bool = False  # whether the work may be done outside these processes, as with `docker run`


class Program(Protocol):
    """A user's consumer, as a process tree or a container."""

    def output(self) -> Iterator[bytes]:
        """Yields the program's stdout and stderr until it exits."""

    def usage(self) -> ProgramUsage | None:
        """Returns None if it has ended."""

    def processes(self) -> "list[psutil.Process]":
        """Returns its first process and the descendants of that, as far as this host shows them."""

    def out_of_memory(self) -> bool | None:
        """Whether the kernel killed it for want of memory, once it has an exit code. None if it cannot tell."""

    def exit_code(self) -> int | None: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...

    def terminate(self) -> None:
        """Sends SIGTERM, and does not wait."""

    def remove(self) -> None:
        """Kills whatever is left of the program."""


class Runtime(Protocol):
    """Starts or finds the hosts of one cluster."""

    resource_dir: Path  # in a StateDir; clear() on it removes the hosts

    def launch(self, specs: Sequence[NodeSpec]) -> Sequence[Host]: ...
    def adopt(self, specs: Sequence[NodeSpec]) -> Sequence[Host]:
        """Returns the hosts that were launched in `resource_dir` earlier, perhaps by another process."""

    def companion(self, spec: ContainerSpec) -> Program:
        """Starts a container that can reach the nodes."""

    def companion_interface(self) -> Interface | None:
        """Where such a container reaches this process. None if it cannot."""


def checked_output(argv: Sequence[str], node: str, code: int, raw: bytes) -> str:
    """Returns the output of a command that ran on a node, or raises with it if the command failed."""
    output = raw.decode(errors="replace").strip()
    if code:
        raise BrokerError(f"{argv[0]} exited with {code} on {node}: {output}")
    return output


def death_of(node: str, log: str) -> BrokerError:
    """The error for a node that has exited by itself. Its class says whether another start may succeed."""
    port_taken = re.search("(?i)eaddrinuse|address already in use|dist_port_already_used", log)
    slow = re.search("(?i)timed out|timeout_waiting|TimeoutException", log)
    return (PortTaken if port_taken else SlowStart if slow else BrokerError)(f"{node} died. Its log ends:\n{log}")


def free_ports(count: int, also: Sequence[int] = ()) -> list[int]:
    """Returns free loopback ports. For each offset in `also`, the port that much higher is free too.

    They are below the ephemeral range, so that no outgoing connection takes one while a node restarts.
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
