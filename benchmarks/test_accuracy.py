"""The figures of docs/reference/performance.md. Run with: pytest benchmarks/test_accuracy.py -s"""

import numpy as np
import pytest

from pytest_queuelag import Workers, preload, steady
from pytest_queuelag.recording.entries import Sent


def show(cluster, **figures):
    print(f"\n{cluster.broker}:", ", ".join(f"{name} {value:.4g}" for name, value in figures.items()))


@pytest.mark.parametrize("repeat", range(3))
def test_5000_a_second(broker_cluster, queuelag, repeat):
    run = queuelag.run(broker_cluster.queue("orders"), steady(5000, "10s"), drain=0)
    at, sent = np.array([(report.at, report.sent) for report in run.history.all(Sent) if report.at < 10]).T
    each_second = np.diff(np.interp(np.arange(10), at, sent))

    assert run.counts.confirmed == 50_000
    show(
        broker_cluster,
        rate=(sent[-1] - sent[0]) / (at[-1] - at[0]),
        worst_second_percent=np.abs(each_second / 5000 - 1).max() * 100,
        p99_publish_latency=run.publish_latency.percentile(99),
    )


@pytest.mark.parametrize("work", [0.01, 0.002])
def test_worker_capacity(broker_cluster, queuelag, work):
    run = queuelag.run(broker_cluster.queue("orders"), [preload(25_000), steady(10, "8s")], Workers(4, work), drain=0)

    assert run.backlog.final > 0
    show(broker_cluster, expected=4 / work, measured=run.throughput())
