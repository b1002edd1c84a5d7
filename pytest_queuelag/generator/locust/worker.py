"""A worker's side of a load that its master conducts. Importing this module lets locust patch the process."""

import pickle
import time
import traceback
from typing import Any

import gevent
import msgspec
from locust.env import Environment

from ..job import Job, LoadJob, Progress
from ..pacer import Pacer
from .master import NEWS, ORDER, software
from .request_log import RequestLog

ORPHANED = 15.0  # seconds without a word from the master, after which the load stops


class LocustWorker:
    def __init__(self, environment: Environment) -> None:
        assert environment.runner
        self._environment = environment
        self._runner = environment.runner
        self._token = ""
        self._task: Pacer | RequestLog | None = None
        self._heard = 0.0
        self._runner.register_message(ORDER, self._obey)

    def _obey(self, msg: Any, **_: object) -> None:
        token, order, *rest = msg.data
        self._heard = time.monotonic()
        if order == "ping":
            self._say(token, "pong", rest[0], self._heard, software())
        elif order == "job":
            gevent.spawn(self._work, token, *rest)
        elif self._task and token == self._token:
            getattr(self._task, order)(*rest)

    def _work(self, token: str, pickled: bytes, lane: int, lanes: int) -> None:
        def report(progress: Progress) -> None:
            self._say(token, "progress", msgspec.msgpack.encode(progress))
            if time.monotonic() - self._heard > ORPHANED:
                task.stop()

        failure = None
        try:
            job: Job = pickle.loads(pickled)
            task = (
                Pacer(job, report, lane=lane, lanes=lanes)
                if isinstance(job, LoadJob)
                else RequestLog(job, report, self._environment)
            )
            self._token, self._task = token, task
            task.run()
        except Exception as error:
            failure = f"failed with {type(error).__name__}\n{traceback.format_exc(limit=-2)}"
        self._say(token, "ended", failure)

    def _say(self, *news: object) -> None:
        self._runner.send_message(NEWS, list(news))
