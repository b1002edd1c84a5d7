"""Readers of the outcomes that each job framework reports in Redis."""

from functools import partial

from ...celery.reader import CeleryReader
from ...celery.tally import TaskTally
from ...clients import JobReader
from ..kinds import BullMQ, Sidekiq, Spec
from .bullmq import BullMQReader
from .celery import RedisTransport
from .sidekiq import SidekiqReader


def reader_of(url: str, spec: Spec, run: str, *, private_broker: bool) -> JobReader | None:
    if spec.kind == "celery":
        tally = TaskTally(run, spec.name, ours=spec.owned, dead_letters=False)
        connect = partial(RedisTransport, url, spec.prefix or "")
        return CeleryReader(connect, spec.name, tally, private_broker=private_broker)
    if spec.kind == "bullmq":
        return BullMQReader(url, BullMQ(spec))
    return SidekiqReader(url, Sidekiq(spec)) if spec.kind == "sidekiq" else None
