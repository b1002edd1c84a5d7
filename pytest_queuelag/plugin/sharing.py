"""Says where nodes run, and lets pytest-xdist's workers and successive runs share clusters, one test at a time."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pytest

from .. import brokers
from ..errors import BrokerError, UsageError
from ..runtime.posix import IS_POSIX
from ..settings import Settings
from .stash import SETTINGS

if TYPE_CHECKING:
    from ..runtime.processes.state_dir import StateDir

_STATE_DIRS: pytest.StashKey[dict[str, StateDir]] = pytest.StashKey()
_FROM_WORKERS = pytest.StashKey[dict[str, str]]()
_FIXTURES = {"queuelag_clusters", "broker_cluster"}


def shared_state_dir(config: pytest.Config, settings: Settings) -> StateDir | None:
    """The state folder that this process shares with xdist's other workers or with later runs, if any."""
    if not settings.keep and not hasattr(config, "workerinput"):
        return None
    from .. import arguments
    from ..runtime.processes.state_dir import KEPT, StateDir

    linger = arguments.seconds("--queuelag-keep", settings.keep) if settings.keep else 0
    name = KEPT if linger else config.workerinput["testrunuid"]  # type: ignore[attr-defined]
    if name not in (joined := config.stash.setdefault(_STATE_DIRS, {})):
        # A worker's parent is the controller, which outlives them all.
        joined[name] = StateDir(name).join(os.getpid() if linger else os.getppid(), linger)
        if not linger:
            config.workeroutput["queuelag_state_dir"] = name  # type: ignore[attr-defined]
    return joined[name]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Waits for this test's turn on the shared clusters, before pytest-timeout starts its clock."""
    if _shared_brokers_of(item):
        with suppress(UsageError, BrokerError):  # the fixture meets it again, and reports it
            if state_dir := shared_state_dir(item.config, item.config.stash[SETTINGS]):
                state_dir.take_turn()
    result = yield  # an interrupted test keeps its turn, since its teardown is still to come
    for state_dir in item.config.stash.get(_STATE_DIRS, {}).values():
        state_dir.end_turn()
    return result


def pytest_report_collectionfinish(config: pytest.Config, items: Sequence[pytest.Item]) -> list[str]:
    """Adds where nodes run to the header. Only after collection is it known whether the suite starts any."""
    settings = config.stash[SETTINGS]
    used = {name for item in items for name in _shared_brokers_of(item) if settings.image(name)}
    if all(map(settings.url, used)) or config.get_verbosity() < 0 or not IS_POSIX:
        return []
    from ..runtime.nodes.choice import chosen, why_not_docker

    why = f", as {why_not_docker()}" if settings.runtime == "auto" else ""
    kept = f", and stay for {settings.keep}" if settings.keep else ""
    where = {"docker": "in Docker", "process": f"as local processes{why}"}.get(chosen(settings.runtime))
    line = f"queuelag: broker nodes run {where}{kept}"
    getattr(config, "workeroutput", {})["queuelag_header"] = line
    return [line] if where else []


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    node.config.stash.setdefault(_FROM_WORKERS, {}).update(getattr(node, "workeroutput", {}))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if line := config.stash.get(_FROM_WORKERS, {}).get("queuelag_header"):
        terminalreporter.line(line)


def pytest_unconfigure(config: pytest.Config) -> None:
    for state_dir in config.stash.get(_STATE_DIRS, {}).values():
        state_dir.end_turn()
    if name := config.stash.get(_FROM_WORKERS, {}).get("queuelag_state_dir"):
        from ..runtime.processes.state_dir import StateDir

        StateDir(name).close()


def _shared_brokers_of(item: pytest.Item) -> list[str]:
    """The brokers whose shared clusters a test uses. A test that takes `queuelag_clusters` itself may use any."""
    fixtures, known = getattr(item, "fixturenames", ()), brokers.registered()
    if _FIXTURES.isdisjoint(fixtures):
        return []
    chosen = item.callspec.params.get("broker_cluster") if hasattr(item, "callspec") else None
    named = [
        name
        for name, broker in known.items()
        if name == chosen or {broker.fixture, broker.second_fixture} & {*fixtures}
    ]
    return [name for name in named or known if known[name].shared]
