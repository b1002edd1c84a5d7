"""A worker that knows nothing of the tests. With CACHE_PRICES=no it fetches the price list for every order."""

import functools
import os
import signal
import sys
import time

import pika


def price_list():
    time.sleep(0.1)  # a call to another service


if os.environ["CACHE_PRICES"] == "yes":
    price_list = functools.cache(price_list)


def handle(channel, method, _properties, _body):
    price_list()
    time.sleep(0.005)  # the rest of the work
    channel.basic_ack(method.delivery_tag)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process would ignore it
while True:
    try:
        with pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"])) as connection:
            channel = connection.channel()
            channel.queue_declare("orders", durable=True)
            channel.basic_qos(prefetch_count=10)
            channel.basic_consume("orders", handle)
            channel.start_consuming()
    except pika.exceptions.AMQPError as error:
        print(f"connecting again after {error!r}", flush=True)
        time.sleep(1)
