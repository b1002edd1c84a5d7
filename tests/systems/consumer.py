"""A consumer of any broker, with the habits and faults that its options name. Messages are {"n": id}."""

import argparse
import json
import os
import queue
import random
import threading
import time
from contextlib import suppress

parser = argparse.ArgumentParser()
parser.add_argument("client", choices=["rabbitmq", "kafka", "list", "stream", "sqs"])
parser.add_argument("--work", type=float, default=0.002)
parser.add_argument("--random-work", action="store_true")
parser.add_argument("--done", default=os.devnull, help="a file that gets each processed id")
parser.add_argument("--flush-every", type=float, default=0, help="seconds between writes to that file")
parser.add_argument("--ack-first", action="store_true", help="acknowledge at once, and work on another thread")
parser.add_argument("--ack-every", type=float, default=0, help="seconds between acknowledgements or commits")
parser.add_argument("--never-ack", action="store_true")
parser.add_argument("--auto-ack", action="store_true")
parser.add_argument("--skip-every", type=int, default=0, help="acknowledge every nth message without processing it")
parser.add_argument("--reject-every", type=int, default=0)
parser.add_argument("--hang-from", type=int, help="the id at which it stops for good")
parser.add_argument("--stuck-partition", type=int)
parser.add_argument("--slow-partition", type=int, help="one that is read no faster than --slow-work allows")
parser.add_argument("--slow-work", type=float)
parser.add_argument("--newest-first", action="store_true")
parser.add_argument("--forward-to")
options = parser.parse_args()

URL, QUEUE = os.environ["QUEUELAG_URL"], os.environ["QUEUELAG_QUEUE"]
work_time = random.Random(7)
later = queue.Queue()
unwritten = queue.Queue()


def is_nth(id, every):
    return every and id % every == every - 1


def process(id):
    if options.hang_from is not None and id >= options.hang_from:
        threading.Event().wait()
    time.sleep(work_time.expovariate(1 / options.work) if options.random_work else options.work)
    if not is_nth(id, options.skip_every):
        unwritten.put(id)
        if not options.flush_every:
            write()


def write():
    with open(options.done, "a") as file:
        file.write("".join(f"{unwritten.get()}\n" for _ in range(unwritten.qsize())))


def handle(body):
    (later.put if options.ack_first else process)(json.loads(body)["n"])


def rabbitmq():
    import pika

    channel = pika.BlockingConnection(pika.URLParameters(URL)).channel()
    channel.basic_qos(prefetch_count=0 if options.ack_every or options.never_ack else 10)
    unacknowledged, acknowledged_at = None, time.monotonic()
    for method, properties, body in channel.consume(QUEUE, auto_ack=options.auto_ack, inactivity_timeout=0.05):
        if method and is_nth(json.loads(body)["n"], options.reject_every):
            channel.basic_reject(method.delivery_tag, requeue=False)
        elif method:
            handle(body)
            if options.forward_to:
                channel.basic_publish("", options.forward_to, body, properties)
            unacknowledged = None if options.auto_ack or options.never_ack else method.delivery_tag
        if unacknowledged and time.monotonic() - acknowledged_at >= options.ack_every:
            channel.basic_ack(unacknowledged, multiple=True)
            unacknowledged, acknowledged_at = None, time.monotonic()


def kafka():
    from confluent_kafka import Consumer, Producer, TopicPartition

    servers = {"bootstrap.servers": os.environ["QUEUELAG_BOOTSTRAP_SERVERS"]}
    consumer = Consumer(
        servers
        | {
            "group.id": os.environ["QUEUELAG_GROUP"],
            "auto.offset.reset": "earliest",
            "enable.auto.commit": not options.never_ack,
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": round(1000 * (options.ack_every or 0.1)),
        }
    )
    producer = Producer(servers) if options.forward_to else None
    consumer.subscribe([QUEUE])
    set_aside, next_slow = [], 0.0
    while True:
        record = consumer.poll(0.01)
        if record and not record.error() and record.partition() == options.slow_partition:
            set_aside.append(record)
            record = None
        if not record and set_aside and time.monotonic() >= next_slow:
            record, next_slow = set_aside.pop(0), time.monotonic() + options.slow_work
        if not record or record.error():
            continue
        if record.partition() == options.stuck_partition:
            consumer.pause([TopicPartition(QUEUE, record.partition())])
            continue
        handle(record.value())
        if producer:
            producer.produce(options.forward_to, record.value(), headers=record.headers())
            producer.poll(0)
        consumer.store_offsets(record)


def plain_list():
    import redis

    client = redis.from_url(URL)
    while True:
        if popped := (client.blpop if options.newest_first else client.brpop)([QUEUE], 1):
            handle(popped[1])


def stream():
    import redis

    client, group = redis.from_url(URL), os.environ["QUEUELAG_GROUP"]
    while True:
        for _, entries in client.xreadgroup(group, str(os.getpid()), {QUEUE: ">"}, count=5, block=1000):
            for id, fields in entries:
                handle(fields[b"body"])
                if not options.never_ack:
                    client.xack(QUEUE, group, id)


def sqs():
    import boto3

    client = boto3.client("sqs")
    print("polling", flush=True)
    while True:
        for message in client.receive_message(QueueUrl=URL, MaxNumberOfMessages=10, WaitTimeSeconds=1).get(
            "Messages", ()
        ):
            handle(message["Body"])
            if not options.never_ack:
                with suppress(client.exceptions.ReceiptHandleIsInvalid):  # after a purge
                    client.delete_message(QueueUrl=URL, ReceiptHandle=message["ReceiptHandle"])


def work_later():
    while True:
        process(later.get())


def write_in_batches():
    while options.flush_every:
        time.sleep(options.flush_every)
        write()


for background in (work_later, write_in_batches):
    threading.Thread(target=background, daemon=True).start()
{"rabbitmq": rabbitmq, "kafka": kafka, "list": plain_list, "stream": stream, "sqs": sqs}[options.client]()
