"""A Celery app. It finds its broker in CELERY_BROKER_URL."""

import fcntl
import os
import time

from celery import Celery

app = Celery()
app.conf.task_acks_late = True


@app.task(name="shop.store")
def store(order, seconds=0.01):
    if order < 0:
        raise ValueError(f"there is no order {order}")
    time.sleep(seconds)
    with open(os.environ["STORED"], "a+") as stored:
        fcntl.flock(stored, fcntl.LOCK_EX)
        stored.seek(0)
        if str(order) not in stored.read().split():  # a task may run twice
            print(order, file=stored)
