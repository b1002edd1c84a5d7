"""`queuelag doctor` in a project whose conftest adds --host, which locust's pytest plugin takes too."""

import re

import pytest

from pytest_queuelag.cli import host_option

CONFTEST = "def pytest_addoption(parser):\n    parser.addoption({!r})\n"


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:asyncio -p no:xdist")  # for speed
    return pytester


def test_doctor_gives_the_cure_and_the_cure_works(project, monkeypatch):
    monkeypatch.setenv("QUEUELAG_RABBITMQ_URL", "amqp://127.0.0.1")
    monkeypatch.setenv("QUEUELAG_BROKER", "rabbitmq")
    project.makeconftest(CONFTEST.format("--host"))
    project.makepyfile("def test_it(pytestconfig, queuelag_settings):\n    assert pytestconfig.option.host == 'mine'")
    assert project.runpytest_subprocess("--host=mine").ret != 0

    doctor = project.run("queuelag", "doctor")
    doctor.stdout.fnmatch_lines(["MISSING *--host: locust's pytest plugin*", "Not ready: *"])
    (cure,) = re.findall(r"Add `(.*?)` to `addopts`", " ".join(doctor.stdout.str().split()))
    project.makeini(f"[pytest]\naddopts = {cure}")

    project.runpytest_subprocess("--host=mine").assert_outcomes(passed=1)
    assert (doctor.ret, host_option.need().found[:14]) == (1, "no conftest.py")


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"src/tests/api/conftest": CONFTEST.format("--host")}, ""),
        ({"conftest": "pytest_plugins = ['options']", "options": CONFTEST.format("--host")}, ""),
        ({"conftest": "COMMAND = ['psql', '--host']"}, "no conftest.py here clashes with locust's pytest plugin"),
        ({"conftest": "import missing  # '--host'"}, "not checked, as pytest cannot load this project's conftest.py"),
    ],
)
def test_only_a_real_clash_counts_wherever_the_option_is_added(project, files, found):
    project.makepyfile(**files)
    assert host_option.need().found == found
