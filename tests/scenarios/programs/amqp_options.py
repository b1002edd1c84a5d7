"""The options of the Python consumers on RabbitMQ, which come as one JSON argument, and what both do with them."""

import json
import os
import random
import sys
from dataclasses import dataclass

URL, QUEUE = os.environ["QUEUELAG_URL"], os.environ["QUEUELAG_QUEUE"]


@dataclass
class Options:
    prefetch: int = 10
    work: float = 0.005  # seconds for a message
    random: bool = False  # whether that is only the mean
    heartbeat: int = 60
    trouble: str = ""  # what happens to the messages from `first` on, in steps of `every`
    first: int = 50
    every: int = 10**9
    once: bool = False  # whether a redelivery is spared
    slow: float = 0  # seconds for a message whose trouble is "slow"
    done: str = ""  # a file for the numbers of the finished messages
    # aio-pika:
    iterate: bool = False  # one message at a time, and not a task for each
    # pika:
    cpu: bool = False  # whether the work is computing
    threads: int = 0
    ack: str = "after"  # or "auto" or "never"
    batch: int = 1  # messages for each acknowledgement
    flush: float = 0  # seconds after which a smaller batch is acknowledged
    get: bool = False
    reconnect: str = "fully"  # or "without subscribing", or "" to exit
    publish: str = ""  # on the "same" connection, or on its "own"
    keep: int = 0  # how many of the latest messages it keeps, and looks through for each new one
    database: int = 0  # its port
    queries: int = 1  # for each message
    stale: bool = False  # whether it keeps a broken connection to the database
    pause: float = 0  # seconds for which it cancels its subscription, after each half second
    subscribe: str = QUEUE
    stream: bool = False

    def trouble_with(self, number, redelivered):
        chosen = number in range(self.first, 10**9, self.every) and not (self.once and redelivered)
        return self.trouble if chosen else ""

    def seconds(self, number, trouble):
        if trouble == "slow":
            return self.slow
        return self.work * (random.Random(number).expovariate(1) if self.random else 1)

    def finish(self, number):
        if self.done:
            with open(self.done, "a") as file:
                print(number, file=file)


options = Options(**json.loads(sys.argv[1]))
