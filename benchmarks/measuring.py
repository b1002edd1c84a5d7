"""What the benchmarks share: runs that leave no files, and the CPU time of process trees."""

from contextlib import suppress

import psutil

from pytest_queuelag import Queuelag
from pytest_queuelag.recording.entries import Origin
from pytest_queuelag.runtime.processes.state_dir import own_state_dir

REPEATS = 5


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
