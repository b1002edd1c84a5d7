"""A locust worker's side of a load; master.py is the other side. Importing this lets locust patch the process."""

import pickle
import time
import traceback
from typing import Any

import gevent
import msgspec
from locust.env import Environment

from ..job import Job, LoadJob, Progress
from ..pacer import Pacer
from .master import COMMAND, REPLY, software
from .request_log import RequestLog

MASTER_TIMEOUT = 15.0  # seconds without a message from the master, after which the load stops


class LocustWorker:
    def __init__(self, environment: Environment) -> None:
        assert environment.runner
        self._environment = environment
        self._runner = environment.runner
        self._token = ""
        self._task: Pacer | RequestLog | None = None
        self._last_command_at = 0.0
        self._runner.register_message(COMMAND, self._handle)

    def _handle(self, msg: Any, **_: object) -> None:
        token, command, *rest = msg.data
        self._last_command_at = time.monotonic()
        if command == "ping":
            self._reply(token, "pong", rest[0], self._last_command_at, software())
        elif command == "job":
            gevent.spawn(self._run_job, token, *rest)
        elif self._task and token == self._token:
            getattr(self._task, command)(*rest)

    def _run_job(self, token: str, pickled: bytes, shard: int, shards: int) -> None:
        def report(progress: Progress) -> None:
            self._reply(token, "progress", msgspec.msgpack.encode(progress, enc_hook=list))
            if time.monotonic() - self._last_command_at > MASTER_TIMEOUT:
                task.stop()

        failure = None
        try:
            job: Job = pickle.loads(pickled)
            if isinstance(job, LoadJob):
                task: Pacer | RequestLog = Pacer(job, report, shard=shard, shards=shards)
            else:
                task = RequestLog(job, report, self._environment)
            self._token, self._task = token, task
            task.run()
        except Exception as error:
            failure = f"failed with {type(error).__name__}\n{traceback.format_exc(limit=-2)}"
        self._reply(token, "ended", failure)

    def _reply(self, *reply: object) -> None:
        self._runner.send_message(REPLY, list(reply))
