"""`queuelag watch`."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from .. import arguments
from ..analysis import wording as say
from ..errors import UsageError
from .results import exit_with_trends, print_json

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ..watch.monitor import Monitor
    from ..watch.window import QueueStatus

WINDOW = 900.0
LINES_EVERY = 5.0
COLUMNS = ("backlog", "trend", "drains", "oldest", "in/s", "out/s", "consumers")
STYLES = {"growing": "bold red", "draining": "cyan", "bounded": "green", "inconclusive": "yellow"}


def command(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[URL]", help="The broker. By default QUEUELAG_URL.")
    ] = None,
    queue: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="The queues or topics.")] = None,
    group: Annotated[str | None, typer.Option(help="The consumer group whose lag counts.")] = None,
    queue_options: Annotated[str, typer.Option(metavar="NAME=VALUE,...", help="Such as kind=list.")] = "",
    management_url: Annotated[
        str, typer.Option(envvar="QUEUELAG_RABBITMQ_MANAGEMENT_URL", help="RabbitMQ's API, if not on port 15672.")
    ] = "",
    metrics: Annotated[str, typer.Option(help="Serve Prometheus metrics on this port of loopback, or host:port.")] = "",
    duration: Annotated[str | None, typer.Option(help="Stop after this long, such as 5m.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """Show the trend and the drain forecast of queues that exist, read-only. Exits 1 if one is growing at the end."""
    from ..prometheus.exporter import host_and_port, serve_readings
    from ..run.existing_queue import cluster_at, queue_on
    from ..run.options import queue_options_from
    from ..watch.monitor import Monitor

    url, names = _url_and_names(words or [], queue or [])
    options = queue_options_from(queue_options, group)
    length = None if duration is None else arguments.seconds("--duration", arguments.from_text(duration))
    if metrics:
        host_and_port(metrics)
    statuses: list[QueueStatus] = []
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        # A script's background job starts with SIGINT ignored.
        parts.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        cluster = parts.enter_context(cluster_at(url, management_url))
        window = length or WINDOW
        monitor = Monitor([queue_on(cluster, name, options) for name in names], min(1, max(0.2, window / 100)), window)
        parts.enter_context(monitor.running())
        if metrics:
            served = parts.enter_context(serve_readings(metrics, monitor.readings))
            print(f"metrics at {served}", file=sys.stderr)
        with suppress(KeyboardInterrupt), _display(monitor, as_json) as show:
            while (left := (length or float("inf")) - monitor.now) > 0:
                show()
                time.sleep(min(1, left))
        statuses = monitor.statuses()
        if as_json:
            print_json([asdict(status) for status in statuses])
        else:
            print("\n".join(f"{_line(monitor.now, status)}\n  {status.reason}" for status in statuses))
    exit_with_trends(status.trend for status in statuses)


def _url_and_names(words: Sequence[str], queues: Sequence[str]) -> tuple[str, list[str]]:
    """Tells the URL from the queues' names: in `--queue a b`, the b arrives as an argument.

    No message repeats an argument, since it may hold a password.
    """
    urls = [word for word in words if "://" in word] or [os.environ.get("QUEUELAG_URL", "")]
    names = list(dict.fromkeys([*queues, *(word for word in words if word not in urls)]))
    if len(urls) > 1 or not urls[0] or any(re.search("://|:.*@", name) for name in names):
        raise UsageError("watch needs one broker's URL, such as amqp://user:password@host, or QUEUELAG_URL")
    if not queues:
        raise UsageError("watch needs --queue NAME")
    return urls[0], names


@contextmanager
def _display(monitor: "Monitor", quiet: bool) -> Iterator[Callable[[], None]]:
    if sys.stdout.isatty() and not quiet:
        from rich.live import Live

        with Live(auto_refresh=False, transient=True) as live:
            yield lambda: live.update(_table(monitor.now, monitor.statuses()), refresh=True)
        return
    due = 1.0

    def show() -> None:
        nonlocal due
        if not quiet and monitor.now >= due:
            due = monitor.now + LINES_EVERY - 0.5
            print("\n".join(_line(monitor.now, status) for status in monitor.statuses()), flush=True)

    yield show


def _table(now: float, statuses: Sequence["QueueStatus"]) -> "RenderableType":
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    table, notes = Table("queue", *COLUMNS, box=None, pad_edge=False), []
    for status in statuses:
        table.add_row(Text(status.name), *map(Text, _cells(status)), style=STYLES[status.trend])
        unsure = [status.reason] if status.trend == "inconclusive" else []
        notes += [Text(f"{status.name}: {note}") for note in _problems(status) or unsure]
    footer = f"Watched for {say.span(round(now))}. The oldest message's age is inferred. Ctrl-C ends."
    return Group(table, *notes, Text(footer, style="dim"))


def _line(now: float, status: "QueueStatus") -> str:
    figures = [f"{column} {cell}" for column, cell in zip(COLUMNS, _cells(status), strict=True)]
    return f"{now:.0f} s  {status.name}: {'; '.join([*figures, *_problems(status)])}"


def _cells(status: "QueueStatus") -> list[str]:
    def known(value: float | None, formatted: Callable[[float], str] = say.amount) -> str:
        return "?" if value is None else formatted(value)

    trend, growth, seconds = status.trend, status.growth_per_second, status.drain_seconds
    drains = {"growing": "never", "bounded": "-"}.get(trend, "?")
    if seconds is not None:
        drains = f"in {say.span(seconds)}" if seconds else "-"
    return [
        known(status.backlog),
        f"{trend} {say.amount(abs(growth))}/s" if growth and trend != "bounded" else trend,
        drains,
        (">" if status.oldest_may_be_older else "") + known(status.oldest_seconds, say.span),
        known(status.arrived_per_second),
        known(status.finished_per_second),
        known(status.consumers),
    ]


def _problems(status: "QueueStatus") -> list[str]:
    return [*filter(None, [status.error]), *(f"alarm for {alarm}" for alarm in status.alarms or ())]
