"""How long three nodes take to be ready for a test. See docs/reference/performance.md."""

import time
from contextlib import closing
from dataclasses import replace
from statistics import median

import psutil
import pytest

from pytest_queuelag.run.clusters import Clusters

from . import results
from .measuring import REPEATS


def machine_cpu_seconds():
    """Those of the whole machine, since containers and Docker's own work are not children of this process."""
    times = psutil.cpu_times()
    return times.user + times.system


@pytest.mark.parametrize("runtime", ["docker", "process"])
@pytest.mark.parametrize("broker", ["rabbitmq", "kafka"])
def test_three_nodes_start(queuelag_settings, broker, runtime):
    """The floor is the time that the start would take if it never left a core idle."""
    seconds, floors = [], []
    for _ in range(REPEATS):
        with closing(Clusters(replace(queuelag_settings, runtime=runtime))) as clusters:
            began, cpu = time.monotonic(), machine_cpu_seconds()
            assert len(clusters.get(broker).nodes) == 3
            seconds.append(round(time.monotonic() - began, 1))
            floors.append(round((machine_cpu_seconds() - cpu) / psutil.cpu_count(), 1))
    results.record(f"{broker}_{runtime}_start_seconds", median(seconds), seconds=seconds, floors=floors)
