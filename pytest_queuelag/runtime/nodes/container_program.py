"""Runs a user's image as a container."""

import io
import posixpath
import tarfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import docker.errors
import psutil

from ...errors import UsageError
from ..processes.program import with_python_path
from ..processes.state_dir import clear, own_state_dir
from ..processes.tree import Descendants
from .base import ContainerSpec, ProgramUsage
from .engine import ERRORS, LABEL, docker_errors, engine
from .host_network import own_network
from .images import ensure_image
from .location import own_container

_PYTHON_PATH = "/.queuelag-python"
CFS_PERIOD = 0.1  # seconds for which Docker's CPU quotas apply


class StartedContainer:
    """A container that runs a user's program. Closing `removal` removes it."""

    def __init__(self, container: Any, removal: ExitStack) -> None:
        self._wrapped, self._removal = container, removal
        self._ended = threading.Event()
        self._descendants = Descendants()
        self._code: int | None = None
        self._out_of_memory: bool | None = None

    def output(self) -> Iterator[bytes]:
        with suppress(*ERRORS), closing(self._wrapped.logs(stream=True, follow=True)) as stream:
            yield from stream
        self._ended.set()

    def usage(self) -> ProgramUsage | None:
        with suppress(*ERRORS, KeyError):
            stats, sizes = self._wrapped.stats(stream=False, one_shot=True), {}
            cpu, memory = stats["cpu_stats"], stats["memory_stats"]["stats"]
            for process in self.processes():
                with suppress(psutil.Error):
                    sizes[process] = process.memory_info().rss
            throttled = cpu.get("throttling_data", {}).get("throttled_periods", 0) * CFS_PERIOD
            resident = memory.get("anon", memory.get("rss", 0))
            return ProgramUsage(cpu["cpu_usage"]["total_usage"] / 1e9, resident, sizes, throttled)
        return None

    def processes(self) -> list[psutil.Process]:
        return self._descendants.with_root(self._root)

    def out_of_memory(self) -> bool | None:
        return self._out_of_memory

    @cached_property
    def _root(self) -> psutil.Process | None:
        """Its first process. The id is another's where the engine is in a virtual machine, or we are in a container."""
        with suppress(*ERRORS, psutil.Error, OSError):
            pid = self._state()["Pid"]
            if self._wrapped.id in Path(f"/proc/{pid}/cgroup").read_text():
                return psutil.Process(pid)
        return None

    def _state(self) -> Any:
        return engine().api.inspect_container(self._wrapped.id)["State"]

    def exit_code(self) -> int | None:
        if self._code is None and self._ended.is_set():
            with docker_errors("wait for a consumer"):
                self._code = self._wrapped.wait(timeout=30)["StatusCode"]
                self._out_of_memory = self._state().get("OOMKilled") or None  # the event can come after the exit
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


class ContainerProgram(StartedContainer):
    """A user's container, on the same networks as our nodes.

    If the nodes are not containers (`peers` is None), it shares pytest's network, where the cluster's own URL works.
    Its image may have no shell to wait in, so Docker's client creates it and starts it in two steps.
    """

    def __init__(self, spec: ContainerSpec, peers: Any = None, addresses: Mapping[str, str] | None = None) -> None:
        for_clients = own.network if (own := own_container()) else "bridge"
        image = ensure_image(spec.image)
        resource_dir = own_state_dir().resource_dir("docker")  # removed with this process, even if the cluster stays
        with docker_errors(f"start {image}"), ExitStack() as removal:
            removal.callback(clear, resource_dir)
            usual, env = engine().images.get(image).attrs.get("Config") or {}, spec.env
            copied = {posixpath.join(usual.get("WorkingDir") or "/", path): data for path, data in spec.files.items()}
            _require_outside(spec.volumes, copied)
            if python_path := spec.python_path:
                modules = python_path.rglob("*.py")
                copied |= {f"{_PYTHON_PATH}/{path.relative_to(python_path)}": path.read_bytes() for path in modules}
                inherited = dict(
                    each.split("=", 1) for each in usual.get("Env") or () if each.startswith("PYTHONPATH=")
                )
                env = with_python_path({**inherited, **env}, _PYTHON_PATH)
            container = engine().containers.create(
                image,
                spec.command,
                volumes=list(spec.volumes),
                environment=dict(env),
                labels={LABEL: resource_dir.name},
                network_mode=for_clients if peers else own_network(),
                extra_hosts=addresses,
                init=True,  # so that a program which is process 1 still ends on SIGTERM
            )
            copy_into(container, copied)
            if peers:
                peers.connect(container)
            container.start()
            super().__init__(container, removal.pop_all())


def copy_into(container: Any, files: Mapping[str, bytes]) -> None:
    """Writes files into a container, in order."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    container.put_archive("/", packed.getvalue())


def _require_outside(volumes: Sequence[str], paths: Iterable[str]) -> None:
    """Docker would write a file that lies in a mount through to the user's own folder."""
    for path in paths:
        for mounted in (volume.rpartition(":/")[2].partition(":")[0] for volume in volumes):
            if PurePosixPath(path).is_relative_to(f"/{mounted}"):
                raise UsageError(
                    f"files= has {path}, which lies in the volume /{mounted} and would be written to your folder. "
                    "Give the file an absolute path outside it"
                )
