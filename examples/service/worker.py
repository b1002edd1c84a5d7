"""A RabbitMQ consumer that sends each order to the warehouse, and acknowledges it afterwards."""

import json
import os
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException

import pika


def reserve(order):
    """Returns whether the warehouse has the order. It takes each order once, so a repeat does no harm."""
    try:
        with closing(HTTPConnection("127.0.0.1", int(os.environ["WAREHOUSE_PORT"]), timeout=5)) as warehouse:
            warehouse.request("PUT", f"/reservations/{order}")
            return warehouse.getresponse().status == 204
    except (OSError, HTTPException) as error:
        print(f"the warehouse did not answer: {error!r}")
        return False


def handle(channel, method, _properties, body):
    try:
        order = int(json.loads(body)["order"])
    except (ValueError, LookupError, TypeError):
        channel.basic_reject(method.delivery_tag, requeue=False)  # to the dead-letter queue, if there is one
        return
    while not reserve(order):
        channel.connection.sleep(0.5)  # unlike time.sleep, it keeps sending heartbeats
    channel.basic_ack(method.delivery_tag)


while True:
    try:
        with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=20)
            channel.basic_consume("orders", handle)
            channel.start_consuming()
    except pika.exceptions.AMQPError as error:
        print(f"connecting again after {error!r}")
        time.sleep(1)
