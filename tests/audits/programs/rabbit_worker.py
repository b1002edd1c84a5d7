"""A RabbitMQ consumer that passes the audit, unless BUG names one of its bugs."""

import os
import signal
import time
from pathlib import Path

import pika
from store import BUG, order_in, process

stopping = False
LOCK = Path(os.environ["STATE"]) / "lock"


def stop(*_):
    global stopping
    stopping = True


def handle(channel, tag, body):
    try:
        order = order_in(body)
    except ValueError:
        if BUG == "crashes_on_bad_json":
            raise
        if BUG != "never_answers_bad_json":
            channel.basic_reject(tag, requeue=False)
        return
    if BUG == "acks_first":
        channel.basic_ack(tag)
        process(order)
        return
    if BUG == "publishes_on_its_connection":
        channel.basic_publish("amq.fanout", "", b"done")
    try:
        process(order)
    except OSError:
        raise SystemExit("ConnectionError: the store is down") from None
    channel.basic_ack(tag)


def consume():
    with pika.BlockingConnection(pika.URLParameters(os.environ["QUEUELAG_URL"])) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count={"no_prefetch_limit": 0, "prefetch_of_one": 1}.get(BUG, 20))
        for method, _, body in channel.consume(os.environ["QUEUELAG_QUEUE"], inactivity_timeout=0.1):
            if stopping:
                return
            if method:
                handle(channel, method.delivery_tag, body)


signal.signal(signal.SIGTERM, stop)
if BUG == "stale_lock_file":
    if any(not Path(f"/proc/{path.suffix[1:]}").exists() for path in LOCK.parent.glob("lock.*")):
        for path in LOCK.parent.glob("lock.*"):
            path.unlink()
        raise SystemExit("FileExistsError: another worker holds the lock file")
    LOCK.with_suffix(f".{os.getpid()}").touch()
while not stopping:
    try:
        consume()
    except pika.exceptions.AMQPError as error:
        if BUG == "never_reconnects":
            raise
        print(repr(error), flush=True)
        while BUG == "gives_up_quietly" and not stopping:
            time.sleep(0.1)
        time.sleep(0.5)
LOCK.with_suffix(f".{os.getpid()}").unlink(missing_ok=True)
