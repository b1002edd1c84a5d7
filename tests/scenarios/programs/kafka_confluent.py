"""A consumer on confluent-kafka. It commits in the background, except in the style `batches`."""

import queue
import threading
import time

from confluent_kafka import Consumer, KafkaException, TopicPartition
from kafka_work import GROUP, SERVERS, TOPIC, flags, handle


def batches():
    while True:
        records = [record for record in consumer.consume(flags.batch, 0.2) if not record.error()]
        for record in records:
            handle(record.value())
        try:
            if records:
                consumer.commit(asynchronous=False)
        except KafkaException as error:
            print(error)


def polled():
    while True:
        if (record := consumer.poll(0.1)) and not record.error():
            yield record


def hands_over():
    handed = queue.SimpleQueue()
    threading.Thread(target=lambda: [handle(value) for value in iter(handed.get, None)], daemon=True).start()
    for record in polled():
        handed.put(record.value())
        consumer.store_offsets(record)


def one_by_one():
    for record in polled():
        place = TopicPartition(TOPIC, record.partition(), record.offset())
        try:
            handle(record.value())
        except ValueError as error:
            print(error)
            if flags.style == "seeks_back":
                time.sleep(0.2)
                consumer.seek(place)
                continue
            if flags.style in ("pauses", "pauses_and_resumes"):
                consumer.pause([place])
            if flags.style == "pauses_and_resumes":
                threading.Timer(1, consumer.resume, [[TopicPartition(TOPIC, record.partition())]]).start()
        if flags.style != "stores_nothing":
            consumer.store_offsets(record)


settings = {"bootstrap.servers": SERVERS, "group.id": GROUP, "auto.offset.reset": "earliest"}
if flags.style == "batches":
    settings["enable.auto.commit"] = False
else:
    settings |= {"enable.auto.offset.store": False, "auto.commit.interval.ms": 200}
assigned = flags.settings.pop("assign", None)
consumer = Consumer(settings | flags.settings)
if assigned:
    consumer.assign([TopicPartition(TOPIC, number) for number in assigned])
else:
    consumer.subscribe([TOPIC])
try:
    {"batches": batches, "hands_over": hands_over}.get(flags.style, one_by_one)()
finally:
    consumer.close()
