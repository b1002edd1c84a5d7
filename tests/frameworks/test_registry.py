"""How job frameworks are found, and what another package gets by registering one."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import queuelag_tiny

import pytest_queuelag
from pytest_queuelag import UsageError, broker_api, framework_api
from pytest_queuelag.brokers.rabbitmq.clients.job_kind import jobs_of
from pytest_queuelag.brokers.redis.kinds import QueueKind
from pytest_queuelag.frameworks import registry
from pytest_queuelag.prometheus.dialects import assumed_sources
from tests.support.paths import ROOT
from tests.support.wording import raises, snapshot

TINY = Path(queuelag_tiny.__file__).parent


@pytest.fixture
def registered_with(monkeypatch, tmp_path):
    """Gives the frameworks that are found if only one distribution is installed, which has these entry points."""

    def registered(entry_points):
        (metadata := tmp_path / "example-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Name: example\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[{registry.ENTRY_POINTS}]\n{entry_points}\n")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(tmp_path)])
            return registry.registered.__wrapped__()

    return registered


def test_the_packages_entry_points_are_the_built_in_frameworks():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][registry.ENTRY_POINTS]
    assert declared == {name: f"pytest_queuelag.frameworks.{name}:FRAMEWORK" for name in registry.BUILT_IN}


@pytest.mark.parametrize("entry_points", ["", "celery = pytest_queuelag.frameworks.moved:X"], ids=["missing", "stale"])
def test_the_built_in_frameworks_are_found_whatever_the_metadata_says(registered_with, entry_points):
    assert tuple(registered_with(entry_points)) == registry.BUILT_IN


@pytest.mark.parametrize(("name", "value"), [("celery", "FRAMEWORK"), ("list", "FRAMEWORK"), ("other", "Framework")])
def test_an_entry_point_with_a_taken_name_or_without_a_framework_is_refused(registered_with, name, value):
    with raises(UsageError):
        registered_with(f"{name} = queuelag_tiny:{value}")


def test_a_class_that_is_no_kind_of_queue_is_refused(monkeypatch):
    wrong = registry.Framework(kinds={"redis": "queuelag_tiny.outcomes:TinyReader"})
    monkeypatch.setattr(registry, "registered", lambda: {"tiny": wrong})
    with raises(UsageError):
        registry.kinds_on("redis", QueueKind)


@pytest.mark.parametrize("options", [{"kind": "tiny"}, {"task": "store"}], ids=["kind", "task"])
def test_rabbitmq_offers_only_the_frameworks_that_run_on_it(options):
    with raises(UsageError):
        jobs_of("orders", **options)


def test_an_added_frameworks_exporter_is_named():
    (source,) = assumed_sources(["tiny_jobs_waiting"])
    snapshot(source)


def test_the_tiny_framework_imports_only_the_exported_interface():
    nodes = [node for path in TINY.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    ours = {name for name in modules if name.startswith(("pytest_queuelag", "tests"))}
    assert ours == {"pytest_queuelag.framework_api"}


def test_every_exported_name_loads_and_is_documented():
    section = (ROOT / "docs/reference/extending.md").read_text().partition("## Adding a job framework")[2]
    assert [n for n in framework_api.__all__ if not (getattr(framework_api, n) and f"`{n}`" in section)] == []


@pytest.mark.parametrize(
    ("api", "other"),
    [(framework_api, pytest_queuelag), (broker_api, pytest_queuelag), (broker_api, framework_api)],
    ids=lambda module: module.__name__,
)
def test_no_exported_name_has_another_meaning_in_the_package(api, other):
    """lazy_loader keeps each loaded name on the package, where it would replace a public one."""

    def imports(module):
        nodes = ast.parse(Path(module.__file__).with_suffix(".pyi").read_text()).body
        return {alias.name: node.module for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}

    public, exported = imports(other), imports(api)
    assert [name for name, module in exported.items() if public.get(name, module) != module] == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("", {"queuelag_tiny.queue", "msgspec", "numpy", "pika", "redis"}),
        ("import pytest_queuelag.brokers.rabbitmq.cluster", {"redis"}),
        ("[resolve_name(each.exporter_metrics) for each in found.values() if each.exporter_metrics]", {"redis"}),
    ],
    ids=["registry", "rabbitmq", "exporters"],
)
def test_no_client_is_imported_before_it_is_needed(code, unwanted):
    script = f"""import sys; sys.path.append({str(TINY.parent)!r})
from pkgutil import resolve_name
from pytest_queuelag.frameworks.registry import registered
assert "tiny" in (found := registered())
{code}
print(*sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True, timeout=120)
    assert not unwanted & set(done.stdout.split())
