"""A consumer that only logs each message's number, which is its body, to OWN_LOG. It runs on RabbitMQ and Kafka."""

import os
import signal
import sys

QUEUE = os.environ["QUEUELAG_QUEUE"]


def from_kafka(servers):
    from confluent_kafka import Consumer

    settings = {"bootstrap.servers": servers, "group.id": os.environ["QUEUELAG_GROUP"], "auto.commit.interval.ms": 200}
    consumer = Consumer(settings)
    consumer.subscribe([QUEUE])
    try:
        while True:
            if (message := consumer.poll(0.1)) and not message.error():
                yield message.value()
    finally:
        consumer.close()


def from_rabbitmq(url):
    import pika

    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=10)
        for method, _, body in channel.consume(QUEUE):
            yield body
            channel.basic_ack(method.delivery_tag)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
servers = os.environ.get("QUEUELAG_BOOTSTRAP_SERVERS")
with open(os.environ["OWN_LOG"], "ab", buffering=0) as log:
    for body in from_kafka(servers) if servers else from_rabbitmq(os.environ["QUEUELAG_URL"]):
        log.write(body + b"\n")
