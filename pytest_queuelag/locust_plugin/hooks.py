"""Adds queuelag's listeners to locust's events."""

import logging
from typing import Any

import locust
from locust.runners import MasterRunner, WorkerRunner

from ..brokers import client_logs
from ..generator.locust.worker import LocustWorker
from .lifecycle import Lifecycle
from .options import add_options

_events: Any = locust.events
_lifecycles: list[Lifecycle] = []


def _on_init(environment: Any, **_: object) -> None:
    if environment.parsed_options is None:  # locust as a library, as under pytest
        return
    if environment.parsed_options.loglevel.upper() != "DEBUG":
        # Our clients log every connection, and the run records what matters of that.
        for handler in logging.getLogger().handlers:
            handler.addFilter(lambda record: not client_logs.is_ours(record))
    if not isinstance(environment.runner, MasterRunner):
        LocustWorker(environment)
    if not isinstance(environment.runner, WorkerRunner) and Lifecycle.is_wanted(environment):
        _lifecycles.append(Lifecycle(environment))


def _on_quitting(**_: object) -> None:
    """Sets the exit code. It is added on import, to run after the locustfile's listeners, which may set one too."""
    for lifecycle in _lifecycles:
        lifecycle.set_exit_code()


_events.init_command_line_parser.add_listener(add_options)
_events.init.add_listener(_on_init)
_events.quitting.add_listener(_on_quitting)
