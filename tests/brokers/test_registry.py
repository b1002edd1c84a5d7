"""How brokers are found, and what another package gets by registering one."""

import ast
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import queuelag_memory

from pytest_queuelag import UsageError, broker_api, brokers
from tests.support.outputs import ONLY_US
from tests.support.paths import ROOT
from tests.support.wording import raises

MEMORY = Path(queuelag_memory.__file__).parent


@pytest.fixture
def with_memory(monkeypatch):
    """Lets subprocesses find the in-memory broker."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(MEMORY.parent)]))


@pytest.fixture
def registered_with(monkeypatch, tmp_path):
    """The brokers that are found if only one distribution is installed, which has these entry points."""

    def registered(entry_points):
        (metadata := tmp_path / "example-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Name: example\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[{brokers.ENTRY_POINTS}]\n{entry_points}\n")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(tmp_path)])
            return brokers.registered.__wrapped__()

    return registered


def test_the_packages_entry_points_are_the_built_in_brokers():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][brokers.ENTRY_POINTS]
    assert declared == {name: f"pytest_queuelag.brokers.{name}:BROKER" for name in brokers.BUILT_IN}


@pytest.mark.parametrize(
    "entry_points",
    ["", "kafka = pytest_queuelag.brokers.kafka:BROKER", "kafka = pytest_queuelag.brokers.moved:BROKER"],
    ids=["missing", "partial", "stale"],
)
def test_the_built_in_brokers_are_found_whatever_the_metadata_says(registered_with, entry_points):
    assert tuple(registered_with(entry_points)) == brokers.BUILT_IN


@pytest.mark.parametrize("entry_point", ["kafka = queuelag_memory:BROKER", "other = queuelag_memory:Setting"])
def test_an_entry_point_with_a_taken_name_or_without_a_broker_is_refused(registered_with, entry_point):
    with raises(UsageError):
        registered_with(entry_point)


def test_an_added_broker_has_its_url_scheme():
    assert brokers.broker_at("memory://127.0.0.1:1") == "memory"
    with raises(UsageError):
        brokers.broker_at("memories://127.0.0.1:1")


def test_the_memory_broker_imports_only_the_exported_interface():
    nodes = [node for path in MEMORY.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name for name in modules if name.startswith(("pytest_queuelag", "tests"))} == {"pytest_queuelag.broker_api"}


def test_every_exported_name_loads_and_is_documented():
    page = (ROOT / "docs/reference/extending.md").read_text()
    assert [name for name in broker_api.__all__ if not (getattr(broker_api, name) and f"`{name}`" in page)] == []


@pytest.mark.parametrize("module", ["cluster", "topology.queue"])
def test_kafkas_client_loads_without_a_warning(module):
    command = [sys.executable, "-Werror", "-c", f"import pytest_queuelag.brokers.kafka.{module}"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120).stderr == ""


def test_an_added_broker_keeps_pytests_start_light(pytester, with_memory):
    pytester.makepyfile("""
        import sys

        def test(queuelag_settings):
            assert queuelag_settings.memory_url == "memory://127.0.0.1:1"
            heavy = {"queuelag_memory.cluster", "msgspec", "psutil", "numpy", "pika", "kafka", "redis", "boto3"}
            assert not heavy & set(sys.modules)
    """)
    result = pytester.runpytest_subprocess(*ONLY_US, "--queuelag-memory-url=memory://127.0.0.1:1", timeout=120)
    result.assert_outcomes(passed=1)


def test_overriding_queuelag_settings_points_an_added_brokers_fixture_at_a_url(pytester, with_memory, memory_broker):
    memory_broker.queue("theirs")
    pytester.makepyfile(f"""
        import dataclasses, pytest

        @pytest.fixture(scope="session")
        def queuelag_settings(queuelag_settings):
            return dataclasses.replace(queuelag_settings, memory_url="{memory_broker.url}")

        def test(memory_broker):
            assert memory_broker.attach("theirs").backlog().total == 0
    """)
    pytester.runpytest_subprocess(*ONLY_US, timeout=120).assert_outcomes(passed=1)


def test_xdists_workers_each_have_an_unshared_broker_and_take_no_turns(pytester, with_memory):
    pytester.makepyfile("""
        import os, pathlib
        from pytest_queuelag.waiting import wait_for

        def test(memory_broker):
            memory_broker.queue("orders")
            pathlib.Path(f"{os.getpid()}.port").write_text(memory_broker.url.rpartition(":")[2])
            assert wait_for("the other worker", lambda: len(list(pathlib.Path().glob("*.port"))) == 2, timeout=60)
    """)
    result = pytester.runpytest_subprocess(*ONLY_US, "-p", "xdist.plugin", "-n2", "--dist=each", timeout=120)

    result.assert_outcomes(passed=2)
    result.stdout.no_fnmatch_line("*broker nodes run*")
    assert len({path.read_text() for path in pytester.path.glob("*.port")}) == 2
