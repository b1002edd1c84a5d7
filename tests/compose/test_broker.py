"""Finding the broker, its credentials and its clients' addresses, as real files state them."""

import re

import pytest

from pytest_queuelag import UsageError
from pytest_queuelag.brokers.composed import ServiceSettings
from pytest_queuelag.brokers.kafka.compose import KafkaService
from pytest_queuelag.brokers.rabbitmq.compose import ADVANCED, PLUGINS, STATISTICS, RabbitService
from pytest_queuelag.brokers.redis.compose import RedisService
from pytest_queuelag.compose.addresses import NodeAddress
from pytest_queuelag.compose.health import state_of
from tests.support.wording import raises

SEVERAL = """
    services:
      mq: {image: "rabbitmq:4-management", env_file: mq.env, environment: [RABBITMQ_DEFAULT_PASS=$PASSWORD]}
      exporter: {image: kbudde/rabbitmq-exporter}
      cache: {image: "redis:8"}
      jobs:
        image: valkey/valkey
        secrets: [key]
        command: sh -c 'valkey-server --requirepass $$(cat /run/secrets/key)'
      one: &kafka {image: confluentinc/cp-kafka, environment: {KAFKA_ADVERTISED_LISTENERS: "PLAINTEXT://one:9092"}}
      two: *kafka
      topics: {image: confluentinc/cp-kafka, command: kafka-topics --create, depends_on: [one]}
      ui: {image: provectuslabs/kafka-ui, ports: [8080], depends_on: [one]}
      worker: {image: app, environment: {A: "redis://jobs/1", BROKER: "redis://jobs/2", C: "amqp://mq/shop"}}
    secrets:
      key: {environment: KEY}
"""
FILES = {".env": "PASSWORD='p@ss/$x'\nKEY=sesame", "mq.env": "RABBITMQ_DEFAULT_USER=app"}


def settings(env=None, words=(), files=None, mounts=()):
    return ServiceSettings("broker", "", dict(env or {}), list(words), dict(files or {}), mounts)


@pytest.mark.parametrize(
    ("broker", "url", "held"),
    [
        ("rabbitmq", "amqp://app:p%40ss%2F%24x@HERE/shop", {"worker"}),
        ("jobs", "redis://default:sesame@HERE/2", {"worker"}),
        ("kafka", "kafka://HERE,HERE", {"topics"}),
    ],
)
def test_the_broker_is_found_by_its_kind_or_its_service(read, broker, url, held):
    stack = read(SEVERAL, broker, FILES)
    assert re.sub(r"127\.0\.0\.1:\d+", "HERE", stack._broker.urls[0]) == url
    assert stack._held == held
    assert stack.redact("p@ss/$x, sesame, app") == "***, ***, app"


@pytest.mark.parametrize("broker", [None, "redis", "worker", "nats"])
def test_a_broker_that_is_not_clear_is_refused(read, broker):
    with raises(UsageError):
        read(SEVERAL, broker, FILES)


@pytest.mark.parametrize(
    ("reader", "service", "url"),
    [
        (RabbitService, settings(), "amqp://here/%2F"),
        (RabbitService, settings({"RABBITMQ_USERNAME": "u", "RABBITMQ_PASSWORD": "p"}), "amqp://u:p@here/%2F"),
        (RabbitService, settings(files={"/c": "default_user = u\ndefault_pass = p\n"}), "amqp://u:p@here/%2F"),
        (RabbitService, settings(files={"/d": '{"users": [{"name": "u", "password": "p"}]}'}), "amqp://u:p@here/%2F"),
        (RedisService, settings(), "redis://here/0"),
        (RedisService, settings(words=["redis-server", "--requirepass", "a b"]), "redis://default:a%20b@here/0"),
        (
            RedisService,
            settings({"P": "p"}, ["sh", "-c", 'redis-server --requirepass "${P}"']),
            "redis://default:p@here/0",
        ),
        (RedisService, settings({"REDIS_ARGS": "--requirepass p"}), "redis://default:p@here/0"),
        (RedisService, settings({"REDIS_PASSWORD_FILE": "/s"}, files={"/s": "p\n"}), "redis://default:p@here/0"),
        (RedisService, settings(files={"/c": '# requirepass no\nrequirepass "p"\n'}), "redis://default:p@here/0"),
    ],
)
def test_credentials_are_read_where_files_state_them(reader, service, url):
    assert reader(service).urls("here", [])[0] == url


def test_rabbitmq_keeps_its_plugins_and_claims_fresh_counts_only_if_it_has_them():
    files = RabbitService(settings()).extra_files(lambda path: "[rabbitmq_shovel]." * (path == PLUGINS))
    assert files[PLUGINS] == "[rabbitmq_shovel,rabbitmq_management].\n"
    assert "cluster_name" in files[STATISTICS]
    assert "cluster_name" not in RabbitService(settings(mounts=[ADVANCED])).extra_files(lambda _: "")[STATISTICS]


@pytest.mark.parametrize(
    ("service", "inner", "advertised"),
    [
        (
            settings(
                {
                    "KAFKA_ADVERTISED_LISTENERS": "IN://broker:29092,OUT://host.docker.internal:9092,SAFE://broker:9094",
                    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "IN:PLAINTEXT,OUT:PLAINTEXT,SAFE:SSL",
                }
            ),
            [29092, 9092],
            "IN://broker:29092,OUT://broker:9092,SAFE://broker:9094",
        ),
        (
            settings(
                {"KAFKA_CFG_LISTENERS": "PLAINTEXT://:9092,C://:9093", "KAFKA_CFG_CONTROLLER_LISTENER_NAMES": "C"}
            ),
            [9092],
            "PLAINTEXT://:9092",
        ),
        (settings(words=["start", "--override", "listeners=PLAINTEXT://:9092"]), [9092], "PLAINTEXT://:9092"),
        (settings(words=["sh", "-c", "start --override listeners=PLAINTEXT://:9092"]), [9092], "PLAINTEXT://:9092"),
        (settings(files={"/p": "advertised.listeners=PLAINTEXT://broker:9092"}), [9092], "PLAINTEXT://broker:9092"),
    ],
)
def test_kafka_gets_a_listener_for_the_host(service, inner, advertised):
    node = KafkaService(service)
    assert node.client_ports() == inner
    assert node.publish(20000) == {20000: 20000}
    assert node.client_ports() == [*inner, 20000]
    assert node._get("advertised.listeners") == f"{advertised},QUEUELAG://127.0.0.1:20000"


NODE = NodeAddress(["mq", "rabbit"], [5672], 5672, "amqp", 20000)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"URL": "amqp://mq:mq@mq//"}, {"URL": "amqp://mq:mq@relay:1//"}),
        ({"URL": "amqp://mq:5672@rabbit:5672/mq"}, {"URL": "amqp://mq:5672@relay:1/mq"}),
        ({"MQ_HOST": "mq", "MQ_PORT": "5672", "MQ_USER": "mq"}, {"MQ_HOST": "relay", "MQ_PORT": "1", "MQ_USER": "mq"}),
        ({"MQ_HOST": "mq", "DB_PORT": "5672"}, None),
        ({"API": "http://mq:15672", "OTHER": "amqp://mq2:5672", "WAIT_HOSTS": "mq:5672", "EMPTY": None}, None),
    ],
)
def test_only_the_brokers_address_is_redirected(before, after):
    service = {"environment": dict(before), "command": ["wait-for-it.sh", "mq:5672", "--", "work"]}
    assert NODE.redirect(service, "relay", 1) == bool(after)
    assert service["environment"] == (after or before)


@pytest.mark.parametrize(
    ("state", "must_end", "ready", "final"),
    [
        ({"Status": "running"}, False, True, False),
        ({"Status": "running"}, True, False, False),
        ({"Status": "running", "Health": {"Status": "starting"}}, False, False, False),
        ({"Status": "running", "Health": {"Status": "unhealthy"}}, False, False, True),
        ({"Status": "restarting"}, False, False, False),
        ({"Status": "exited", "ExitCode": 0}, True, True, False),
        ({"Status": "exited", "ExitCode": 3}, False, False, True),
    ],
)
def test_a_container_is_ready_when_healthy_or_finished(state, must_end, ready, final):
    problem, is_final = state_of(state, must_end=must_end)
    assert (not problem, is_final) == (ready, final)
