"""Chooses between Docker and local processes for a cluster."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from ...errors import BrokerError
from ..processes.state_dir import StateDir
from .base import Runtime


@cache
def chosen(setting: str) -> str:
    """Resolves the setting "auto" to "docker" if an engine answers, and otherwise to "process"."""
    if setting != "auto":
        return setting
    from .engine import engine_version

    with suppress(BrokerError):
        engine_version()
        return "docker"
    return "process"


def new_runtime(kind: str, state_dir: StateDir) -> Runtime:
    if kind == "docker":
        from .engine import engine

        engine()  # fail first: without an engine, a "docker" resource directory could never be cleared
    return runtime_on(state_dir.resource_dir(kind))


def runtime_on(resource_dir: Path) -> Runtime:
    """Returns the runtime of a resource directory, whose name says which kind it is."""
    if resource_dir.name.startswith("docker-"):
        from .containers import ContainerRuntime

        return ContainerRuntime(resource_dir)
    from .local import ProcessRuntime

    return ProcessRuntime(resource_dir)
