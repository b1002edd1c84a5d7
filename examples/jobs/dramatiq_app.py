"""A Dramatiq app. It finds its server in REDIS_URL, and TASK_SECONDS=0.5 makes its task slow."""

import os
import time

import dramatiq
from dramatiq.brokers.redis import RedisBroker

dramatiq.set_broker(RedisBroker(url=os.environ["REDIS_URL"]))


@dramatiq.actor(queue_name="orders")
def store(order):
    time.sleep(float(os.environ.get("TASK_SECONDS", "0.01")))
    with open(os.environ["STORED"], "a") as stored:
        print(order, file=stored)
