"""Builds the runs of the Kafka scenarios: a program, a load, and what the test does meanwhile."""

import json
import sys
from dataclasses import dataclass, field

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions

from pytest_queuelag import Command, keyed, preload, steady

from .scenario import PROGRAMS

ARGV = {
    "confluent-kafka": [sys.executable, PROGRAMS / "kafka_confluent.py"],
    "kafka-python": [sys.executable, PROGRAMS / "kafka_python.py"],
    "aiokafka": [sys.executable, PROGRAMS / "kafka_aio.py"],
    "kafkajs": ["node", PROGRAMS / "kafka_js.js"],
}


def numbered(n):
    return {"n": n}


@dataclass(frozen=True)
class Stage:
    client: str
    flags: str = ""
    settings: dict = field(default_factory=dict)  # of the client
    count: int = 1
    partitions: int = 4
    rate: int = 40
    seconds: int = 10
    preloaded: int = 0
    drain: int = 4
    keys: dict | None = None
    observe: bool = True
    witnessed: bool = False
    meanwhile: object = None  # takes the run, the cluster and the queue

    def __call__(self, cluster, queuelag, folder):
        (log := folder / "done.log").touch()
        argv = [*ARGV[self.client], *self.flags.split(), "--settings", json.dumps(self.settings)]
        argv += ["--log", log] if self.witnessed else []
        program = Command(argv, self.count, cwd=folder, stop_timeout=0.5, observe=self.observe)
        queue = cluster.queue("orders", partitions=self.partitions)
        load = [*([preload(self.preloaded)] if self.preloaded else []), steady(self.rate, self.seconds)]
        messages = keyed(numbered, **self.keys) if self.keys else numbered
        options = {"witness": lambda: log.read_text().split()} if self.witnessed else {}
        with queuelag.start(queue, load, program, messages, self.drain, **options) as live:
            if self.meanwhile:
                live.wait(2)
                self.meanwhile(live, cluster, queue)
        return live.recording


def transactions(seconds, count):
    """Another producer writes to partition 1, in transactions that it keeps open for this long."""

    def meanwhile(live, cluster, queue):
        producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "transactional.id": queue.group})
        producer.init_transactions(30)
        for _ in range(count):
            producer.begin_transaction()
            producer.produce(queue.name, json.dumps(numbered(-1)), partition=1)
            producer.flush(10)
            live.wait(seconds)
            producer.commit_transaction(10)

    return meanwhile


def add_a_partition(live, cluster, queue):
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
    admin.create_partitions([NewPartitions(queue.name, queue.partitions + 1)])[queue.name].result(10)


def cut_connections(live, cluster, queue):
    with live.connections_cut():
        live.wait(3)


def restart_the_broker(live, cluster, queue):
    with cluster.nodes[0].stopped():
        pass
    live.wait(8)
    live.end_load()


def scale_up_and_down(live, cluster, queue):
    for count in (3, 1):
        live.scale(count)
        live.wait(2)
