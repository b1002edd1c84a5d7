"""One module for each kind of queue."""

from .base import Kind, ListKind, Spec
from .bullmq import BullMQ
from .celery import Celery
from .plain_list import PlainList
from .sidekiq import Sidekiq
from .stream import Stream

__all__ = ["KINDS", "BullMQ", "Kind", "ListKind", "Sidekiq", "Spec", "Stream", "kind_of"]

KINDS: dict[str, type[Kind]] = {
    "stream": Stream,
    "list": PlainList,
    "celery": Celery,
    "sidekiq": Sidekiq,
    "bullmq": BullMQ,
}


def kind_of(spec: Spec) -> Kind:
    return KINDS[spec.kind](spec)
