"""A Kafka consumer that passes the audit, unless BUG names one of its bugs."""

import os
import queue
import signal
import threading
import time
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition
from store import BUG, order_in, process

AHEAD = BUG in ("commits_ahead", "loses_its_inbox_on_sigterm")
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
consumer = Consumer(
    {
        "bootstrap.servers": os.environ["QUEUELAG_BOOTSTRAP_SERVERS"],
        "group.id": os.environ["QUEUELAG_GROUP"],
        "auto.offset.reset": "latest" if BUG == "starts_at_the_end" else "earliest",
        "enable.auto.offset.store": AHEAD,
        "auto.commit.interval.ms": 500,
    }
)
done = queue.Queue()
inbox = queue.Queue(200 if AHEAD else 0)


def handle(record):
    try:
        process(order_in(record.value()))
    except ValueError as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        if BUG == "retries_bad_json_for_ever":
            time.sleep(0.2)
            consumer.seek(TopicPartition(record.topic(), record.partition(), record.offset()))
            return
    done.put(record)


def store_offsets():
    while not done.empty() and not AHEAD:
        with suppress(KafkaException):  # its partition has been revoked
            consumer.store_offsets(done.get())


def work():
    while (record := inbox.get()) is not None:
        handle(record)
        if BUG == "unbounded_inbox" and stopping.is_set():
            return


on_a_thread = AHEAD or BUG == "unbounded_inbox"
(worker := threading.Thread(target=work, daemon=True)).start()
consumer.subscribe([os.environ["QUEUELAG_QUEUE"]])
while not stopping.is_set():
    if (record := consumer.poll(0.1)) is not None and not record.error():
        inbox.put(record) if on_a_thread else handle(record)
    store_offsets()
if BUG != "loses_its_inbox_on_sigterm":
    inbox.put(None)
    worker.join()
store_offsets()
consumer.close()
