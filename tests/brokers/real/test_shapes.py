"""Starting clusters: other sizes and settings, and what happens when that goes wrong."""

import docker
import pytest

from pytest_queuelag import BrokerError, Workers, checks, preload, steady
from pytest_queuelag.run.clusters import Clusters
from pytest_queuelag.runtime.nodes.engine import LABEL
from pytest_queuelag.runtime.processes.state_dir import StateDir
from pytest_queuelag.settings import Settings
from tests.support import plain_clients

SMALL_MESSAGES = {"rabbitmq": {"max_message_size": 1000}, "kafka": {"message.max.bytes": 1000}}


def containers():
    """Returns the containers of RabbitMQ and Kafka, including those of the other lanes."""
    client = docker.from_env()
    try:
        return client.containers.list(all=True, ignore_removed=True, filters={"name": ["rabbit", "kafka"]})
    finally:
        client.close()


def test_ports_are_published_on_loopback_only(broker_cluster):
    ours = [c for c in containers() if c.attrs["Config"]["Hostname"] in {n.name for n in broker_cluster.nodes}]
    bindings = [binding for c in ours for bound in c.ports.values() for binding in bound or ()]

    assert len(ours) >= 3
    assert {binding["HostIp"] for binding in bindings} == {"127.0.0.1"}


@pytest.mark.queuelag(nodes=1, config=SMALL_MESSAGES)
def test_one_node_with_its_own_settings(broker_cluster, queuelag):
    small = queuelag.run(broker_cluster.queue("small"), preload(100), Workers(1))
    large = queuelag.run(broker_cluster.queue("large"), steady(2, "0.5s"), messages=5000, drain=0)

    assert len(broker_cluster.nodes) == 1
    small.expect(checks.nothing_lost(), checks.error_rate_below("1%"))
    assert large.counts.confirmed == 0
    assert [v.status for v in large.judge(checks.error_rate_below("1%"), checks.lag_below(10))] == ["fail"] * 2


@pytest.mark.queuelag(nodes=5)
def test_five_nodes(broker_cluster):
    orders = broker_cluster.queue("orders")
    plain_clients.put(orders, 10)

    assert len(broker_cluster.nodes) == 5
    assert orders.backlog().total == 10
    if broker_cluster.broker == "rabbitmq":
        assert len(orders.describe()["online"]) == 5


@pytest.mark.parametrize(("broker", "setting"), [("rabbitmq", "heartbeat"), ("kafka", "num.io.threads")])
def test_a_node_that_dies_at_boot_fails_with_its_log_and_leaves_nothing(
    queuelag_settings, broker, setting, monkeypatch
):
    made, make = [], StateDir.resource_dir
    monkeypatch.setattr(StateDir, "resource_dir", lambda *arguments: made.append(make(*arguments)) or made[-1])
    with pytest.raises(BrokerError, match=rf"(?s)\w+1 died.*{setting}"):
        Clusters(queuelag_settings).get(broker, nodes=1, config={setting: "plenty"})
    assert made
    assert not {container.labels.get(LABEL) for container in containers()} & {folder.name for folder in made}


def test_an_image_that_cannot_be_had_is_named_with_its_flag():
    with pytest.raises(BrokerError, match=r"Not-An-Image .*--queuelag-BROKER-image"):
        Clusters(Settings(kafka_image="Not-An-Image")).get("kafka")
