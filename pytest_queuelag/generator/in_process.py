"""Sends a load from a thread of the test's own process, so that `publish=` can use the test's objects."""

import copy
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..passwords import without_passwords
from .django_connections import DjangoConnections
from .job import LoadJob, Progress
from .pacer import Pacer


class PacerThread:
    """Runs a Pacer without locust, which would patch the process. It has the same interface as a Child."""

    def __init__(self, job: LoadJob, on_progress: Callable[[Progress], None]) -> None:
        self._pacer = Pacer(replace(job, schedule=copy.deepcopy(job.schedule)), on_progress)  # the run cuts its own
        self._django = DjangoConnections()  # messages= may use the database too
        self._failure = ""
        self._ended = threading.Event()
        threading.Thread(target=self._run, name="queuelag-pacer", daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def exit_report(self) -> str:
        return self._failure

    def send(self, command: tuple[Any, ...]) -> None:
        self._pacer.commands.append(command)

    def close(self, grace: float) -> None:
        self._ended.wait(grace)

    def _run(self) -> None:
        try:
            with self._django.of_this_thread():
                self._pacer.run()
        except BaseException as error:
            self._failure = without_passwords(f"failed with {type(error).__name__}\n{traceback.format_exc(limit=-2)}")
        finally:
            self._ended.set()
