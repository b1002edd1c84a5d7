"""Containers that reach their broker through the relay."""

import os

from pytest_queuelag import Container, checks, steady
from tests.relay.test_network_faults import ride_out
from tests.support.judging import fails
from tests.support.paths import PROGRAMS
from tests.support.tcp import LOOPBACK, echo_server


def test_on_rabbitmq_with_a_dependency(rabbitmq_cluster, queuelag):
    with echo_server() as port:
        api = queuelag.proxy(LOOPBACK, port, for_containers=True)
        command = ["python", "-c", (PROGRAMS / "bare_amqp_consumer.py").read_text()]
        consumer = Container(
            os.environ["QUEUELAG_PYTHON_IMAGE"], command=command, env={"ECHO": f"{api.host}:{api.port}"}
        )
        with api.delayed("20ms"):
            run = queuelag.run(rabbitmq_cluster.queue("orders", type="classic"), steady(20, "2s"), consumer)

    verdicts = run.expect(checks.in_order(), checks.time_lag_below("30s"))
    assert [verdict.evidence for verdict in verdicts] == ["deliveries"] * 2
    (copy,) = run.consumers
    assert (copy.delivered, copy.acknowledged, copy.prefetch, copy.reconnects) == (40, 40, 7, 0)
    assert run.handling_time.percentile(50) >= 0.02
    assert copy.memory > 10**6


def test_on_kafka_where_no_broker_can_be_reached_past_the_relay(kafka_cluster, queuelag):
    script = (
        "exec java -Xmx128m -XX:TieredStopAtLevel=1 -cp '/opt/kafka/libs/*' "
        "org.apache.kafka.tools.consumer.ConsoleConsumer "
        "--bootstrap-server $QUEUELAG_BOOTSTRAP_SERVERS --topic $QUEUELAG_QUEUE --group $QUEUELAG_GROUP "
        "--consumer-property auto.commit.interval.ms=100 --consumer-property reconnect.backoff.max.ms=100"
    )
    consumer = Container(kafka_cluster.shape.image, command=["sh", "-c", script])
    with queuelag.start(kafka_cluster.queue("orders", partitions=3), steady(10, "5m"), consumer) as live:
        cut = ride_out(live, live.connections_cut())
        live.end_load()
    run = live.recording

    fails(run, checks.lag_below(15, during=cut))
    run.expect(checks.drains_within("60s"))
    (copy,) = run.consumers
    assert (copy.partitions, copy.commits > 0) == ((0, 1, 2), True)
