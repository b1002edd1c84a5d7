"""An ordinary consumer. It gets the broker's address and the queue's name from two variables."""

import os
import time

import pika

while True:
    try:
        with pika.BlockingConnection(pika.URLParameters(os.environ["QUEUELAG_URL"])) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=10)
            for method, _properties, _body in channel.consume(os.environ["QUEUELAG_QUEUE"]):
                time.sleep(0.02)  # the work
                channel.basic_ack(method.delivery_tag)
    except pika.exceptions.AMQPError as error:
        print(f"connecting again after {error!r}")
        time.sleep(1)
