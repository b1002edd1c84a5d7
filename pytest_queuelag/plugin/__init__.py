"""The pytest front: options, the marker and the fixtures.

This is imported by every suite where the plugin is installed, so all that is heavy is imported by the fixtures.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from .. import brokers
from ..errors import BrokerError, HarnessError, UsageError
from ..runtime.posix import require_posix
from ..settings import Settings
from .options import Options
from .stash import RUNNER, SETTINGS

if TYPE_CHECKING:
    from ..brokers.broker import Broker
    from ..brokers.cluster import Cluster
    from ..reporting.output import RunOutput
    from ..run.clusters import Clusters
    from ..run.runner import Queuelag

pytest_plugins = [f"{__name__}.reports", f"{__name__}.baselines", f"{__name__}.sharing", f"{__name__}.unjudged"]

_PACKAGE = Path(__file__).parents[1]


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.register(Options(parser))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "queuelag(nodes=3, config=None, second=None): the shape and settings of the clusters"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    chosen_by_test = any("broker_cluster" in mark.args[0] for mark in marks if mark.args)
    if "broker_cluster" in metafunc.fixturenames and not chosen_by_test:
        with _without_traceback():
            selected = metafunc.config.stash[SETTINGS].brokers()
        metafunc.parametrize("broker_cluster", selected, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and call.excinfo.errisinstance((UsageError, HarnessError)) and not item.config.option.fulltrace:
        _end_at_the_users_line(call.excinfo.tb)


@pytest.fixture(scope="session")
def queuelag_settings(pytestconfig: pytest.Config) -> Settings:
    """The settings from flags, the environment and the ini. Override it to compute them."""
    return pytestconfig.stash[SETTINGS]


@pytest.fixture(scope="session")
def queuelag_clusters(pytestconfig: pytest.Config, queuelag_settings: Settings) -> Iterator[Clusters]:
    """The session's running clusters."""
    from ..run.clusters import Clusters
    from ..runtime.processes.signals import sigterm_interrupts
    from .sharing import shared_state_dir

    with _without_traceback():
        require_posix()
        clusters = Clusters(queuelag_settings, shared_state_dir(pytestconfig, queuelag_settings))
    with sigterm_interrupts(), closing(clusters):
        yield clusters


def _fixture_of(name: str, broker: Broker) -> object:
    def cluster(request: pytest.FixtureRequest, queuelag_clusters: Clusters) -> Cluster:
        return _cluster_for(request, queuelag_clusters, name)

    cluster.__doc__ = broker.description
    return pytest.fixture(cluster, name=broker.fixture)


def _second_fixture_of(name: str, broker: Broker) -> object:
    def cluster(request: pytest.FixtureRequest, queuelag_clusters: Clusters) -> Cluster:
        """A second cluster, for the other end of a link. It has one node, and starts on first use."""
        return _cluster_for(request, queuelag_clusters, name, second=True)

    return pytest.fixture(cluster, name=broker.second_fixture)


_SECOND_FIXTURES = {
    b.second_fixture: _second_fixture_of(n, b) for n, b in brokers.registered().items() if b.second_fixture
}
# pytest finds a plugin's fixtures among the attributes of its module.
globals().update({broker.fixture: _fixture_of(name, broker) for name, broker in brokers.registered().items()})
globals().update(_SECOND_FIXTURES)


@pytest.fixture
def broker_cluster(request: pytest.FixtureRequest) -> Cluster:
    """The cluster of each broker in --queuelag-broker, in turn."""
    cluster: Cluster = request.getfixturevalue(brokers.registered()[request.param].fixture)
    return cluster


@pytest.fixture
def queuelag(
    request: pytest.FixtureRequest, queuelag_settings: Settings, queuelag_output: RunOutput
) -> Iterator[Queuelag]:
    """Runs load against a queue, and records what happens."""
    from ..run.runner import Queuelag

    request.node.stash[RUNNER] = runner = Queuelag(queuelag_output, queuelag_settings.metrics)
    yield runner
    runner.close()


def _cluster_for(request: pytest.FixtureRequest, clusters: Clusters, broker: str, *, second: bool = False) -> Cluster:
    shape: dict[str, Any] = {}
    with _without_traceback():
        for mark in reversed(list(request.node.iter_markers("queuelag"))):
            if mark.args or set(mark.kwargs) - {"nodes", "config", "second"}:
                given = [*mark.args, *mark.kwargs]
                raise UsageError(f"the queuelag marker takes nodes=, config= and second=, not {given}")
            shape |= mark.kwargs
        of_second = shape.pop("second", None) or {}
        if not isinstance(of_second, dict) or set(of_second) - {"nodes", "config"}:
            raise UsageError(f"the queuelag marker's second= must be a dict with nodes or config, not {of_second!r}")
        if brokers.registered()[broker].shared:
            if not shape:
                clusters.close_unusual()
            if _SECOND_FIXTURES.keys().isdisjoint(request.fixturenames):
                clusters.close_unusual("second")
        if second:
            shape = {"nodes": 1, **of_second, "second": True}
        config = shape.get("config")
        if isinstance(config, dict) and config and set(config) <= set(brokers.registered()):
            shape["config"] = config.get(broker)
        cluster = clusters.get(broker, **shape)
    request.addfinalizer(lambda: clusters.give_back(cluster))
    return cluster


def _end_at_the_users_line(traceback: TracebackType) -> None:
    """Cuts our own frames off the end of a traceback, since the error is about the user's last line."""
    last = traceback
    while traceback.tb_next:
        traceback = traceback.tb_next
        if _PACKAGE not in Path(traceback.tb_frame.f_code.co_filename).parents:
            last = traceback
    last.tb_next = None


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Fails the test with the message of a broker or usage error, and without a traceback."""
    try:
        yield
    except (BrokerError, UsageError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
