"""The settings that a flag, an environment variable or the pytest ini can give."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import UsageError


def _setting(default: str, help: str, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"help": help})


@dataclass(frozen=True)
class Settings:
    broker: str = _setting(
        "rabbitmq,kafka",
        "the brokers that broker_cluster takes in turn, comma-separated: any of rabbitmq, kafka, redis and sqs",
    )
    runtime: str = _setting("auto", "where broker nodes run: docker, process, or auto for Docker if an engine answers")
    keep: str = _setting("", "leave the clusters running for this long after pytest, such as 30m, for the next run")
    rabbitmq_image: str = _setting("rabbitmq:4.0-management", "the image of RabbitMQ nodes")
    kafka_image: str = _setting("apache/kafka:4.1.1", "the image of Kafka nodes")
    redis_image: str = _setting("redis:8.0", "the image of the Redis server")
    sqs_image: str = _setting("softwaremill/elasticmq-native:1.7.1", "the image of ElasticMQ, which stands in for SQS")
    rabbitmq_url: str = _setting("", "use this existing RabbitMQ and start none", secret=True)
    rabbitmq_management_url: str = _setting("", "its management API, if not on port 15672 (15671 for amqps)")
    kafka_url: str = _setting("", "use this existing Kafka and start none", secret=True)
    redis_url: str = _setting("", "use this existing Redis and start none", secret=True)
    sqs_url: str = _setting("", "use SQS, by the URL of one of your queues, or this existing ElasticMQ", secret=True)
    faults: str = _setting("refuse", "whether faults may disturb an existing broker: refuse or allow")
    output: str = _setting(".queuelag", "the folder for recordings and logs, relative to pytest's rootdir")
    baseline: str = _setting("", "fail the tests whose measures are worse than in this file")
    save_baseline: str = _setting("", "save the measures of the tests that pass in this file")
    metrics: str = _setting("", "serve a live run's Prometheus metrics on this port of loopback, or on host:port")

    @classmethod
    def gather(cls, flag: Callable[[str], str | None], ini: Callable[[str], str | None]) -> "Settings":
        """A flag beats the environment, which beats the ini. Both functions take names like queuelag_output."""
        given = {}
        for setting in fields(cls):
            name = f"queuelag_{setting.name}"
            if value := flag(name) or os.environ.get(name.upper()) or ini(name):
                given[setting.name] = value
        return cls(**given)

    def brokers(self, known: Sequence[str]) -> list[str]:
        chosen = list(dict.fromkeys(name.strip().lower() for name in self.broker.split(",")))
        for name in chosen:
            _require("broker", name, known)
        return chosen

    def image(self, broker: str) -> str:
        return str(getattr(self, f"{broker}_image"))

    def url(self, broker: str) -> str:
        return str(getattr(self, f"{broker}_url"))

    def management_url(self, broker: str) -> str:
        return str(getattr(self, f"{broker}_management_url", ""))

    @property
    def checked_runtime(self) -> str:
        _require("runtime", self.runtime, ["auto", "docker", "process"])
        return self.runtime

    @property
    def allow_faults(self) -> bool:
        _require("faults", self.faults, ["refuse", "allow"])
        return self.faults == "allow"


def _require(setting: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise UsageError(
            f"--queuelag-{setting} (or QUEUELAG_{setting.upper()}, or queuelag_{setting} in the ini) "
            f"must be {' or '.join(allowed)}, not {value!r}"
        )
