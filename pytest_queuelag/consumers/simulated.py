"""Pretends to work on a message, at an exact long-run pace, and to go wrong in chosen ways."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from .. import arguments
from ..brokers.clients import Delivery
from ..runtime.processes.child import send_by_value
from .distributions import Distribution
from .work import Outcome

MAX_DEBT = 1.0
SLICE = 0.25

Selector = Callable[[Delivery], bool]
Selection = float | str | Selector

_downstream_lock = threading.Lock()


def selector_of(name: str, selection: Selection | None) -> Selector | None:
    """A function, the name of a type, or a share.

    A share picks evenly spaced ids, so that it is exact, and the same messages each time they come.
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
        """When a message that is ready for the shared dependency gets through it."""
        if self.downstream_limit is None:
            return ready
        with _downstream_lock:
            self._downstream_free = max(ready, self._downstream_free + 1 / self.downstream_limit)
            return self._downstream_free


class SimulatedWork:
    """Each message ends at a deadline counted from the previous one's, not from now.

    Oversleeping, acknowledging and fetching are then paid back by the next sleep, and a busy worker finishes
    exactly 1 / work messages a second.
    """

    problem = "a simulated failure"

    def __init__(
        self,
        simulation: Simulation,
        seed: str,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.slip = 0.0  # time lost for good, because the debt grew past MAX_DEBT
        self.late: deque[tuple[float, Sequence[Delivery]]] = deque()
        self._simulation = simulation
        self._random = Random(seed)
        self._clock = clock
        self._sleep = sleep
        self._deadline: float | None = None

    def rest(self) -> None:
        """Time spent waiting earns no credit."""
        self._deadline = None

    def close(self) -> None:
        pass

    def __call__(self, batch: Sequence[Delivery], carry_on: Callable[[], bool]) -> Outcome:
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
            self._sleep(min(left, SLICE))
            if left > SLICE and not carry_on():
                return Outcome.INTERRUPTED
        return Outcome.FAILED if chosen(plan.fail) else Outcome.DROPPED if chosen(plan.drop) else Outcome.PROCESSED
