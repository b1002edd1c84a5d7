"""Says where nodes run, and lets pytest-xdist's workers and successive runs share clusters, one test at a time."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

from .. import brokers
from ..errors import BrokerError, UsageError
from ..settings import Settings
from .stash import SETTINGS

if TYPE_CHECKING:
    from ..runtime.processes.state_dir import StateDir

_ESTATES: pytest.StashKey[dict[str, StateDir]] = pytest.StashKey()
_FROM_WORKERS = pytest.StashKey[dict[str, str]]()
_FIXTURES = {"queuelag_clusters", "broker_cluster"}


def shared_state_dir(config: pytest.Config, settings: Settings) -> StateDir | None:
    if not settings.keep and not hasattr(config, "workerinput"):
        return None
    from .. import arguments
    from ..runtime.processes.state_dir import KEPT, StateDir

    linger = arguments.seconds("--queuelag-keep", settings.keep) if settings.keep else 0
    name = KEPT if linger else config.workerinput["testrunuid"]  # type: ignore[attr-defined]
    if name not in (joined := config.stash.setdefault(_ESTATES, {})):
        # A worker's parent is the controller, which outlives them all.
        joined[name] = StateDir(name).join(os.getpid() if linger else os.getppid(), linger)
        if not linger:
            config.workeroutput["queuelag_estate"] = name  # type: ignore[attr-defined]
    return joined[name]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """The wait for a turn comes before pytest-timeout starts its clock."""
    if _needs_cluster(item):
        with suppress(UsageError, BrokerError):  # the fixture meets it again, and reports it
            if state_dir := shared_state_dir(item.config, item.config.stash[SETTINGS]):
                state_dir.take_turn()
    result = yield  # an interrupted test keeps its turn, since its teardown is still to come
    for state_dir in item.config.stash.get(_ESTATES, {}).values():
        state_dir.end_turn()
    return result


def pytest_report_collectionfinish(config: pytest.Config, items: Sequence[pytest.Item]) -> list[str]:
    """The end of the header is the first place at which it is known that a suite starts any nodes."""
    settings = config.stash[SETTINGS]
    used = {name for item in items if _needs_cluster(item) for name in _brokers_of(item)}
    if all(map(settings.url, used)) or config.get_verbosity() < 0:
        return []
    from ..runtime.nodes.choice import chosen

    why = ", as no Docker engine answers" * (settings.runtime == "auto")
    where = {"docker": "in Docker", "process": f"as local processes{why}"}.get(chosen(settings.runtime))
    line = f"queuelag: broker nodes run {where}" + f", and stay for {settings.keep}" * bool(settings.keep)
    getattr(config, "workeroutput", {})["queuelag_header"] = line
    return [line] if where else []


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash.setdefault(_FROM_WORKERS, {}).update(getattr(node, "workeroutput", {}))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if line := config.stash.get(_FROM_WORKERS, {}).get("queuelag_header"):
        terminalreporter.line(line)


def pytest_unconfigure(config: pytest.Config) -> None:
    for state_dir in config.stash.get(_ESTATES, {}).values():
        state_dir.end_turn()
    if name := config.stash.get(_FROM_WORKERS, {}).get("queuelag_estate"):
        from ..runtime.processes.state_dir import StateDir

        StateDir(name).close()


def _needs_cluster(item: pytest.Item) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def _brokers_of(item: pytest.Item) -> Sequence[str]:
    """All of them, for a test that takes its pick of the session's clusters."""
    chosen = item.callspec.params.get("broker_cluster") if hasattr(item, "callspec") else None
    fixtures = getattr(item, "fixturenames", ())
    named = [name for name, listing in brokers.LISTINGS.items() if name == chosen or listing.fixture in fixtures]
    return named or brokers.NAMES
