"""A worker that knows nothing of the tests. With CACHE_PRICES=no it fetches the price list for every order."""

import functools
import os
import signal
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


connection = pika.BlockingConnection(pika.URLParameters(os.environ["BROKER_URL"]))
channel = connection.channel()
channel.queue_declare("orders", durable=True)
channel.basic_qos(prefetch_count=10)
channel.basic_consume("orders", handle)
signal.signal(signal.SIGTERM, lambda *_: connection.add_callback_threadsafe(channel.stop_consuming))
channel.start_consuming()
connection.close()
