"""What locust's options and the locustfile's users ask for, checked before anything starts."""

import inspect
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import arguments, checks
from ..brokers import broker_at, broker_of
from ..brokers.queue import Queue
from ..errors import UsageError
from ..load.locustfile import Locustfile
from ..load.messages import source_of
from ..load.processes import Processes
from ..load.schedule import Schedule
from ..run.options import checks_from, queue_options_from, workers_from
from ..run.plan import RunPlan
from .users import PUBLISH, QueueUser, stand_by

OPEN_END = 3600.0  # the longest that users' own tasks run without --run-time


def is_broker_url(host: str | None) -> bool:
    return broker_of(host or "") is not None


def queue_users(environment: Any) -> list[type[QueueUser]]:
    return [user for user in environment.user_classes if issubclass(user, QueueUser)]


class RunRequest:
    def __init__(self, environment: Any, url: str, run_time: float | None) -> None:
        self._options = options = Namespace(**{**vars(environment.parsed_options), "run_time": run_time})
        users = queue_users(environment)
        if not url:
            raise UsageError("name the broker with -H and its URL, such as amqp://..., or with --broker-url")
        self.url = url
        for user in users:
            if user.broker not in (None, broker_at(url)):
                raise UsageError(f"{user.__name__} is for {user.broker}, and the host is {broker_at(url)}")
        self.queue: str = options.queue or _agreed(users, "queue")
        if not self.queue:
            raise UsageError("name the queue or topic with --queue")
        self.queue_options = queue_options_from(
            options.queue_options or _agreed(users, "queue_options"), options.group or _agreed(users, "group")
        )
        self.workers = workers_from(options.simulate) if options.simulate else None
        self._witness_options = _witness_options(environment.user_classes)
        texts = [options.expect] if isinstance(options.expect, str) else options.expect or []
        users_checks = [check for user in users for check in user.expect]
        self.checks = checks_from(filter(None, texts)) or users_checks or [checks.lag_bounded()]
        drain = None if options.drain is None else arguments.from_text(options.drain)
        self._drain = None if drain is None else arguments.seconds("--drain", drain, zero=True)
        if environment.shape_class:
            raise UsageError("a run with a LoadTestShape cannot be judged: give a user a `load` of phases instead")
        self._scheduled = _scheduled_user(users)
        self.has_schedule = self._scheduled is not None  # or else the users' own tasks publish
        if self._scheduled:
            load = self._scheduled.load
            assert load is not None
            schedule = Schedule(load(options) if callable(load) else load)
            self.phases = schedule.phases
            for check in self.checks:
                check.validate([span for span in schedule.spans if span.start < (run_time or float("inf"))])
            messages: Any = arguments.from_text(options.messages) if options.messages else self._scheduled.messages
            self._messages = source_of(messages)
        elif options.messages:
            raise UsageError("--messages needs a user with a `load`: tasks make their own messages")
        else:
            self._enqueues = tuple(options.enqueues or ([f"{PUBLISH} {self.queue}"] if users else ()))
            self._path = Path(inspect.getfile(environment.user_classes[0]))

    def plan(self, queue: Queue, generators: int) -> RunPlan:
        options = self._options
        common: dict[str, Any] = {
            "drain": self._drain,
            "expect": self.checks,
            "processes": Processes(generators),
            "stop_early": options.stop_early,
            "may_fail": options.may_fail and arguments.from_text(options.may_fail),
            **self._witness_options,
        }
        if self._scheduled is None:
            users, rate = options.num_users or 1, options.spawn_rate or 1
            file = Locustfile(self._path, users, options.run_time or OPEN_END, rate, None, self._enqueues)
            return RunPlan(queue, file, self.workers, **common)
        common["on_refusal"] = self._scheduled.on_refusal
        plan = RunPlan(queue, self.phases, self.workers, self._messages, **common)
        if options.run_time and options.run_time < plan.schedule.duration:
            plan.schedule.cut(options.run_time)
        return plan


def _agreed(users: list[type[QueueUser]], attribute: str) -> str:
    """The value that the user classes give this attribute, or "". They must not differ."""
    values = sorted({getattr(user, attribute) for user in users} - {""})
    if len(values) > 1:
        raise UsageError(f"the users name more than one {attribute}, {values}, and a run has one: see publish(queue=)")
    return values[0] if values else ""


def _witness_options(users: list[type]) -> dict[str, Any]:
    """The attributes `witness` and `ids`, which any of the user classes may have. They must not differ."""
    found: dict[str, Any] = {}
    if not any(getattr(user, "witness", None) for user in users):
        return found  # a locustfile may keep ids of its own under that name
    for user in users:
        for name in ("witness", "ids"):
            if (value := getattr(user, name, None)) is not None and found.setdefault(name, value) != value:
                raise UsageError(f"the users have more than one `{name}`, and a run has one: give it to one class")
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(found["witness"]).bind()
    except TypeError:
        raise UsageError("a user's `witness` must be a function without arguments, such as a @staticmethod") from None
    return found


def _scheduled_user(users: list[type[QueueUser]]) -> type[QueueUser] | None:
    scheduled = [user for user in users if user.load is not None]
    if scheduled and (len(users) > 1 or set(scheduled[0].tasks) != {stand_by}):
        names = ", ".join(user.__name__ for user in users)
        raise UsageError(f"a `load` cannot go with tasks, or with another queue user ({names})")
    return scheduled[0] if scheduled else None
