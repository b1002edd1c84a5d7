"""The metrics of oliver006/redis_exporter, and those of the exporters for Sidekiq and Celery."""

from collections.abc import Iterator

from ..celery import exporters as celery
from ..scrape import Metric, Scrape

DATABASE = {"db": "db0"}
LISTS = {"list": "{}", "celery": "{}", "sidekiq": "queue:{}"}  # for each kind, the key whose length is what waits


def metrics(scrape: Scrape) -> Iterator[Metric]:
    setup, sample = scrape.setup, scrape.sample
    for node in scrape.nodes[:1]:
        yield "redis_memory_used_bytes", {}, node.memory
        yield "redis_memory_max_bytes", {}, node.memory_limit or 0
    if sample and setup.kind in LISTS:
        yield "redis_key_size", {**DATABASE, "key": LISTS[setup.kind].format(setup.queue)}, sample.ready
    if sample and setup.kind == "stream":
        group = {**DATABASE, "stream": setup.queue, "group": setup.group or ""}
        yield "redis_stream_group_lag", group, sample.ready
        yield "redis_stream_group_messages_pending", group, sample.in_flight
    if setup.kind == "celery":
        yield from celery.metrics(scrape)
    if setup.kind == "sidekiq":
        yield from _sidekiq(scrape)


def _sidekiq(scrape: Scrape) -> Iterator[Metric]:
    """The names of Strech/sidekiq-prometheus-exporter, gitlab-exporter and yabeda-sidekiq."""
    name, queue = ({label: scrape.setup.queue} for label in ("name", "queue"))
    if sample := scrape.sample:
        dead = None if scrape.setup.limits.drop_rules else sample.removed  # which would also count what was dropped
        yield "sidekiq_queue_enqueued_jobs", name, sample.ready
        yield "sidekiq_queue_size", name, sample.ready
        yield "sidekiq_queue_latency_seconds", name, sample.oldest
        yield "sidekiq_queue_busy_workers", name, sample.in_flight
        yield "sidekiq_queue_processes", name, sample.consumers or None  # the exporter has no 0 for this
        yield "sidekiq_enqueued_jobs", {}, sample.ready
        yield "sidekiq_busy_workers", {}, sample.in_flight
        yield "sidekiq_processes", {}, sample.consumers
        yield "sidekiq_retry_jobs", {}, sample.retries
        yield "sidekiq_dead_jobs", {}, dead
        yield "sidekiq_jobs_waiting_count", queue, sample.ready
        yield "sidekiq_queue_latency", queue, sample.oldest
        yield "sidekiq_active_workers_count", {}, sample.in_flight
        yield "sidekiq_active_processes", {}, sample.consumers
        yield "sidekiq_jobs_retry_count", {}, sample.retries
        yield "sidekiq_jobs_dead_count", {}, dead
    if jobs := scrape.jobs:
        yield "sidekiq_processed_jobs_total", {}, jobs.succeeded + jobs.failed
        yield "sidekiq_failed_jobs_total", {}, jobs.failed
        yield "sidekiq_jobs_executed_total", queue, jobs.succeeded + jobs.failed
        yield "sidekiq_jobs_success_total", queue, jobs.succeeded
        yield "sidekiq_jobs_failed_total", queue, jobs.failed
