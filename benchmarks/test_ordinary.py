"""What the harness costs in an ordinary test: one node, a `Command` that does no work, and a function witness."""

import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from pytest_queuelag import Command, checks, steady
from pytest_queuelag.run.sampling.sampler import Sampler
from pytest_queuelag.runtime.nodes.engine import LABEL, engine

from . import results
from .measuring import cpu_seconds, tree

pytestmark = pytest.mark.queuelag(nodes=1)

CONSUMER, BARE = (str(Path(__file__).parent / "peers" / name) for name in ("no_work.py", "bare.py"))
SETTLING, MEASURED = 1, 6  # seconds of load before the CPU is first read, and until it is read again


@pytest.fixture(params=["rabbitmq", "kafka"])
def cluster(request):
    return request.getfixturevalue(f"{request.param}_cluster")


def ordinary(queuelag, queue, load, folder):
    (log := folder / f"{queue.name}.log").touch()
    consumer = Command([sys.executable, CONSUMER], env={"OWN_LOG": log})
    return queuelag.start(queue, load, consumer, str, witness=lambda: log.read_text().split())


def cores_of(clocks, live, seconds):
    """The share of a core that each of these clocks of CPU time shows while the run goes on for so long."""
    before, began = [clock() for clock in clocks], time.monotonic()
    live.wait(seconds)
    took = time.monotonic() - began
    return [(clock() - earlier) / took for clock, earlier in zip(clocks, before, strict=True)]


def cpu_seconds_of(container):
    """Docker counts nanoseconds, where a process's own counts have steps of 10 ms."""
    return container.stats(stream=False, one_shot=True)["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9


def test_the_share_of_a_core_and_the_time_beyond_the_load(cluster, queuelag, tmp_path):
    """The harness is pytest and all its children but the consumer. The first run also starts the fork servers."""
    beyond = []
    for rate, seconds in ((10, 1), (25, SETTLING + MEASURED), (200, SETTLING + MEASURED)):
        began = time.monotonic()
        with ordinary(queuelag, cluster.queue(f"orders-{rate}"), steady(rate, seconds), tmp_path) as live:
            starting = time.monotonic() - began
            if seconds > SETTLING:
                (consumer,) = [process.pid for process in tree() if CONSUMER in process.cmdline()]
                live.wait(SETTLING)
                everything, its_own = cores_of([cpu_seconds, partial(cpu_seconds, consumer)], live, MEASURED)
                key = f"{cluster.broker}_harness_cores_at_{rate}"
                results.record(key, everything - its_own, consumer=round(its_own, 4))
        live.recording.expect(checks.nothing_lost(), checks.no_duplicates(), checks.time_lag_below("5s"))
        beyond.append({"all": round(time.monotonic() - began - seconds, 2), "before": round(starting, 2)})
    first, *later = beyond
    results.record(
        f"{cluster.broker}_seconds_beyond_the_load", max(run["all"] for run in later), runs=later, first=first
    )


@pytest.mark.parametrize("rate", [25, 200])
def test_the_floor(rate):
    cores = subprocess.check_output([sys.executable, BARE, str(rate), "3"], timeout=30)
    results.record(f"bare_cores_at_{rate}", float(cores))


def test_what_sampling_costs_the_broker(cluster, queuelag, tmp_path, monkeypatch):
    """All readings of the broker go off and on in one run, since a broker's CPU drifts as it warms up."""
    sampling, make = threading.Event(), Sampler.__init__

    def switched(self, interval, sample, on_error):
        make(self, interval, lambda: sampling.is_set() and sample(), on_error)

    monkeypatch.setattr(Sampler, "__init__", switched)
    (node,) = engine().containers.list(filters={"label": f"{LABEL}={cluster.runtime.resource_dir.name}"})
    turns, cores = [True, False, False, True] * 3, {True: 0.0, False: 0.0}
    sampling.set()
    with ordinary(queuelag, cluster.queue("orders"), steady(25, SETTLING + len(turns)), tmp_path) as live:
        live.wait(SETTLING)
        for on in turns:
            sampling.set() if on else sampling.clear()
            cores[on] += cores_of([partial(cpu_seconds_of, node)], live, 1)[0] / turns.count(on)
    live.recording.expect(checks.nothing_lost())
    figures = {"sampled": round(cores[True], 4), "not_sampled": round(cores[False], 4)}
    results.record(f"{cluster.broker}_cores_for_sampling", cores[True] - cores[False], **figures)
