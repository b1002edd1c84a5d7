"""The consumers that a run starts for one queue."""

import re
from contextlib import ExitStack
from pathlib import Path

from ..consumers.base import Assignment, ConsumerHandle
from .journal import Journal
from .plan import RunPlan


class QueueConsumers:
    """Workers start at once, since they take nothing until they are released. Programs start at `launch`."""

    def __init__(self, plan: RunPlan, index: int, run: str, stem: Path, journal: Journal, parts: ExitStack) -> None:
        self.handle: ConsumerHandle | None = None
        self._plan, self._parts = plan.queues[index], parts
        queue = self._plan.queue
        log_stem = stem.with_name(f"{stem.name}-{index + 1}-{re.sub(r'[^A-Za-z0-9_.-]', '-', queue.name)[:60]}")
        self._assignment = Assignment(
            queue, run, plan.schedule.seed, plan.interval, log_stem, journal.worked, journal.observed, journal.relayed
        )
        queue.begin_run(workers=self._plan.has_workers)
        if self._plan.has_workers:
            self.launch()

    def launch(self) -> None:
        """Starts them unless they run already. Call it after any preload, which programs would otherwise start on."""
        if self._plan.consumers and not self.handle:
            self.handle = self._plan.consumers.start(self._assignment)
            self._parts.callback(self.handle.stop)
