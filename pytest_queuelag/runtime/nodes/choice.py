"""Chooses between Docker and local processes for a cluster."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from ...errors import BrokerError
from ..processes.state_dir import StateDir
from .base import Runtime


def chosen(setting: str) -> str:
    """Resolves the setting "auto" to "docker" if an engine on this host answers, and otherwise to "process"."""
    if setting != "auto":
        return setting
    return "process" if why_not_docker() else "docker"


@cache
def why_not_docker() -> str:
    """Why nodes cannot run in Docker, as a clause. It is empty if they can."""
    from .engine import engine_version
    from .location import other_host

    with suppress(BrokerError):
        engine_version()
        return f"the Docker engine is on another host, {host}" if (host := other_host()) else ""
    return "no Docker engine answers"


def new_runtime(kind: str, state_dir: StateDir) -> Runtime:
    if kind == "docker":
        from .location import require_same_host

        require_same_host()  # fail first: without an engine, a "docker" resource directory could never be cleared
    return runtime_on(state_dir.resource_dir(kind))


def runtime_on(resource_dir: Path) -> Runtime:
    """Returns the runtime of a resource directory, whose name says which kind it is."""
    if resource_dir.name.startswith("docker-"):
        from .containers import ContainerRuntime

        return ContainerRuntime(resource_dir)
    from .local import ProcessRuntime

    return ProcessRuntime(resource_dir)
