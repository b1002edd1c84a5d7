"""Waits until the consumers that a run started are attached to their queue."""

import time
from collections.abc import Callable
from functools import partial

from ...brokers.clients import Backlog
from ...brokers.queue import Queue
from ...consumers.base import ConsumerHandle
from ...consumers.membership import SESSION_WAIT, Membership
from ...errors import BrokerError, HarnessError
from ...recording.entries import Sample
from ...waiting import wait_for

ATTACH_TIMEOUT = 60.0
UNSEEN_START = 2.0  # for programs of which nothing shows when they are ready

Reader = Callable[[], Backlog | Sample | None]


class ConsumerExited(HarnessError):
    """One of the user's programs exited while the run waited for consumers to attach."""


def await_attached(
    queue: Queue,
    consumers: ConsumerHandle,
    read: Reader,
    *,
    workers: bool,
    guard: Callable[[], None] | None = None,
    subscriptions: int = 0,
) -> None:
    """Waits for the consumers. `read` gives the queue's latest reading, and `workers` is whether they are ours.

    `guard` is called meanwhile, in place of the check that they are alive. `subscriptions` is how many consumers the
    broker must count, where a program is several.
    """
    membership = consumers.membership
    counted = None if membership else _counted_by_broker(queue, consumers, read, workers, subscriptions)

    def attached() -> bool:
        if counted:
            return consumers.attached(counted)
        if consumers.count and consumers.monitor and consumers.monitor.outside_the_group():
            return consumers.attached(lambda: True)
        return (
            _hold_partitions(consumers, membership, workers)
            if membership and consumers.count
            else consumers.attached(lambda: True)
        )

    what = f"{consumers.count} consumer(s) to attach to {queue.name}"
    timeout = ATTACH_TIMEOUT + (SESSION_WAIT if membership and membership.may_have_dead else 0)
    try:
        wait_for(what, attached, timeout=timeout, guard=guard or partial(require_alive, queue, consumers))
    except BrokerError as error:
        if membership and membership.unsettled and not workers:  # the run will show that, and judge it
            return
        log = consumers.log_tail()
        raise HarnessError(f"{error}\n{log}\n{queue.advice_on(log)}".strip()) from None


def require_alive(queue: Queue, consumers: ConsumerHandle) -> None:
    if problem := consumers.failure() or next(iter(consumers.exits()), None):
        error = HarnessError if consumers.failure() else ConsumerExited
        raise error(f"{queue.cluster.redact(problem)}\n{queue.advice_on(problem)}".strip())


def _hold_partitions(consumers: ConsumerHandle, membership: Membership, workers: bool) -> bool:
    """Raises a BrokerError with the reason, while the group shows that the consumers do not hold its partitions."""
    says_so = consumers.attached(lambda: True)
    needs_no_broker = consumers.attached(lambda: False)  # a program that has written its ready= text
    if not says_so and not workers:
        return False
    fetching = not consumers.monitor or consumers.monitor.all_fetching()
    try:
        obstacle = membership.obstacle(
            consumers.count, may_stay_out=needs_no_broker, programs=not workers, fetching=fetching
        )
    except BrokerError:
        if (workers and not membership.had_members) or (needs_no_broker and not membership.may_have_dead):
            return says_so
        raise
    if obstacle:
        raise BrokerError(obstacle)
    return says_so


def _counted_by_broker(
    queue: Queue, consumers: ConsumerHandle, read: Reader, workers: bool, subscriptions: int
) -> Callable[[], bool]:
    since = time.monotonic()
    # During a run, the latest sample may still count programs that have just been killed.
    outdated = read() if queue.traits.counts_consumers and consumers.count and not workers else None

    def counted() -> bool:
        if not queue.traits.counts_consumers:
            listeners = consumers.count if workers or not consumers.count else queue.listeners()
            return time.monotonic() - since >= UNSEEN_START if listeners is None else listeners >= consumers.count
        reading = read()
        if reading is None or reading.total is None or reading is outdated:
            return workers
        wanted = max(consumers.count, subscriptions)
        return (reading.consumers or 0) >= wanted or (queue.listeners() or 0) >= wanted

    return counted
