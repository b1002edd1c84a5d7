"""Finds out whether locust's pytest plugin, which takes --host and -H, stops pytest in the current folder."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..runtime.nodes.base import Need

CURE = (
    "locust's pytest plugin takes this option, and so does this project, which stops pytest. Add `-p no:locust` to "
    "`addopts` in pytest's configuration. queuelag does not use that plugin."
)
DEPTH = 4  # of the folders in which to look for a conftest.py
TIMEOUT = 60


def need() -> Need:
    """Asks pytest itself, with the conftest files that may add the option. That imports them, but no test."""
    conftests = [path for depth in range(DEPTH) for path in Path().glob(f"{'[!.]*/' * depth}conftest.py")]
    folders = [str(path.parent) for path in conftests if _may_add_option(path)]
    found = "no conftest.py here clashes with locust's pytest plugin"
    if folders:
        command = [sys.executable, "-m", "pytest", "--help", *folders]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            return Need("--host", f"not checked, as `pytest --help` took over {TIMEOUT} s", CURE)
        if re.search(r"(option names|conflicting option).*(--host|-H)(?![\w-])", done.stderr + done.stdout):
            found = ""
        elif done.returncode or "could not load initial conftests" in done.stdout:
            found = "not checked, as pytest cannot load this project's conftest.py"
    return Need("--host", found, CURE)


def _may_add_option(conftest: Path) -> bool:
    with suppress(OSError):
        return re.search(rb"""["'](--host|-H)["']|pytest_plugins""", conftest.read_bytes()) is not None
    return False
