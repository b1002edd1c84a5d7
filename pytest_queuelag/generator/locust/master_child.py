"""The generator's process for a user's locustfile, or for several processes: a locust master and its workers."""

import locust.env  # isort: skip  (first, so that gevent patches the process before any client loads)

import math
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

import gevent
from locust.util.load_locustfile import load_locustfile

from ...load.locustfile import STOP_TIMEOUT, Locustfile
from ...load.processes import Processes
from ...runtime.nodes.base import LOOPBACK
from ...runtime.processes.child import Parent
from ..job import Job, LocustfileJob, Progress
from .master import Master, workers_of
from .worker import LocustWorker


def main() -> None:
    parent = Parent()
    job: Job = parent.job
    file = job.file if isinstance(job, LocustfileJob) else None
    users = _load(file, job) if file else []

    def environment() -> locust.env.Environment:
        host = file.host if file else None
        return locust.env.Environment(user_classes=users, host=host, events=locust.events, stop_timeout=STOP_TIMEOUT)

    runner, workers = start_workers(job.processes, environment, parent)
    master = Master(runner, workers, job, parent.send)
    end, stopped = math.inf, False

    def swarm(file: Locustfile, origin: float) -> None:
        starting = gevent.spawn(runner.start, file.users, file.spawn_rate)
        while time.monotonic() - origin < min(end, file.duration):
            gevent.sleep(0.02)
        starting.kill()
        runner.stop()

    def handle(order: tuple[Any, ...]) -> None:
        nonlocal end, stopped
        master.send(order)
        if order[0] == "start" and file:
            gevent.spawn(swarm, file, order[1])
        elif order[0] == "cut":
            end = min(end, order[1])
        stopped |= order[0] == "stop"

    parent.listen(handle)
    while not (stopped or master.ended):
        gevent.sleep(0.02)
    master.send(("stop",))
    master.close(grace=3)
    if job.processes.bind:
        runner.quit()
    print(master.exit_report(), flush=True)
    os._exit(master.ended)


def _load(file: Locustfile, job: Job) -> list[Any]:
    assert isinstance(job, LocustfileJob)
    os.environ.update(job.environment)
    users, shapes = load_locustfile(str(file.path))
    if not users or shapes:
        sys.exit(f"{file.path} needs at least one User class, and no LoadTestShape")
    return list(users.values())


def start_workers(
    processes: Processes, environment: Callable[[], locust.env.Environment], parent: Parent
) -> tuple[Any, list[str]]:
    """A runner, and the ids of the workers that are to send the load."""
    runner: Any
    if processes == Processes():
        runner = environment().create_local_runner()
        _initialise(runner, works=True)
        return runner, workers_of(runner)
    lines = [] if processes.bind else [_fork_worker(environment, parent) for _ in range(processes.count)]
    runner = environment().create_master_runner(*processes.bind or (LOOPBACK, 0))
    _initialise(runner, works=False)
    for line in lines:
        line.sendall(b"%d" % runner.server.port)
    ours = [line.recv(1000).decode() for line in lines]
    if not all(ours):
        sys.exit("a worker's process ended before it had connected")
    runner.queuelag_lines = lines  # they stay open for as long as this process lives
    # Whoever else finds the port is not told the broker's password. The harness has the deadline for this wait.
    while len(ready := ours or workers_of(runner)) < processes.count:
        parent.send(Progress(problem=f"{len(ready)} of {processes.count} locust workers have connected"))
        gevent.sleep(0.1)
    return runner, ready[: processes.count]


def _fork_worker(environment: Callable[[], locust.env.Environment], parent: Parent) -> socket.socket:
    """As locust's --processes does. The worker learns the port over its line, and ends when that closes."""
    ours, theirs = socket.socketpair()
    if gevent.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        parent.close()
        runner = environment().create_worker_runner(LOOPBACK, int(theirs.recv(10)))
        _initialise(runner, works=True)
        theirs.sendall(runner.client_id.encode())
        theirs.recv(1)
    finally:
        os._exit(0)


def _initialise(runner: Any, *, works: bool) -> None:
    if works:
        LocustWorker(runner.environment)
    runner.environment.events.init.fire(environment=runner.environment, runner=runner, web_ui=None)
