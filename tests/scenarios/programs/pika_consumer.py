"""A consumer on pika's BlockingConnection, with the bugs that amqp_options.py describes."""

import json
import queue
import socket
import sys
import threading
import time
import warnings
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import pika
from amqp_options import URL, options

warnings.simplefilter("ignore", DeprecationWarning)  # of BlockingConnection
parameters = pika.URLParameters(f"{URL}{'&' if '?' in URL else '?'}heartbeat={options.heartbeat}")
pool = ThreadPoolExecutor(options.threads or 1)
kept, outbox = deque(maxlen=options.keep), queue.SimpleQueue()


@cache
def database():
    return socket.create_connection(("127.0.0.1", options.database), timeout=5)


def query():
    try:
        database().sendall(b"?")
        if not database().recv(1):
            raise ConnectionResetError
    except OSError:
        if not options.stale:
            database.cache_clear()
        raise


def work(number, trouble):
    """Returns whether it succeeded."""
    seconds, began = options.seconds(number, trouble), time.thread_time()
    while trouble == "spin" or (options.cpu and time.thread_time() < began + seconds):
        sum(range(1000))
    time.sleep(3600 if trouble == "hang" else 0 if options.cpu else seconds + len(kept) * 0.00005)
    if options.keep:
        kept.append(b"x" * 100_000)
    if trouble == "raise":
        raise ValueError(number)
    try:
        for _ in range(options.queries if options.database else 0):
            query()
    except OSError:
        time.sleep(0.02)
        return False
    options.finish(number)
    return trouble != "fail"


class Session:
    def __init__(self, connection):
        self.connection, self.channel, self.finished = connection, connection.channel(), []
        self.channel.basic_qos(prefetch_count=options.prefetch)

    def run(self):
        print("connected", flush=True)
        while options.get:
            if (message := self.channel.basic_get(options.subscribe))[0]:
                self.take(self.channel, *message)
            else:
                self.connection.sleep(0.05)
        arguments = {"x-stream-offset": "first"} if options.stream else None
        while True:
            self.since = time.monotonic()
            self.channel.basic_consume(options.subscribe, self.take, options.ack == "auto", arguments=arguments)
            self.channel.start_consuming()
            self.connection.sleep(options.pause)

    def take(self, channel, method, properties, body):
        number = json.loads(body)["n"]
        job = partial(work, number, options.trouble_with(number, method.redelivered))
        answer = partial(self.answer, method.delivery_tag)
        if options.publish == "same":
            channel.basic_publish("amq.fanout", "", body)
        elif options.publish:
            outbox.put(body)
        if options.threads:
            pool.submit(lambda: self.connection.add_callback_threadsafe(partial(answer, job())))
        else:
            answer(job())
        if options.pause and time.monotonic() > self.since + 0.5:
            channel.stop_consuming()

    def answer(self, tag, succeeded):
        if not succeeded:
            self.channel.basic_nack(tag)
        elif options.ack == "after":
            self.finished.append(tag)
            if len(self.finished) == options.batch:
                self.flush()
            elif len(self.finished) == 1 and options.flush:
                self.connection.call_later(options.flush, self.flush)

    def flush(self):
        if self.finished:
            self.channel.basic_ack(self.finished[-1], multiple=options.batch > 1)
            self.finished = []


def publish():
    channel = pika.BlockingConnection(parameters).channel()
    while True:
        channel.basic_publish("amq.fanout", "", outbox.get())


if options.publish == "own":
    threading.Thread(target=publish, daemon=True).start()
while True:
    try:
        with pika.BlockingConnection(parameters) as connection:
            Session(connection).run()
    except (pika.exceptions.AMQPError, ValueError, OSError) as error:
        print(repr(error), flush=True)
        if not options.reconnect:
            sys.exit(1)
        time.sleep(0.5)
        if options.reconnect == "without subscribing":
            time.sleep(1.5)
            pika.BlockingConnection(parameters).sleep(3600)
