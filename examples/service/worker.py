"""A RabbitMQ consumer that sends each order to the warehouse, and acknowledges it afterwards."""

import os
from contextlib import closing
from http.client import HTTPConnection

import pika

channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.basic_qos(prefetch_count=20)
for method, _properties, body in channel.consume("orders"):
    with closing(HTTPConnection("127.0.0.1", int(os.environ["WAREHOUSE_PORT"]), timeout=5)) as warehouse:
        warehouse.request("POST", "/reservations", body)
        warehouse.getresponse()
    channel.basic_ack(method.delivery_tag)
