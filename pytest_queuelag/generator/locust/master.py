"""The master's side of a load that locust's workers send. agent.py is theirs.

The job goes to the workers pickled: they run whatever their master says in any case. What comes back is plain data.
"""

import platform
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from ...runtime.processes.child import pickled
from ..job import Job, LoadJob, Progress
from ..lanes import Merger

ORDER, NEWS = "queuelag_order", "queuelag_news"
LOCAL = "local"
PING_INTERVAL = 0.5
FIRST_PINGS = 8
SILENCE = 4.0  # a worker is lost after this long without a word: less than a run waits for its last confirms
WORTH_ALIGNING = 0.002


def software() -> str:
    """What a master and its workers must have in common."""
    return f"pytest-queuelag {version('pytest-queuelag')} on Python {'.'.join(platform.python_version_tuple()[:2])}"


def workers_of(runner: Any) -> list[str]:
    """A local runner is a fleet of one."""
    if not hasattr(runner, "clients"):
        return [LOCAL]
    return [worker.id for worker in runner.clients.all if worker.state != "missing"]


class Offset:
    """How far a worker's clock is ahead of ours, by the quickest of the recent round trips."""

    def __init__(self) -> None:
        self.trips: deque[tuple[float, float]] = deque(maxlen=60)

    def note(self, sent: float, theirs: float, back: float) -> None:
        self.trips.append(((back - sent) / 2, theirs - (sent + back) / 2))

    @property
    def seconds(self) -> float:
        return min(self.trips)[1]

    @property
    def error(self) -> float:
        return min(self.trips)[0]


class _Member:
    def __init__(self, lane: int) -> None:
        self.lane = lane
        self.offset = Offset()
        self.applied = 0.0  # the offset that it works with
        self.heard = time.monotonic()
        self.employed = self.finished = self.gone = False


class Master:
    """It answers to the same calls as a Child."""

    def __init__(self, runner: Any, workers: Sequence[str], job: Job, on_progress: Callable[[Progress], None]) -> None:
        self._runner = runner
        self._job = job
        self._pickled = pickled(job)
        self._on_progress = on_progress
        self._members = {worker: _Member(lane) for lane, worker in enumerate(workers)}
        self._merger = Merger(len(workers))
        self._token = secrets.token_hex(4)  # tells this run's messages from an earlier one's
        self._origin: float | None = None
        self._was_cut = False
        self._failure: str | None = None
        self._closed = threading.Event()
        runner.custom_messages[NEWS] = (self._hear, False)
        threading.Thread(target=self._keep_in_touch, daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._failure is not None

    def exit_report(self) -> str:
        return self._failure or ""

    def send(self, order: tuple[Any, ...]) -> None:
        self._was_cut |= order[0] == "cut"
        if order[0] != "start":
            for worker in self._members:
                self._tell(worker, *order)
            return
        self._origin = order[1]
        for worker, member in self._members.items():
            member.applied = member.offset.seconds
            self._tell(worker, "start", order[1] + member.applied)
            if worker != LOCAL:
                self._merger.note(
                    "generator_joined",
                    f"{worker}: its clock is {member.applied:+.4f} s off, give or take {member.offset.error:.4f} s",
                )

    def close(self, grace: float) -> None:
        """Wait for the last report of each worker."""
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and any(m.employed and not m.gone for m in self._members.values()):
            time.sleep(0.01)
        if not self._closed.is_set():
            self._closed.set()
            self._on_progress(self._merger.flush())

    def _tell(self, worker: str, *order: object) -> None:
        self._runner.send_message(ORDER, [self._token, *order], client_id=worker)

    def _keep_in_touch(self) -> None:
        while True:
            for worker, member in self._members.items():
                if not member.gone and time.monotonic() - member.heard > SILENCE:
                    hint = "" if member.employed else ". Does its locustfile import a user of pytest_queuelag?"
                    self._lose(worker, None if member.finished else f"was silent for {SILENCE:g} s{hint}")
                elif not member.gone:
                    self._tell(worker, "ping", time.monotonic())
            if not self._job.planned and (late := set(workers_of(self._runner)) - set(self._members)):
                self._lose(late.pop(), "joined after the start, so its requests were not recorded")
            if self._closed.wait(PING_INTERVAL):
                return

    def _hear(self, msg: Any, **_: object) -> None:
        token, kind, *rest = msg.data
        if token != self._token or (member := self._members.get(msg.node_id)) is None or self._closed.is_set():
            return
        member.heard = time.monotonic()
        if kind == "pong":
            self._on_pong(msg.node_id, member, *rest)
        elif kind == "progress":
            report = msgspec.msgpack.decode(rest[0], type=Progress)
            member.finished = report.finished
            if report.finished and self._is_early():
                self._lose(msg.node_id, "stopped its users before the load's end")
            if news := self._merger.hear(member.lane, report):
                self._on_progress(news)
        elif kind == "ended":
            self._lose(msg.node_id, rest[0])

    def _is_early(self) -> bool:
        """For users with tasks, who are done whenever locust stops them."""
        if isinstance(self._job, LoadJob) or self._was_cut or self._origin is None:
            return False
        return time.monotonic() - self._origin < self._job.file.duration - 0.01

    def _on_pong(self, worker: str, member: _Member, sent: float, theirs: float, runs: str) -> None:
        offset = member.offset
        offset.note(sent, theirs, member.heard)
        if runs != software():
            self._lose(worker, f"runs {runs}, and the master {software()}")
        elif len(offset.trips) < FIRST_PINGS:
            self._tell(worker, "ping", time.monotonic())
        elif not member.employed:
            member.employed = True
            self._tell(worker, "job", self._pickled, member.lane, len(self._members))
        elif self._origin is not None and abs(offset.seconds - member.applied) > max(WORTH_ALIGNING, offset.error):
            member.applied = offset.seconds  # clocks drift apart in a long run
            self._tell(worker, "align", self._origin + member.applied)

    def _lose(self, worker: str, why: str | None) -> None:
        if worker in self._members:
            self._members[worker].gone = True
        if why and self._failure is None:
            self._failure = why if worker == LOCAL else f"lost a worker: {worker} {why}"
