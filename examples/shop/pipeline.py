"""Two stages on Kafka: `price` checks and prices each order, and `store` writes it to the database."""

import io
import os
import signal
import sqlite3
import sys

import fastavro
from confluent_kafka import Consumer, Producer

KAFKA = {"bootstrap.servers": os.environ.get("KAFKA_BROKERS")}
FIELDS = {"order_id": "string", "quantity": "int", "cents": "int"}
SCHEMA = fastavro.parse_schema(
    {"type": "record", "name": "Order", "fields": [{"name": name, "type": type} for name, type in FIELDS.items()]}
)


def encode(order):
    fastavro.schemaless_writer(buffer := io.BytesIO(), SCHEMA, order)
    return buffer.getvalue()


def decode(body):
    """Returns None for a body that is no order."""
    try:
        return fastavro.schemaless_reader(io.BytesIO(body), SCHEMA)
    except Exception:  # fastavro has no error of its own for this
        return None


def batches(group, topic):
    """Yields the records of each poll, and commits once the caller has finished with them."""
    consumer = Consumer(KAFKA | {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False})
    consumer.subscribe([topic])
    try:
        while True:
            if records := [record for record in consumer.consume(100, 0.1) if not record.error()]:
                yield records
                consumer.commit(asynchronous=False)
    finally:
        consumer.close()


def price():
    producer = Producer(KAFKA)
    for records in batches("pricing", "orders"):
        for record in records:
            if (order := decode(record.value())) and order["quantity"] > 0:
                producer.produce("orders.priced", encode(order | {"cents": 499 * order["quantity"]}), order["order_id"])
            else:
                producer.produce("orders.dead", record.value(), record.key())
        producer.flush()


def store():
    database = sqlite3.connect(os.environ["ORDERS_DB"])
    for records in batches("storage", "orders.priced"):
        orders = [decode(record.value()) for record in records]
        with database:
            database.executemany("insert or ignore into orders values (:order_id)", orders)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    {"price": price, "store": store}[sys.argv[1]]()
