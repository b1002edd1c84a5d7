"""Whether `Workers` that do no work keep up with our own publisher. See docs/reference/performance.md."""

import pytest

from pytest_queuelag import Workers, keyed, preload

from .measuring import quiet_queuelag
from .rounds import compare
from .test_speed import flat_out, measured

SECONDS = 5  # of the publisher's best, which the workers then take
MESSAGES = {"": 1000, "_keyed": keyed(1000, keys=50_000, skew=0.8)}


def race(cluster, suffix):
    """The publisher and the workers take turns, each on a new queue."""
    published = []

    def publisher():
        published.append(measured(flat_out, MESSAGES[suffix], cluster)[""])
        return {"": published[-1]}

    def workers():
        count = round(SECONDS * published[0])
        run = quiet_queuelag().run(cluster.queue("orders"), preload(count), Workers(4), messages=MESSAGES[suffix])
        cluster.reset()
        assert run.counts.processed == count
        return {"": count / run.drain_time()}

    compare(f"{cluster.broker}_workers_vs_publisher", publisher, {suffix: workers})


@pytest.mark.parametrize("suffix", MESSAGES)
def test_kafka_workers(kafka_cluster, suffix):
    race(kafka_cluster, suffix)


def test_rabbitmq_workers(rabbitmq_cluster):
    race(rabbitmq_cluster, "")
