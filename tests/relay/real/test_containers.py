"""Containers that reach their broker through the relay."""

import os

import pytest

from pytest_queuelag import Container, UsageError, checks, steady
from pytest_queuelag.runtime.nodes.host_network import is_refused, own_network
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


FROM_A_FILE = """
import os, runpy
os.environ["QUEUELAG_URL"] = open("/etc/shop/url").read()
open("/out/seen", "w").write(os.environ["FROM_FILE"] + os.environ["FROM_BOTH"])
runpy.run_path("/programs/bare_amqp_consumer.py", run_name="__main__")
"""


def test_a_container_is_configured_by_a_file_a_file_of_variables_and_volumes(rabbitmq_cluster, queuelag, tmp_path):
    (tmp_path / ".env").write_text("FROM_FILE=a\nFROM_BOTH=b\n")
    image, orders = os.environ["QUEUELAG_PYTHON_IMAGE"], rabbitmq_cluster.queue("orders", type="classic")
    url = "amqp://${QUEUELAG_USER}:${QUEUELAG_PASSWORD}@${QUEUELAG_HOST}:${QUEUELAG_PORT}/"
    with echo_server() as port:
        api = queuelag.proxy(LOOPBACK, port, for_containers=True)
        consumer = Container(
            image,
            command=["python", "-c", FROM_A_FILE],
            env={"ECHO": f"{api.host}:{api.port}", "FROM_BOTH": "c"},
            env_file=tmp_path / ".env",
            files={"/etc/shop/url": url},
            volumes={PROGRAMS: "/programs:ro", tmp_path: "/out"},
        )
        run = queuelag.run(orders, steady(20, "0.5s"), consumer)
    assert (run.consumers[0].acknowledged, (tmp_path / "seen").read_text()) == (10, "ac")

    with pytest.raises(UsageError, match="lies in the volume"):
        queuelag.run(orders, steady(1, 1), Container(image, files={"/out/seen": ""}, volumes={tmp_path: "/out"}))
    assert (tmp_path / "seen").read_text() == "ac"


def test_an_engine_without_host_networking_is_noticed():
    """A bridge stands in for Docker Desktop's virtual machine: on either, a container's loopback is not ours."""
    image = os.environ["QUEUELAG_PYTHON_IMAGE"]
    assert (is_refused(image, own_network()), is_refused(image, "bridge")) == (False, True)
