"""What a system is staged with: one queue on a real broker, a consumer program, and its witness."""

import sys
from pathlib import Path

import boto3
import redis

from pytest_queuelag import Command, steady
from tests.support.plain_clients import amqp_channel

CONSUMER = Path(__file__).with_name("consumer.py")
FIXTURES = {
    "rabbitmq": "rabbitmq_cluster",
    "kafka": "kafka_cluster",
    "list": "redis_broker",
    "stream": "redis_broker",
    "sqs": "sqs_broker",
}
LOAD = steady(40, "10s")


def numbered(n):
    return {"n": n}


class Stage:
    def __init__(self, client, cluster, queuelag, folder):
        self.client, self.cluster, self.queuelag, self._folder = client, cluster, queuelag, folder

    def queue(self, name="orders", **options):
        kind = {"kind": self.client} if self.client in ("list", "stream") else {}
        return self.cluster.queue(name, **kind, **options)

    def program(self, flags="", count=1, file="done"):
        (self._folder / file).touch()
        argv = [sys.executable, str(CONSUMER), self.client, "--done", str(self._folder / file), *flags.split()]
        return Command(argv, count=count, ready="polling" if self.client == "sqs" else None, stop_timeout=1)

    def witness(self, file="done"):
        return lambda: (self._folder / file).read_text().split()

    def run(self, consumers="", load=LOAD, *, queue=None, witnessed=False, count=1, during=None, **options):
        """`consumers` may be the program's flags. `during` gets the live run and the queue."""
        queue = self.queue(**(queue or {}))
        consumers = self.program(consumers, count) if isinstance(consumers, str) else consumers
        options = {"drain": "4s", "witness": self.witness() if witnessed else None, **options}
        with self.queuelag.start(queue, load, consumers, numbered, **options) as live:
            if during:
                during(live, queue)
        return live.recording

    def pipeline(self, second, *, witnessed=False, **second_queue):
        """The first stage is healthy, and sends each message on to the second."""
        stored, shipped = self.queue("stored"), self.queue("shipped", **second_queue)
        second = self.program(second, file="shipped") if isinstance(second, str) else second
        consumers = {stored: self.program("--forward-to shipped"), shipped: second}
        witness = {stored: self.witness(), **({shipped: self.witness("shipped")} if witnessed else {})}
        return self.queuelag.run(stored, LOAD, consumers, numbered, witness=witness, drain="4s")

    def purging(self, every, times):
        def purge_again_and_again(live, queue):
            for _ in range(times):
                live.wait(every)
                self._purge(queue)

        return purge_again_and_again

    def _purge(self, queue):
        if self.client == "sqs":
            keys = {"aws_access_key_id": "x", "aws_secret_access_key": "x", "region_name": "us-east-1"}
            client = boto3.client("sqs", endpoint_url=self.cluster.endpoint_url, **keys)
            client.purge_queue(QueueUrl=queue.url)
            client.close()
        elif self.client == "rabbitmq":
            with amqp_channel(queue.url) as channel:
                channel.queue_purge(queue.name)
        else:
            with redis.from_url(self.cluster.url) as client:
                client.execute_command(
                    *("XTRIM", queue.name, "MAXLEN", 0) if self.client == "stream" else ("DEL", queue.name)
                )
