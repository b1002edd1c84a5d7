"""A user's tests, for a pytest that runs in a container."""

import os
import socket
import sys
from contextlib import closing
from urllib.parse import urlsplit

import docker
import psutil
import pytest

from pytest_queuelag import Command, Container, checks, preload, steady

KAFKA_CONSUMER = """
import kafka, os
for _ in kafka.KafkaConsumer(
    os.environ["QUEUELAG_QUEUE"],
    bootstrap_servers=os.environ["QUEUELAG_BOOTSTRAP_SERVERS"],
    group_id=os.environ["QUEUELAG_GROUP"],
    auto_commit_interval_ms=200,
):
    pass
"""
REDIS_CONSUMER = 'exec redis-cli -u "$QUEUELAG_URL" -r -1 BRPOP "$QUEUELAG_QUEUE" 1'


@pytest.mark.queuelag(nodes=1)
def test_a_command_reaches_kafka_at_its_advertised_address(kafka_cluster, queuelag):
    consumer = Command([sys.executable, "-c", KAFKA_CONSUMER])
    run = queuelag.run(kafka_cluster.queue("orders"), steady(50, "1s"), consumer, drain="60s")

    assert (run.counts.confirmed, run.backlog.final) == (50, 0)


def test_a_killed_node_refuses_clients_and_returns_to_serve_a_container(redis_broker, queuelag):
    with redis_broker.nodes[0].killed(), pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(redis_broker.url).port))
    consumer = Container(os.environ["QUEUELAG_REDIS_IMAGE"], command=["sh", "-c", REDIS_CONSUMER])

    queuelag.run(redis_broker.queue("orders", kind="list"), preload(20), consumer, expect=checks.drains_within("60s"))


def test_no_port_is_published_or_open_beyond_loopback(redis_broker):
    label = f"pytest-queuelag={os.path.basename(redis_broker.blueprint.resource_dir)}"
    with closing(docker.from_env()) as client:
        (node,) = client.containers.list(filters={"label": label})
    listening = {each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN}

    assert not node.attrs["HostConfig"]["PortBindings"]
    assert ("127.0.0.1", urlsplit(redis_broker.url).port) in listening
    assert all(address.ip.startswith("127.") for address in listening)
