"""A Celery worker whose task writes its number to a file. Its arguments are the visibility timeout and that file."""

import os
import sys

from celery import Celery

app = Celery()
app.conf.broker_transport_options = {"visibility_timeout": int(sys.argv[1])}
done = sys.argv[2]


@app.task(name="expire")
def expire(n):
    with open(done, "a") as file:
        print(n, file=file)


queue, name = os.environ["QUEUELAG_QUEUE"], f"worker-{os.getpid()}"
app.worker_main(["worker", "-Q", queue, "-n", name, "--pool=threads", "--without-mingle", "--without-gossip"])
