"""`timed_consumer.py COUNT SECONDS PREFETCH` acknowledges each message on its own, and writes its rate to `rate`."""

import os
import sys
import time
from pathlib import Path

import pika

count, work, prefetch = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
times = []


def handle(channel, method, properties, body):
    times.append(time.perf_counter())
    if work:
        time.sleep(work)
    if len(times) == count:
        Path("rate").write_text(str((count - 1) / (times[-1] - times[0])))
    channel.basic_ack(method.delivery_tag)


def consume(channel):
    channel.basic_qos(prefetch_count=prefetch)
    channel.basic_consume(os.environ["QUEUELAG_QUEUE"], handle)


parameters = pika.URLParameters(os.environ["QUEUELAG_URL"])
pika.SelectConnection(parameters, lambda connection: connection.channel(on_open_callback=consume)).ioloop.start()
