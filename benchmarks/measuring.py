"""What the benchmarks share: runs that leave no files, and the time that processes take."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from pytest_queuelag import Queuelag
from pytest_queuelag.recording.entries import Origin
from pytest_queuelag.runtime.processes.state_dir import own_state_dir

REPEATS = 5
SIZES = {"usual": 1, "ten times": 10}


class NoOutput:
    origin = Origin()

    def next_stem(self):
        return own_state_dir().resource_dir("output") / "run"  # it goes with this process

    def progress(self, *_):
        pass

    recorded = concluded = progress

    def judged(self, *_):
        return ""


def quiet_queuelag():
    return Queuelag(NoOutput())


def tree(pid=None):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def cpu_seconds(pid=None):
    total = 0.0
    for process in tree(pid):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def command(folder, module, *arguments, exit_codes=(0, 3), **env):
    """Runs a module in a new process, and gives its wall time and its CPU time."""
    began, before = time.monotonic(), os.times()
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, **env},
        capture_output=True,
        timeout=300,
    )
    assert done.returncode in exit_codes, done
    return {"wall": round(time.monotonic() - began, 2), "cpu": round(sum(os.times()[2:4]) - sum(before[2:4]), 2)}
