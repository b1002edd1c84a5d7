"""Measures capacity searches and baselines, for docs/reference/performance.md."""

import time

import pytest

from pytest_queuelag import Workers, preload, steady
from pytest_queuelag.analysis.baseline.comparison import compare
from pytest_queuelag.analysis.baseline.file import TOLERANCE
from pytest_queuelag.analysis.baseline.measures import entry_of, of_run

from . import results


@pytest.mark.parametrize("options", [{}, {"start": 100}], ids=["aimed", "from-100"])
def test_four_workers(broker_cluster, queuelag, options, request):
    """A start of 100 keeps the search from aiming by the workers' known pace."""
    began = time.monotonic()
    found = queuelag.capacity(broker_cluster.queue("orders"), Workers(4, work="10ms"), **options)
    seconds = time.monotonic() - began
    print(f"\n{found.message}, {seconds:.0f} s:", [(trial.rate, trial.status) for trial in found.trials])
    bracket, trials = (found.low, found.high), [(trial.rate, trial.duration, trial.status) for trial in found.trials]
    results.record(f"capacity_seconds[{request.node.callspec.id}]", round(seconds, 1), bracket=bracket, trials=trials)

    assert seconds < 120
    assert len(found.trials) <= 6
    assert 380 <= found.rate <= 400
    assert found.limit == "consumers"


def test_the_gate_passes_ten_reruns_and_fails_a_slower_consumer(broker_cluster, queuelag):
    orders = broker_cluster.queue("orders")

    def measured(load, work="10ms"):
        return {"test": entry_of([of_run(queuelag.run(orders, load, Workers(4, work=work)))], [])}

    backlog = preload(2000)
    baseline = measured(backlog)
    reruns = [compare(baseline, measured(backlog), TOLERANCE) for _ in range(10)]
    slower = compare(baseline, measured(backlog, "11.5ms"), TOLERANCE)
    for n, change in enumerate(slower.changes):
        again = [rerun.changes[n].current for rerun in reruns]
        print(
            f"\n{broker_cluster.broker}: reruns {min(again)} to {max(again)}; slower: {change.status}, {change.message}"
        )
    light = measured(steady(100, "1s"))
    tiny = compare(light, measured(steady(100, "1s")), TOLERANCE)
    print([change.message for change in tiny.changes])

    assert [comparison.status for comparison in (*reruns, tiny)] == ["pass"] * 11
    assert slower.status == "fail"
