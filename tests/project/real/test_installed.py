"""The product as a newcomer gets it: installed in a new environment, and used as the docs say."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from pytest_queuelag.brokers import BUILT_IN
from tests.support.pages import blocks_of
from tests.support.paths import ROOT

from .test_compose import PROGRAM as COMPOSE

TOOLS = Path(sys.executable).parent
PINS = ["pika==1.3.2", "numpy==1.26.4", "pytest==8.3.5", "testcontainers==4.9.0"]


def shell(folder, script, expected=0, **env):
    """With the folder's .venv active, if it has one. Python may write bytecode, so only a first command compiles."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHON"))}
    env = {**inherited, "PATH": os.pathsep.join(map(str, [folder / ".venv/bin", TOOLS, *os.get_exec_path()])), **env}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == expected, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def follow(page, folder, **env):
    """Write a page's files and run its commands, in order. The real output must have the start of each line shown."""
    said = ""
    for language, title, text in blocks_of(ROOT / "docs" / page):
        if title:
            (folder / title).parent.mkdir(exist_ok=True)
            (folder / title).write_text(text)
        elif language == "sh":
            said = shell(folder, text, 1 if "# exits 1" in text else 0, **env)
        elif not language:
            for line in re.findall(r"^\S.*", text, re.MULTILINE):
                assert wording(" ".join(line.split()[:3])) in wording(said), said
    return said


def wording(text):
    """The text without its figures and paths, which differ from run to run."""
    return " ".join(re.sub(r"\S*\.queuelag/\S+|\d[\d,.]*", "#", text).split())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("pytest_queuelag", "compose", "examples", "locustfiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("node_modules"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shell(folder, "git init -q; git add .; git -c user.name=- -c user.email=test@localhost commit -qm copy")
    return folder


def test_the_tutorial_from_a_git_url(source, rabbitmq_cluster, tmp_path):
    # uv has the dependencies in its cache, where pip would take a minute.
    shell(tmp_path, f"python -m venv --without-pip .venv; uv pip install -q -p .venv pip -r {source}/pyproject.toml")
    said = follow("tutorial.md", tmp_path, SOURCE=source.as_uri(), QUEUELAG_RABBITMQ_URL=rabbitmq_cluster.url)

    assert "1 passed" in said


@pytest.fixture(scope="module")
def wheel(source):
    shell(source, "uv build -q --wheel")
    (built,) = source.glob("dist/*.whl")
    return built


@pytest.fixture(scope="module")
def lowest(source, wheel, tmp_path_factory):
    """A .venv with the wheel and the lowest version that pyproject.toml allows of each dependency."""
    folder = tmp_path_factory.mktemp("lowest")
    wanted = f"--resolution lowest-direct --all-extras -r {source}/pyproject.toml {wheel}"
    shell(folder, f"python -m venv --without-pip .venv; uv pip install -q -p .venv {wanted}")
    return folder / ".venv"


def test_it_resolves_beside_a_projects_pins_and_changes_none(wheel, tmp_path):
    (tmp_path / "requirements.in").write_text("\n".join([*PINS, str(wheel)]))
    assert set(PINS) <= set(shell(tmp_path, "uv pip compile -q --no-annotate requirements.in").split())


def test_each_declared_minimum_is_what_gets_installed(lowest):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values()))
    installed = dict(line.partition("==")[::2] for line in shell(lowest.parent, "uv pip freeze -p .venv").splitlines())

    for requirement in declared:
        (minimum,) = [each.version for each in requirement.specifier if each.operator == ">="]
        assert Version(installed[requirement.name]) == Version(minimum), requirement


def test_the_starter_from_a_wheel_with_the_lowest_dependencies(wheel, lowest, kafka_cluster, tmp_path):
    """It starts its own RabbitMQ nodes, and so tries the lowest testcontainers too."""
    (tmp_path / ".venv").symlink_to(lowest)
    script = f"""
        queuelag init --compose
        queuelag init --broker kafka on_kafka
        QUEUELAG_BROKER={",".join(BUILT_IN)} queuelag doctor
        pytest --import-mode=importlib
    """
    said = shell(tmp_path, script, QUEUELAG_KAFKA_URL=kafka_cluster.url, DOCKER_AUTH_CONFIG='{"auths":{}}')

    assert "2 passed" in said
    assert "pytest-8.3.3" in said
    with zipfile.ZipFile(wheel) as packed:
        assert "pytest_queuelag/py.typed" in packed.namelist()
    for broker in BUILT_IN:
        files = f"-f compose/{broker}.yml -f compose/monitoring.yml --profile locust"
        config = shell(tmp_path, f"{' '.join(map(str, COMPOSE))} {files} config", QUEUELAG_PASSWORD="unused")
        mounted = [Path(path) for path in re.findall(r"source: (/.*)", config)]
        assert len(mounted) > 3
        assert all(path.exists() and path.is_relative_to(tmp_path) for path in mounted)


@pytest.mark.parametrize(
    ("page", "ending"), [("ci", "PASS +drain time is"), ("locust", '"status": "pass"'), ("capacity", "PASS .*45 msg/s")]
)
def test_the_pages_commands_with_the_lowest_dependencies(page, ending, lowest, rabbitmq_cluster, tmp_path):
    """The page on locust is a headless run."""
    (tmp_path / ".venv").symlink_to(lowest)
    url = rabbitmq_cluster.url
    assert re.search(ending, follow(f"reference/{page}.md", tmp_path, QUEUELAG_URL=url, QUEUELAG_RABBITMQ_URL=url))
