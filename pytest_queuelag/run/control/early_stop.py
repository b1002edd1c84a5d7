"""Judges a run now and then while it goes on, for `stop_early=`."""

import time
from collections.abc import Sequence

from ...analysis.checks.early import certain_failure
from ...analysis.verdict import Verdict
from ..plan import RunPlan
from ..sampling.queue_recorder import QueueRecorder
from .so_far import curves_so_far, pause_after

INTERVAL = 1.0


class EarlyStop:
    def __init__(self, plan: RunPlan, recorders: Sequence[QueueRecorder]) -> None:
        self._plan = plan
        self._recorders = recorders
        self._next = INTERVAL

    def failure(self, now: float) -> Verdict | None:
        if now < self._next:
            return None
        began, found = time.monotonic(), None
        for curves in curves_so_far(self._plan, self._recorders, now):
            checks = [check for check in self._plan.checks if check.covers(curves)]
            if (found := certain_failure(curves, checks, self._plan.schedule.spans)) is not None:
                break
        self._next = now + pause_after(began, INTERVAL)
        return found
