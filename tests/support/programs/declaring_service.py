"""A service that declares its own topology, with a retry queue and a dead-letter queue, and keeps no header of ours.

Order 3 fails once and is retried a second later. Order 5 is given up.
"""

import json
import os
import sys

URL, ROWS = os.environ["QUEUELAG_URL"], sys.argv[1]


def store(order):
    with open(ROWS, "a") as file:
        print(order["id"], file=file)


def rabbitmq():
    import pika

    channel = pika.BlockingConnection(pika.URLParameters(URL)).channel()
    channel.exchange_declare("shop", "topic", durable=True)
    to_retry = {"x-dead-letter-exchange": "shop", "x-dead-letter-routing-key": "retry"}
    back = {"x-message-ttl": 1000, "x-dead-letter-exchange": "shop", "x-dead-letter-routing-key": "order.placed"}
    for name, key, arguments in [("orders", "order.*", {"x-max-length": 500, **to_retry}), ("later", "retry", back)]:
        channel.queue_declare(name, durable=True, arguments=arguments)
        channel.queue_bind(name, "shop", key)
    channel.queue_declare("parked", durable=True)
    channel.basic_qos(prefetch_count=10)
    for method, properties, body in channel.consume("orders"):
        order = json.loads(body)
        if order["id"] == "ord-3" and "x-death" not in properties.headers:
            channel.basic_reject(method.delivery_tag, requeue=False)
            continue
        channel.basic_publish("", "parked", body) if order["id"] == "ord-5" else store(order)
        channel.basic_ack(method.delivery_tag)


def kafka():
    import time

    from confluent_kafka import Consumer, Producer
    from confluent_kafka.admin import AdminClient, NewTopic

    servers = {"bootstrap.servers": os.environ["QUEUELAG_BOOTSTRAP_SERVERS"]}
    admin, producer, waiting = AdminClient(servers), Producer(servers), []
    for made in admin.create_topics([NewTopic(name, 2) for name in ("orders", "later", "parked")]).values():
        made.result()
    settings = {"group.id": "shop", "auto.offset.reset": "earliest", "enable.auto.offset.store": False}
    consumer = Consumer(
        servers | settings | {"auto.commit.interval.ms": 100, "topic.metadata.refresh.interval.ms": 500}
    )
    consumer.subscribe(["orders", "later"])
    while True:
        if waiting and time.monotonic() >= waiting[0][0]:
            store(json.loads((record := waiting.pop(0)[1]).value()))
            consumer.store_offsets(record)
        if not (record := consumer.poll(0.02)) or record.error():
            continue
        order = json.loads(record.value())
        if record.topic() == "later":
            waiting.append((time.monotonic() + 1, record))
            continue
        if topic := {"ord-3": "later", "ord-5": "parked"}.get(order["id"]):
            producer.produce(topic, record.value())
            producer.flush()
        else:
            store(order)
        consumer.store_offsets(record)


kafka() if URL.startswith("kafka") else rabbitmq()
