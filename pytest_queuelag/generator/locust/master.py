"""The master's side of a load that locust workers send. worker.py is the other side.

The job is sent pickled, which is no new risk, since workers run whatever their master says. Replies are plain data.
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
from ..shards import ProgressMerger
from .internals import LOCAL, replace_listener, workers_of

COMMAND, REPLY = "queuelag_command", "queuelag_reply"  # the types of our custom locust messages
PING_INTERVAL = 0.5
FIRST_PINGS = 8  # round trips that measure a worker's clock before it gets its job
SILENCE_TIMEOUT = 4.0  # a worker that is silent this long is lost; shorter than a run's wait for its last confirms
MIN_CLOCK_CORRECTION = 0.002


def software() -> str:
    """Describes the versions that a master and its workers must have in common."""
    return f"pytest-queuelag {version('pytest-queuelag')} on Python {'.'.join(platform.python_version_tuple()[:2])}"


class ClockOffset:
    """How far a worker's clock is ahead of ours, by the quickest of the recent round trips."""

    def __init__(self) -> None:
        self.trips: deque[tuple[float, float]] = deque(maxlen=60)

    def add_round_trip(self, sent: float, theirs: float, back: float) -> None:
        self.trips.append(((back - sent) / 2, theirs - (sent + back) / 2))

    @property
    def seconds(self) -> float:
        return min(self.trips)[1]

    @property
    def error(self) -> float:
        return min(self.trips)[0]


class _WorkerState:
    def __init__(self, shard: int) -> None:
        self.shard = shard
        self.offset = ClockOffset()
        self.applied = 0.0  # the clock offset that the worker was last given
        self.last_seen = time.monotonic()
        self.has_job = self.finished = self.gone = False


class Master:
    """Gives each locust worker a shard of the job, and merges their reports. It has the same interface as a Child."""

    def __init__(self, runner: Any, workers: Sequence[str], job: Job, on_progress: Callable[[Progress], None]) -> None:
        self._runner = runner
        self._job = job
        self._pickled = pickled(job)
        self._on_progress = on_progress
        self._workers = {worker: _WorkerState(shard) for shard, worker in enumerate(workers)}
        self._merger = ProgressMerger(len(workers))
        self._token = secrets.token_hex(4)  # tells this run's messages from an earlier one's
        self._origin: float | None = None
        self._was_cut = False
        self._failure: str | None = None
        self._closed = threading.Event()
        replace_listener(runner, REPLY, self._receive)
        threading.Thread(target=self._heartbeat, daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._failure is not None

    def exit_report(self) -> str:
        return self._failure or ""

    def send(self, command: tuple[Any, ...]) -> None:
        self._was_cut |= command[0] == "cut"
        if command[0] != "start":
            for worker in self._workers:
                self._send_to(worker, *command)
            return
        self._origin = command[1]
        for worker, state in self._workers.items():
            state.applied = state.offset.seconds
            self._send_to(worker, "start", command[1] + state.applied)
            if worker != LOCAL:
                self._merger.note(
                    "generator_joined",
                    f"{worker}: its clock is {state.applied:+.4f} s off, give or take {state.offset.error:.4f} s",
                )

    def close(self, grace: float) -> None:
        """Wait for the last report of each worker."""
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and any(w.has_job and not w.gone for w in self._workers.values()):
            time.sleep(0.01)
        if not self._closed.is_set():
            self._closed.set()
            self._on_progress(self._merger.flush())

    def _send_to(self, worker: str, *command: object) -> None:
        self._runner.send_message(COMMAND, [self._token, *command], client_id=worker)

    def _heartbeat(self) -> None:
        while True:
            for worker, state in self._workers.items():
                if not state.gone and time.monotonic() - state.last_seen > SILENCE_TIMEOUT:
                    hint = "" if state.has_job else ". Does its locustfile import a user of pytest_queuelag?"
                    self._mark_gone(worker, None if state.finished else f"was silent for {SILENCE_TIMEOUT:g} s{hint}")
                elif not state.gone:
                    self._send_to(worker, "ping", time.monotonic())
            late = set() if self._job.planned else set(workers_of(self._runner)) - set(self._workers)
            if late:
                self._mark_gone(late.pop(), "joined after the start, so its requests were not recorded")
            if self._closed.wait(PING_INTERVAL):
                return

    def _receive(self, msg: Any, **_: object) -> None:
        token, kind, *rest = msg.data
        state = self._workers.get(msg.node_id)
        if token != self._token or state is None or self._closed.is_set():
            return
        state.last_seen = time.monotonic()
        if kind == "pong":
            self._on_pong(msg.node_id, state, *rest)
        elif kind == "progress":
            report = msgspec.msgpack.decode(rest[0], type=Progress)
            state.finished = report.finished
            if report.finished and self._before_the_end():
                self._mark_gone(msg.node_id, "stopped its users before the load's end")
            if merged := self._merger.add(state.shard, report):
                self._on_progress(merged)
        elif kind == "ended":
            self._mark_gone(msg.node_id, rest[0])

    def _before_the_end(self) -> bool:
        """Whether a locustfile's load should still be running. Its users finish whenever locust stops them."""
        if isinstance(self._job, LoadJob) or self._was_cut or self._origin is None:
            return False
        return time.monotonic() - self._origin < self._job.file.duration - 0.01

    def _on_pong(self, worker: str, state: _WorkerState, sent: float, theirs: float, its_software: str) -> None:
        offset = state.offset
        offset.add_round_trip(sent, theirs, state.last_seen)
        if its_software != software():
            self._mark_gone(worker, f"runs {its_software}, but the master runs {software()}")
        elif len(offset.trips) < FIRST_PINGS:
            self._send_to(worker, "ping", time.monotonic())
        elif not state.has_job:
            state.has_job = True
            self._send_to(worker, "job", self._pickled, state.shard, len(self._workers))
        elif self._origin is not None and abs(offset.seconds - state.applied) > max(MIN_CLOCK_CORRECTION, offset.error):
            state.applied = offset.seconds  # clocks drift apart in a long run
            self._send_to(worker, "align", self._origin + state.applied)

    def _mark_gone(self, worker: str, why: str | None) -> None:
        if worker in self._workers:
            self._workers[worker].gone = True
        if why and self._failure is None:
            self._failure = why if worker == LOCAL else f"lost a worker: {worker} {why}"
