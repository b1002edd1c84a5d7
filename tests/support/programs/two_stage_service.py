"""One program for two RabbitMQ queues. It passes each order on without headers, and stores it in a file."""

import os
import sys

import pika

channel = pika.BlockingConnection(pika.URLParameters(os.environ["QUEUELAG_URL"])).channel()
channel.basic_qos(prefetch_count=10)


def pack(channel, method, _, body):
    channel.basic_publish("", "packed", body)
    channel.basic_ack(method.delivery_tag)


def store(channel, method, _, body):
    with open(sys.argv[1], "ab") as rows:
        rows.write(body + b"\n")
    channel.basic_ack(method.delivery_tag)


channel.basic_consume("packed", store)
channel.basic_consume("orders", pack)
channel.start_consuming()
