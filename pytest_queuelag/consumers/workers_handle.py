"""The harness's handle on running Workers."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..runtime.processes.child import Child
from .membership import Membership
from .pool import CLOSE_TIMEOUT, Pool, PoolReport
from .worker import PoolJob


class _InThisProcess:
    """Where handlers run, so that they share the test's objects. It answers to the same calls as a Child."""

    def __init__(self, job: PoolJob, on_report: Callable[[PoolReport], None]) -> None:
        pool = Pool(job, on_report)
        self.send: Callable[[Any], None] = pool.handle
        self._thread = threading.Thread(target=pool.run, name="queuelag-pool", daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    def exit_report(self) -> str:
        return "ended"

    def close(self, grace: float) -> None:
        self._thread.join(grace)


class WorkersHandle:
    def __init__(
        self,
        job: PoolJob,
        on_report: Callable[[PoolReport], None],
        membership: Membership | None,
        *,
        in_this_process: bool,
    ) -> None:
        self.count = job.count
        self.membership = membership
        self._on_report = on_report
        self._latest: PoolReport | None = None
        self._orders = 0
        self._home = (
            _InThisProcess(job, self._hear) if in_this_process else Child(f"{__package__}.child", job, self._hear)
        )

    @property
    def in_effect(self) -> bool:
        return self._latest is not None and self._latest.orders == self._orders and not self._latest.dying

    def attached(self, seen_by_broker: Callable[[], bool]) -> bool:
        return self.in_effect and self._latest is not None and self._latest.attached == self.count and seen_by_broker()

    def failure(self) -> str | None:
        if self._latest and self._latest.crash:
            return self._latest.crash
        return f"the workers' process {self._home.exit_report()}" if self._home.ended else None

    def exits(self) -> list[str]:
        return []

    def unsaved_logs(self) -> dict[Path, str]:
        return {}

    def log_tail(self) -> str:
        return ""

    def release(self) -> None:
        self._order("release")

    def scale(self, count: int) -> None:
        self._ending(max(0, self.count - count))
        self.count = count
        self._order("scale", count)

    def kill(self, count: int) -> None:
        self._ending(count)
        self.count -= count
        self._order("kill", count)

    def pause(self, count: int) -> None:
        self._order("pause", count)

    def stop(self) -> None:
        self._order("stop")
        self._home.close(grace=CLOSE_TIMEOUT + 2)
        if self.membership:
            self.membership.close()
            self.membership = None

    def _ending(self, count: int) -> None:
        if self.membership:
            self.membership.ending(count)

    def _order(self, *order: object) -> None:
        self._orders += 1
        self._home.send(order)

    def _hear(self, report: PoolReport) -> None:
        self._on_report(report)
        self._latest = report
