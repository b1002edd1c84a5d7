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

from ...load.locustfile import STOP_TIMEOUT, Locustfile
from ...load.processes import Processes
from ...runtime.nodes.base import LOOPBACK
from ...runtime.processes.child import Parent
from ..job import Job, LocustfileJob, Progress
from .internals import classes_in, port_of, worker_id, workers_of
from .master import Master
from .worker import LocustWorker

_worker_sockets: list[socket.socket] = []  # kept open, since a worker exits when its socket closes


def main() -> None:
    parent = Parent()
    job: Job = parent.job
    file = job.file if isinstance(job, LocustfileJob) else None
    users = _load_users(job) if isinstance(job, LocustfileJob) else []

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

    def handle(command: tuple[Any, ...]) -> None:
        nonlocal end, stopped
        master.send(command)
        if command[0] == "start" and file:
            gevent.spawn(swarm, file, command[1])
        elif command[0] == "cut":
            end = min(end, command[1])
        stopped |= command[0] == "stop"

    parent.listen(handle)
    while not (stopped or master.ended):
        gevent.sleep(0.02)
    master.send(("stop",))
    master.close(grace=3)
    if job.processes.bind:
        runner.quit()
    print(master.exit_report(), flush=True)
    os._exit(master.ended)


def _load_users(job: LocustfileJob) -> list[Any]:
    os.environ.update(job.environment)
    users, shapes = classes_in(job.file.path)
    if not users or shapes:
        sys.exit(f"{job.file.path} needs at least one User class, and no LoadTestShape")
    return users


def start_workers(
    processes: Processes, environment: Callable[[], locust.env.Environment], parent: Parent
) -> tuple[Any, list[str]]:
    """Starts a runner and waits for its workers. Returns the runner, and the ids of those that are to send the load."""
    runner: Any
    if processes == Processes():
        runner = environment().create_local_runner()
        _initialise(runner, is_worker=True)
        return runner, workers_of(runner)
    sockets = [] if processes.bind else [_fork_worker(environment, parent) for _ in range(processes.count)]
    runner = environment().create_master_runner(*processes.bind or (LOOPBACK, 0))
    _initialise(runner, is_worker=False)
    for control in sockets:
        control.sendall(b"%d" % port_of(runner))
    ours = [control.recv(1000).decode() for control in sockets]
    if not all(ours):
        sys.exit("a worker's process ended before it had connected")
    _worker_sockets.extend(sockets)
    # Only our own forks get the job, which holds the broker's password. The parent process times this wait out.
    while len(ready := ours or workers_of(runner)) < processes.count:
        parent.send(Progress(problem=f"{len(ready)} of {processes.count} locust workers have connected"))
        gevent.sleep(0.1)
    return runner, ready[: processes.count]


def _fork_worker(environment: Callable[[], locust.env.Environment], parent: Parent) -> socket.socket:
    """Forks a locust worker, as --processes does, and returns a socket to it.

    The worker reads the master's port from that socket, answers with its id, and exits when the socket closes.
    """
    ours, theirs = socket.socketpair()
    if gevent.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        parent.close()
        runner = environment().create_worker_runner(LOOPBACK, int(theirs.recv(10)))
        _initialise(runner, is_worker=True)
        theirs.sendall(worker_id(runner).encode())
        theirs.recv(1)
    finally:
        os._exit(0)


def _initialise(runner: Any, *, is_worker: bool) -> None:
    if is_worker:
        LocustWorker(runner.environment)
    runner.environment.events.init.fire(environment=runner.environment, runner=runner, web_ui=None)
