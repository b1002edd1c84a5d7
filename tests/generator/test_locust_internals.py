"""Says which of locust's internals has moved. The checks run in a process of their own, which locust may patch."""

import inspect
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from pytest_queuelag.generator.locust import internals


def test_locust_still_has_the_internals_that_we_use():
    script = Path(__file__).with_name("locust_checks.py")
    done = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True, timeout=180)
    failures = json.loads(done.stdout)

    assert set(failures) == {name for name, _ in inspect.getmembers(internals, inspect.isfunction)}
    moved = [f"internals.{name}():\n{why}" for name, why in failures.items() if why]
    assert not moved, "\n".join([f"These do not fit locust {version('locust')}.", *moved])
