"""The registry of job frameworks. It imports a framework's code only when one of its brokers is used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from ..errors import UsageError

ENTRY_POINTS = "pytest_queuelag.frameworks"
BUILT_IN = ("celery", "sidekiq", "bullmq")
PLAIN_KINDS = ("stream", "list")  # the brokers' own values of kind=


@dataclass(frozen=True, kw_only=True)
class Framework:
    """The object that an entry point in the group `pytest_queuelag.frameworks` names.

    See docs/reference/extending.md.
    """

    kinds: Mapping[str, str]  # for each broker's name, the "module:Class" of its kind of queue there
    exporter_metrics: str = ""  # "module:function", which gives a Scrape the names that the usual exporters use
    exporters: Mapping[str, str] = field(default_factory=dict)  # for a pattern of those names, what must be scraped


@cache
def registered() -> Mapping[str, Framework]:
    """Returns every framework, by name. The built-in ones are found even if this package's metadata is stale."""
    found = {name: resolve_name(f"{__package__}.{name}:FRAMEWORK") for name in BUILT_IN}
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        if entry.module.startswith(f"{__package__}."):
            continue
        if entry.name in (*found, *PLAIN_KINDS) or not isinstance(framework := entry.load(), Framework):
            raise UsageError(
                f"the entry point {entry.name} = {entry.value} must be a Framework, under a name of its own"
            )
        found[entry.name] = framework
    return found


def kinds_on(broker: str, base: type) -> dict[str, Any]:
    """Imports the class of each framework that runs on this broker, and returns them by the framework's name."""
    paths = {name: framework.kinds[broker] for name, framework in registered().items() if broker in framework.kinds}
    found = {name: resolve_name(path) for name, path in paths.items()}
    for name, kind in found.items():
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise UsageError(f"{paths[name]}, of the framework {name}, must be a subclass of {base.__name__}")
    return found
