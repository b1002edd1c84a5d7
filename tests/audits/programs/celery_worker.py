"""A Celery app that passes the audit, unless BUG is "acks_early", which is Celery's default."""

from celery import Celery
from store import BUG, process

app = Celery()
app.conf.update(
    task_acks_late=BUG != "acks_early",
    task_default_queue="orders",
    worker_prefetch_multiplier=10,
    broker_connection_max_retries=None,
)


@app.task(name="shop.store")
def store(order):
    process(int(order))
