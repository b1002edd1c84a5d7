"""Every use of locust that its API documentation does not cover. tests/generator/test_locust_internals.py checks each.

locust is imported inside the functions, so that importing this module does not let it patch the process.
"""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

LOCAL = "local"


def workers_of(runner: Any) -> list[str]:
    """Returns the ids of a runner's connected workers. A local runner is its own only worker."""
    if not hasattr(runner, "clients"):
        return [LOCAL]
    return [worker.id for worker in runner.clients.all if worker.state != "missing"]


def port_of(master: Any) -> int:
    return int(master.server.port)


def worker_id(worker: Any) -> str:
    return str(worker.client_id)


def replace_listener(runner: Any, message_type: str, listener: Callable[..., None]) -> None:
    """Registers the listener for a custom message. `register_message` alone refuses a second run's."""
    runner.custom_messages.pop(message_type, None)
    runner.register_message(message_type, listener)


def await_users(runner: Any) -> None:
    """Returns when a local runner has started all its users, and they have all stopped."""
    runner.spawning_greenlet.join()
    runner.user_greenlets.join()


def users_in_a_task(runner: Any) -> dict[object, bool]:
    """For the greenlet of each user, whether it is in a task, and not in the wait between two."""
    from locust.user.task import LOCUST_STATE_RUNNING, LOCUST_STATE_STOPPING

    busy = (LOCUST_STATE_RUNNING, LOCUST_STATE_STOPPING)
    return {greenlet: bool(greenlet.args) and greenlet.args[0]._state in busy for greenlet in runner.user_greenlets}


def classes_in(locustfile: Path) -> tuple[list[Any], list[Any]]:
    """Imports a locustfile as locust does, and returns its user classes and its load shapes."""
    from locust.util.load_locustfile import load_locustfile

    users, shapes = load_locustfile(str(locustfile))
    return list(users.values()), shapes


def seconds_of(run_time: str) -> int:
    """Reads a time as --run-time does, or raises ValueError."""
    from locust.util.timespan import parse_timespan

    return parse_timespan(run_time)


def hide_no_time_limit_message() -> None:
    logging.getLogger("locust.main").addFilter(lambda record: "No run time limit" not in str(record.msg))


def stats_batch(
    stats: Any, *, timed: Sequence[tuple[float, int]] = (), untimed: int = 0, failed: int = 0, size: float = 0
) -> Any:
    """Many requests of `size` bytes as one StatsEntry, to extend a row with. `timed` has milliseconds and counts."""
    from locust.stats import StatsEntry

    batch, now = StatsEntry(stats, "", ""), time.time()
    for milliseconds, count in timed:
        (single := StatsEntry(stats, "", "")).log(round(milliseconds), 0)
        (bucket,) = single.response_times
        batch.response_times[bucket] += count
        batch.total_response_time += milliseconds * count  # type: ignore[assignment]
    if timed:
        batch.min_response_time, batch.max_response_time = round(min(timed)[0]), round(max(timed)[0])
    if failed:
        batch.num_failures = batch.num_fail_per_sec[int(now)] = failed
    batch.last_request_timestamp = now
    batch.num_none_requests = untimed + failed
    batch.num_requests = batch.num_reqs_per_sec[int(now)] = untimed + failed + sum(count for _, count in timed)
    batch.total_content_length = round(batch.num_requests * size)
    return batch


def add_errors(stats: Any, method: str, name: str, text: str, count: int) -> None:
    """Adds `count` occurrences to locust's table of failures, and none to its rows of requests."""
    from locust.stats import StatsError

    error = stats.errors.setdefault(StatsError.create_key(method, name, text), StatsError(method, name, text))
    error.occurred()
    error.occurrences += count - 1
