"""`Workers`: consumers that the harness runs itself, and whose every delivery it therefore sees."""

import copy
from collections.abc import Callable
from typing import Any, Self

from .. import arguments
from ..arguments import Duration
from ..brokers.queue import Queue
from ..errors import UsageError
from ..recording.entries import ConsumerSetup
from .base import STOP_TIMEOUT, Assignment, ConsumerHandle, Consumers
from .distributions import WorkTime, distribution_of
from .handler import HandlerPlan
from .membership import Membership
from .naming import function_name
from .simulated import Selection, Simulation, selector_of
from .worker import PoolJob
from .workers_handle import WorkersHandle

MAX_PREFETCH = 2000  # a quorum queue's own limit
HANDLER_PREFETCH = 10
HANDLER_TIMEOUT = 30.0


class Workers(Consumers):
    """`count` consumers that call `handler` on each message, or pretend to spend `work` on it.

    See docs/reference/consumers.md.
    """

    def __init__(
        self,
        count: int,
        work: WorkTime | None = None,
        *,
        prefetch: int | None = None,
        attempts: int | None = None,
        handler: Callable[[Any], object] | None = None,
        batch: int | None = None,
        timeout: Duration | None = None,
        fail: Selection | None = None,
        drop: Selection | None = None,
        hang: Selection | None = None,
        slow: Selection | None = None,
        slow_work: WorkTime | None = None,
        downstream_limit: float | None = None,
        stop_timeout: Duration = STOP_TIMEOUT,
    ) -> None:
        super().__init__(count)
        if handler is None:
            _refuse_any("needs handler=", batch=batch, timeout=timeout)
        elif callable(handler):
            simulated = {"work": work, "fail": fail, "drop": drop, "hang": hang, "slow": slow}
            _refuse_any("is for simulated workers, not for handler=", **simulated, downstream_limit=downstream_limit)
        else:
            raise arguments.refuse("handler", handler, "a function of one message")
        if (slow is None) != (slow_work is None):
            raise UsageError("slow= says which messages are slow and slow_work= how slow: give both")
        self._handler = handler
        self._stop_timeout = arguments.seconds("stop_timeout", stop_timeout, zero=True)
        self._attempts = None if attempts is None else arguments.whole("attempts", attempts, low=1)
        self._batch = None if batch is None else arguments.whole("batch", batch, low=1, high=MAX_PREFETCH)
        self._timeout = HANDLER_TIMEOUT if timeout is None else arguments.seconds("timeout", timeout)
        if downstream_limit is not None:
            arguments.number("downstream_limit", downstream_limit, low=0.001)
        self._simulation = Simulation(
            distribution_of("work", 0 if work is None else work),
            fail=selector_of("fail", fail),
            drop=selector_of("drop", drop),
            hang=selector_of("hang", hang),
            slow=selector_of("slow", slow),
            slow_duration=None if slow_work is None else distribution_of("slow_work", slow_work),
            downstream_limit=downstream_limit,
        )
        self._prefetch_given = prefetch is not None
        if prefetch is None and handler:
            prefetch = min(MAX_PREFETCH, max(HANDLER_PREFETCH, 2 * (self._batch or 1)))
        elif prefetch is None:
            prefetch = max(2, self._simulated_prefetch())
        self.prefetch = arguments.whole("prefetch", prefetch, low=self._batch or 1, high=MAX_PREFETCH)

    def __repr__(self) -> str:
        return f"Workers({self.count})"

    def suited_to(self, queue: Queue) -> Self:
        """Lowers the default prefetch if the queue has a visibility timeout, which also runs for buffered messages."""
        queue.require_workers()
        if self._prefetch_given or queue.visibility_timeout is None:
            return self
        other = copy.copy(self)
        other.prefetch = (self._batch or 1) if self._handler else self._simulated_prefetch()
        return other

    def _simulated_prefetch(self) -> int:
        """Returns how many messages a simulated worker handles in a quarter of a second."""
        return min(500, max(1, round(0.25 / max(self._simulation.duration.mean, 1e-6))))

    @property
    def setup(self) -> ConsumerSetup:
        kind, work = ("handler", None) if self._handler else ("workers", self._simulation.duration.mean)
        name = function_name(self._handler) if self._handler else ""
        return ConsumerSetup(
            kind=kind, count=self.count, has_workers=True, work=work, prefetch=self.prefetch, name=name
        )

    def start(self, assignment: Assignment) -> WorkersHandle:
        job, membership = self._job(assignment), Membership.of(assignment.queue)
        return WorkersHandle(
            job,
            assignment.on_report,
            assignment.on_event,
            assignment.on_entry,
            membership,
            in_this_process=self._handler is not None,
        )

    def take_over(self, handle: ConsumerHandle, assignment: Assignment) -> None:
        assert isinstance(handle, WorkersHandle)
        handle.switch(self._job(assignment))

    def _job(self, assignment: Assignment) -> PoolJob:
        return PoolJob(
            assignment.queue.endpoint,
            assignment.run,
            self.count,
            self.prefetch,
            HandlerPlan(self._handler, self._batch is not None, self._timeout) if self._handler else self._simulation,
            assignment.seed,
            assignment.interval,
            self._attempts,
            self._batch or 1,
            self._stop_timeout,
            own_only=assignment.queue.borrowed,
        )


def _refuse_any(why: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise UsageError(f"{name}= {why}")
