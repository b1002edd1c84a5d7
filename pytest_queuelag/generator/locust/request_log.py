"""Reports the requests of a user's own locust users as publishes. Importing this lets locust patch the process."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

import gevent
from locust.env import Environment

from ...brokers.columns import Columns
from ...brokers.message import Message
from ...load.refusals import give_up
from ...passwords import summary_of
from ...recording.causes import EventKind
from ...recording.entries import Sent
from ..function import classify, record_outcome
from ..job import LocustfileJob, Progress
from ..outbox import Outbox
from .internals import users_in_a_task

TICK = 0.02
HANGING = 1.0  # a user who is busy this long without finishing a request is taken to be waiting for one
_REQUEST = Message(b"")


class RequestLog:
    """Records each request as a publish. It takes a Pacer's commands, but the master starts and stops the users."""

    def __init__(self, job: LocustfileJob, report: Callable[[Progress], None], environment: Environment) -> None:
        self._job = job
        self._report = report
        self._environment = environment
        self._origin: float | None = None
        self._stopping: float | None = None  # when the users were told to stop
        self._stopped = self._finished = False
        self._requests = 0
        self._cpu_at_start = self._stall = 0.0
        self._busy_since: dict[object, float] = {}  # by user: in a task, with no request ended since
        self._errors: set[type] = set()
        self._just_failed: WeakSet[object] = WeakSet()  # the users whose last publish failed
        self._outbox = Outbox(give_up(), self._now, lambda: True)
        os.environ.update(job.environment)

    def start(self, origin: float) -> None:
        self._origin, self._cpu_at_start = origin, time.process_time()

    def align(self, origin: float) -> None:
        self._origin = origin

    def preload(self) -> None:
        pass

    def cut(self, time: float) -> None:
        pass

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        events: Any = self._environment.events
        with ExitStack() as listening:
            for hook, listener in (
                (events.request, self._on_request),
                (events.user_error, self._on_error),
                (events.test_stopping, self._on_stopping),
                (events.test_stop, self._on_stop),
            ):
                hook.add_listener(listener)
                listening.callback(hook.remove_listener, listener)
            next_report = 0.0
            while not self._stopped:
                if time.monotonic() >= next_report:
                    self._flush()
                    next_report = time.monotonic() + self._job.report_interval
                before = time.monotonic()
                gevent.sleep(TICK)
                self._track_busy_users()
                self._stall = max(self._stall, time.monotonic() - before - TICK)
        self._flush()

    def _on_stopping(self, **_: object) -> None:
        self._stopping = self._now()

    def _on_stop(self, **_: object) -> None:
        if self._cutting_off():
            for since in self._hanging():  # locust fires no event for a request that it cuts off
                self._outbox.unknown([self._new_request(since)], "still unanswered when the run ended")
        self._busy_since.clear()
        self._finished = True
        self._flush()  # now, since a worker may be about to quit

    def _cutting_off(self) -> bool:
        """Whether the stop timeout is nearly over, so that locust may be killing users in the middle of a request."""
        return self._stopping is not None and self._now() >= self._stopping + self._environment.stop_timeout - HANGING

    def _track_busy_users(self) -> None:
        """Notes since when each user has been in a task, the only sign of a request that has not ended yet."""
        users = users_in_a_task(self._environment.runner)
        if not self._cutting_off():
            self._busy_since = {user: since for user, since in self._busy_since.items() if user in users}
        for greenlet, busy in users.items():
            if busy:
                self._busy_since.setdefault(greenlet, self._now())
            else:
                self._busy_since.pop(greenlet, None)

    def _hanging(self) -> list[float]:
        return [since for since in self._busy_since.values() if self._now() - since > HANGING]

    def _new_request(self, sent_at: float) -> int:
        id, self._requests = self._requests, self._requests + 1
        self._outbox.progress.due_times.append(sent_at)
        self._outbox.admit(Columns([id], [0], [0], [None], [_REQUEST]))
        return id

    def _now(self) -> float:
        return 0.0 if self._origin is None else time.monotonic() - self._origin

    def _on_request(
        self, name: str, response_time: float | None, request_type: str = "", exception: Any = None, **more: Any
    ) -> None:
        self._busy_since.pop(gevent.getcurrent(), None)
        if (names := self._job.file.enqueues) and name not in names and f"{request_type} {name}" not in names:
            return
        id = self._new_request(self._now() - (response_time or 0) / 1000)
        # A locustfile may call a 429 a success. The message is still not in the queue.
        outcome, reason = classify(more.get("response"))
        if outcome == "confirmed" and exception is not None:
            outcome, reason = classify(exception)
        record_outcome(self._outbox, id, outcome, reason)
        (self._just_failed.discard if outcome == "confirmed" else self._just_failed.add)(gevent.getcurrent())
        if self._job.ids and outcome == "confirmed":
            self._outbox.identified(id, self._job.ids.read(more.get("response")))

    def _on_error(self, exception: BaseException, **_: object) -> None:
        """A task that raises may not have made its request, so it counts as one that failed, unless that has."""
        if (user := gevent.getcurrent()) in self._just_failed:
            self._just_failed.remove(user)
        else:
            self._outbox.unknown([self._new_request(self._now())], type(exception).__name__)
        if type(exception) not in self._errors:
            self._errors.add(type(exception))
            self._outbox.note(EventKind.PUBLISH_RAISED, summary_of(exception))

    def _flush(self) -> None:
        progress, self._outbox.progress = self._outbox.progress, Progress()
        progress.connected, progress.finished = True, self._finished
        totals: dict[str, Any] = self._outbox.totals
        if self._origin is not None:
            progress.sent = Sent(
                at=round(self._now(), 4),
                due=self._requests + len(self._hanging()),
                sent=self._requests,
                **totals,
                reasons=dict(self._outbox.reasons),
                cpu=round(time.process_time() - self._cpu_at_start, 3),
                stall=round(self._stall, 3),
            )
        self._stall = 0.0
        self._report(progress)
