"""A Celery application that knows nothing of the harness. Each task logs its number and when it began."""

import os
import time

from celery import Celery

app = Celery(broker=os.environ["BROKER_URL"])
app.conf.update(task_default_queue="orders", task_acks_late=True, worker_enable_remote_control=False)


@app.task(name="handle")
def handle(number):
    with open(os.environ["OWN_LOG"], "a") as log:
        print(number, time.monotonic(), file=log)
    time.sleep(0.1)
