"""Simulates handling messages: it sleeps at an exact long-run pace, and fails, drops or hangs on chosen ones."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from .. import arguments
from ..brokers.clients import Delivery
from ..runtime.processes.child import send_by_value
from .distributions import Distribution
from .work import Outcome, Work

MAX_DEBT = 1.0  # seconds that a worker may fall behind its pace and still make up
POLL_INTERVAL = 0.25

Selector = Callable[[Delivery], bool]
Selection = float | str | Selector

_downstream_lock = threading.Lock()


def selector_of(name: str, selection: Selection | None) -> Selector | None:
    """Returns a predicate that picks messages, given a function, the name of a message type, or a share.

    A share picks evenly spaced ids, so that it is exact, and picks the same messages when they are redelivered.
    """
    if selection is None:
        return None
    if callable(selection):
        send_by_value(selection)
        return selection
    if isinstance(selection, str) and not selection.endswith("%"):
        return lambda delivery: delivery.type == selection
    share = arguments.share(name, selection)
    return lambda d: d.id is not None and math.floor((d.id + 1) * share + 1e-9) > math.floor(d.id * share + 1e-9)


@dataclass
class Simulation:
    """The WorkPlan of simulated workers."""

    duration: Distribution
    fail: Selector | None = None
    drop: Selector | None = None
    hang: Selector | None = None
    slow: Selector | None = None
    slow_duration: Distribution | None = None
    downstream_limit: float | None = None
    _downstream_free: float = -math.inf

    def work(self, seed: str) -> "SimulatedWork":
        return SimulatedWork(self, seed)

    def close(self) -> None:
        pass

    def through_downstream(self, ready: float) -> float:
        """Returns when a message that reaches the shared, rate-limited dependency at `ready` is done there."""
        if self.downstream_limit is None:
            return ready
        with _downstream_lock:
            self._downstream_free = max(ready, self._downstream_free + 1 / self.downstream_limit)
            return self._downstream_free


class SimulatedWork(Work):
    """Sleeps for each message until a deadline that is counted from the previous deadline, not from now.

    The next sleep thus makes up for oversleeping, acknowledging and fetching, and a busy worker finishes exactly 1 /
    work messages a second.
    """

    problem = "a simulated failure"

    def __init__(
        self,
        simulation: Simulation,
        seed: str,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        super().__init__()
        self._simulation = simulation
        self._random = Random(seed)
        self._clock = clock
        self._sleep = sleep
        self._deadline: float | None = None
        options = (simulation.fail, simulation.drop, simulation.hang, simulation.slow, simulation.downstream_limit)
        self.instant = simulation.duration.always_zero and all(option is None for option in options)

    def on_idle(self) -> None:
        """Forgets the last deadline, so that idle time does not shorten the next message's sleep."""
        self._deadline = None

    def __call__(self, batch: Sequence[Delivery], keep_waiting: Callable[[], bool]) -> Outcome:
        (delivery,) = batch
        plan, now = self._simulation, self._clock()

        def chosen(selector: Selector | None) -> bool:
            return selector is not None and selector(delivery)

        start = now if self._deadline is None or not plan.duration.mean else self._deadline
        self.slip += max(0.0, now - MAX_DEBT - start)
        duration = plan.slow_duration if plan.slow_duration and chosen(plan.slow) else plan.duration
        ready = max(start, now - MAX_DEBT) + duration.draw(self._random)
        self._deadline = math.inf if chosen(plan.hang) else plan.through_downstream(ready)
        while (left := self._deadline - self._clock()) > 0:
            self._sleep(min(left, POLL_INTERVAL))
            if left > POLL_INTERVAL and not keep_waiting():
                return Outcome.INTERRUPTED
        if chosen(plan.fail):
            return Outcome.FAILED
        return Outcome.DROPPED if chosen(plan.drop) else Outcome.PROCESSED
