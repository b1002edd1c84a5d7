"""Tells, while a run goes on, whether its queues have recovered from a phase or a fault."""

import time
from collections.abc import Sequence

from ...analysis.measures.curves import Curves
from ...analysis.measures.messages.drain import drain_of
from ...analysis.measures.time.consumer_count import attached_before_and_after
from ...analysis.windows import Stretch, Window, name_of
from ...arguments import choice
from ...brokers.faults import Fault
from ...errors import UsageError
from ..plan import RunPlan
from ..sampling.queue_recorder import QueueRecorder
from .so_far import curves_so_far, pause_after

INTERVAL = 0.3


class Recovery:
    """It goes by the measures with which `recovers_within` and `consumers_return` will judge the run."""

    def __init__(self, plan: RunPlan, recorders: Sequence[QueueRecorder], after: Stretch) -> None:
        self._plan, self._recorders, clock = plan, recorders, recorders[0].journal.clock
        if isinstance(after, Fault):
            if after.began is None or after.ended is None:
                raise UsageError(f"{after} has not ended: wait for the recovery after its `with` block")
            self.window = Window(clock(after.began), clock(after.ended))
        else:
            phases = {p.name: Window(p.start, p.end, p.name, n) for n, p in enumerate(plan.schedule.spans)}
            self.window = phases[choice("after", name_of("after", after), phases)]
        self._next = self.window.end

    def is_over(self) -> bool:
        if (now := self._recorders[0].journal.now) < self._next:
            return False
        began = time.monotonic()
        over = all(map(self._is_back, curves_so_far(self._plan, self._recorders, now)))
        self._next = now + pause_after(began, INTERVAL)
        return over

    def _is_back(self, curves: Curves) -> bool:
        before, after = attached_before_and_after(curves, self.window)
        return after >= before and drain_of(curves, self.window).back is not None
