"""A Celery app. It finds its broker in CELERY_BROKER_URL."""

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
    with open(os.environ["STORED"], "a") as stored:
        print(order, file=stored)
