"""Whether Kafka `Workers` that do no work keep up with our own publisher. See docs/performance.md."""

from statistics import median

import pytest

from pytest_queuelag import Workers, keyed, preload

from . import results
from .measuring import REPEATS, quiet_queuelag
from .test_speed import flat_out

SECONDS = 3  # of the publisher's best, which the workers then take
MESSAGES = {"kafka_workers_vs_publisher": 1000, "kafka_workers_vs_publisher_keyed": keyed(1000, keys=50_000, skew=0.8)}


@pytest.mark.parametrize("key", MESSAGES)
def test_kafka_workers(kafka_cluster, key):
    """The publisher and the workers take turns, each on a new topic."""
    published, consumed = [], []
    for _ in range(REPEATS):
        rate, _ = flat_out(kafka_cluster.queue("orders"), MESSAGES[key])
        kafka_cluster.reset()
        count = round(SECONDS * rate)
        run = quiet_queuelag().run(kafka_cluster.queue("orders"), preload(count), Workers(4), messages=MESSAGES[key])
        kafka_cluster.reset()
        assert run.counts.processed == count
        published.append(round(rate))
        consumed.append(round(count / run.drain_time()))
    results.record(key, median(consumed) / median(published), published=published, consumed=consumed)
