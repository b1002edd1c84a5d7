"""Real consumers, unchanged, against their own logs."""

import sys
import threading
import time
import uuid

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from pytest_queuelag import Command, Container, Message, Output, checks, preload, steady
from pytest_queuelag.analysis.measures.messages.drain import drain_of
from tests.support import plain_clients
from tests.support.judging import fails, statuses
from tests.support.paths import PROGRAMS


def order(number):
    return {"order": number}


class OwnLog:
    def __init__(self, folder):
        self.path = folder / "own.log"
        self.path.touch()

    def ids(self):
        return [line.split()[0] for line in self.path.read_text().splitlines()]

    def compare(self, run, began, rate):
        """Message n was due n / rate after the load began."""
        numbers, taken = np.loadtxt(self.path).T
        p99 = np.percentile(taken - began - numbers / rate, 99)
        assert p99 > 2
        assert run.time_lag.percentile(99) == approx(p99, rel=0.1, abs=run.time_lag.resolution)
        drained = taken.max() - began - run.phases[-1].end
        assert run.drain_time() == (None if run.counts.lost else approx(drained, abs=run.time_lag.resolution + 1))
        assert run.throughput() == approx((taken < began + run.phases[-1].end).sum() / run.phases[-1].end, rel=0.15)


def overload(queuelag, queue, rate, seconds, consumers, log, messages=order, **options):
    with queuelag.start(queue, steady(rate, seconds), consumers, messages, **options) as live:
        began = time.monotonic()
    log.compare(live.recording, began, rate)
    return live.recording


def test_a_celery_worker(rabbitmq_cluster, queuelag, tmp_path):
    log = OwnLog(tmp_path)
    worker = Command(
        [
            sys.executable,
            "-m",
            "celery",
            "-A",
            "celery_app",
            "worker",
            "-c",
            "2",
            "--without-gossip",
            "--without-mingle",
        ],
        env={"BROKER_URL": "${QUEUELAG_URL}", "OWN_LOG": log.path, "PYTHONDONTWRITEBYTECODE": 1},
        cwd=PROGRAMS,
    )

    def task(number):
        return Message([[number], {}, {}], headers={"task": "handle", "id": str(uuid.uuid4()), "retries": 0})

    orders = rabbitmq_cluster.queue("orders", type="classic")
    # Three times what the pool can finish, so that no wait for a core on a busy host can explain the growth.
    run = overload(queuelag, orders, 60, 5, worker, log, task, witness=log.ids)

    run.expect(checks.nothing_lost(), checks.no_duplicates(), checks.drains_within("30s"), checks.time_lag_below("30s"))
    fails(run, checks.lag_bounded())
    (verdict,) = run.judge(checks.time_lag_below("1s"))
    assert (verdict.status, verdict.evidence) == ("fail", "deliveries")
    (finding,) = run.findings
    assert finding.code == "under_capacity"
    assert (finding.numbers["arrival"], finding.numbers["consumers"]) == (approx(60, rel=0.02), 1)


def test_an_aio_pika_consumer_with_an_output_queue_as_witness(rabbitmq_cluster, queuelag, tmp_path, pytestconfig):
    log = OwnLog(tmp_path)
    orders, shipped = rabbitmq_cluster.queue("orders"), rabbitmq_cluster.queue("shipped")
    program = Command([sys.executable, PROGRAMS / "aio_pika_consumer.py"], env={"OWN_LOG": log.path, "LOSE": "yes"})
    output = Output(shipped, id=lambda message: message.json()["order"])
    run = overload(queuelag, orders, 150, 4, program, log, witness=output)

    assert (run.counts.processed, run.counts.lost) == (588, 12)
    (verdict,) = run.judge(checks.nothing_lost())
    assert (verdict.status, verdict.evidence) == ("fail", "outcomes")
    assert not run.curves.balance.by_the_broker
    fails(run, checks.end_to_end_below("1s", percentile=90))
    assert statuses(run, checks.end_to_end_below("30s", percentile=90), checks.in_order()) == ["pass", "pass"]
    kept = max(
        pytestconfig.rootpath.glob(".queuelag/test_an_aio_pika*/run-1-1-orders-1.log"), key=lambda p: p.stat().st_mtime
    )
    assert "connecting to amqp://queuelag:***@" in kept.read_text()


@pytest.mark.parametrize(("protocol", "commit_interval", "seconds"), [("classic", 5, 11), ("consumer", 1, 5)])
def test_a_confluent_consumer_with_auto_commit(kafka_cluster, queuelag, tmp_path, protocol, commit_interval, seconds):
    log = OwnLog(tmp_path)
    argv = [sys.executable, PROGRAMS / "confluent_consumer.py", protocol, str(commit_interval * 1000)]
    orders = kafka_cluster.queue("orders", partitions=1 if protocol == "classic" else 2)
    run = overload(queuelag, orders, 150, seconds, Command(argv, env={"OWN_LOG": log.path}), log)

    assert run.time_lag.resolution == approx(commit_interval + 0.2, abs=0.3)
    assert list(run.time_lag_by_partition) == list(range(orders.partitions))
    (verdict,) = run.judge(checks.time_lag_below("1m"))
    assert (verdict.status, verdict.evidence) == ("pass", "counters")
    assert run.curves.broker_commit_interval > 0
    assert statuses(run, checks.nothing_lost(), checks.drains_within("30s")) == ["inconclusive", "pass"]


def test_a_java_consumer_in_a_container_gets_a_preload(kafka_cluster, queuelag, queuelag_output):
    script = (
        "exec java -Xmx128m -XX:TieredStopAtLevel=1 -cp '/opt/kafka/libs/*' "
        "org.apache.kafka.tools.consumer.ConsoleConsumer "
        "--bootstrap-server $QUEUELAG_BOOTSTRAP_SERVERS --topic $QUEUELAG_QUEUE --group $QUEUELAG_GROUP "
        "--consumer-property auto.commit.interval.ms=$INTERVAL"
    )
    consumer = Container(kafka_cluster.shape.image, command=["sh", "-c", script], env={"INTERVAL": 200})
    log = queuelag_output.folder / "run-1-1-orders-1.log"
    log.unlink(missing_ok=True)

    def printed():
        return [line for line in log.read_text().splitlines() if line.isdecimal()] if log.exists() else []

    run = queuelag.run(kafka_cluster.queue("orders"), [preload(50), steady(50, "1s")], consumer, str, witness=printed)

    run.expect(checks.nothing_lost(), checks.drains_within("20s"))
    assert run.counts.processed == 100


def test_a_container_gets_an_address_that_works_from_inside_and_its_exit_is_reported(rabbitmq_cluster, queuelag):
    script = (
        'a=${QUEUELAG_URL#*@}; a=${a%/*}; exec 3<>/dev/tcp/${a%:*}/${a#*:} && printf "12345678" >&3 && '
        'echo "the broker says $(head -c4 <&3)"; sleep 1; exit 7'
    )
    consumer = Container(rabbitmq_cluster.shape.image, command=["bash", "-c", script], ready="says AMQP")
    run = queuelag.run(rabbitmq_cluster.queue("orders"), steady(10, "2s"), consumer)

    (verdict,) = run.judge(checks.lag_below(1000))
    assert (verdict.status, "with 7" in verdict.message) == ("fail", True)
    assert "consumer_exited" in {event.kind for event in run.events}
    (verdict,) = run.judge(checks.nothing_lost())
    assert (verdict.status, "the broker says AMQP" in verdict.message) == ("fail", True)


@pytest.mark.parametrize("rejects", [False, True])
def test_with_no_consumers_given_something_else_is_watched(rabbitmq_cluster, queuelag, rejects):
    orders, done = rabbitmq_cluster.queue("orders"), threading.Event()

    def poll():
        with plain_clients.amqp_channel(orders.url) as channel:
            while not done.wait(0.005):
                if method := channel.basic_get("orders")[0]:
                    channel.basic_reject(method.delivery_tag, False) if rejects else channel.basic_ack(
                        method.delivery_tag
                    )

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        run = queuelag.run(orders, steady(20, "2s"))
    finally:
        done.set()
        poller.join()

    if rejects:
        fails(run, checks.drains_within("5s"))
        assert drain_of(run.curves, None).dropped == 40
        return
    run.expect(checks.drains_within("5s"), checks.time_lag_below("3s"), checks.consumers_progress())
    assert (run.findings, run.counts.lost) == ([], None)  # the broker sees no consumer, and still nothing is amiss
