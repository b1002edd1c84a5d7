"""Waits until the consumers that a run started are attached to their queue."""

import time
from collections.abc import Callable

from ..brokers.clients import Backlog
from ..brokers.queue import Queue
from ..consumers.base import Crew
from ..errors import BrokerError, HarnessError
from ..recording.entries import Sample
from ..waiting import wait_for

ATTACH_TIMEOUT = 60.0
UNSEEN_START = 2.0  # for programs of which nothing shows when they are ready


def await_attached(queue: Queue, crew: Crew, read: Callable[[], Backlog | Sample | None], *, workers: bool) -> None:
    """`read` gives the latest reading of the queue, and `workers` is whether the consumers are the harness's own."""
    since = time.monotonic()

    def seen_by_broker() -> bool:
        if not queue.traits.counts_consumers:
            listeners = crew.count if workers or not crew.count else queue.listeners()
            return time.monotonic() - since >= UNSEEN_START if listeners is None else listeners >= crew.count
        reading = read()
        if reading is None or reading.total is None:
            return workers
        return (reading.consumers or 0) >= crew.count

    def alive() -> None:
        if problem := crew.failure() or next(iter(crew.exits()), None):
            raise HarnessError(queue.cluster.redact(problem))

    what = f"{crew.count} consumer(s) to attach to {queue.name}"
    try:
        wait_for(what, lambda: crew.attached(seen_by_broker), timeout=ATTACH_TIMEOUT, guard=alive)
    except BrokerError as error:
        raise HarnessError(f"{error}\n{crew.last_words()}".strip()) from None
