"""`queuelag watch`."""

import json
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
from ..errors import EXIT_CODES, UsageError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from ..harness.watcher import Outlook, Watcher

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
    from ..harness.spelling import queue_options_from
    from ..harness.standalone import cluster_at, queue_on
    from ..harness.watcher import Watcher
    from ..reporting.prometheus.exporter import host_and_port, serve_readings

    url, names = _url_and_names(words or [], queue or [])
    options = queue_options_from(queue_options, group)
    length = None if duration is None else arguments.seconds("--duration", _number_or_text(duration))
    if metrics:
        host_and_port(metrics)
    outlooks: list[Outlook] = []
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        # A script's background job starts with SIGINT ignored.
        parts.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        cluster = parts.enter_context(cluster_at(url, management_url))
        window = length or WINDOW
        watcher = Watcher([queue_on(cluster, name, options) for name in names], min(1, max(0.2, window / 100)), window)
        parts.enter_context(watcher.running())
        if metrics:
            served = parts.enter_context(serve_readings(metrics, watcher.readings))
            print(f"metrics at {served}", file=sys.stderr)
        with suppress(KeyboardInterrupt), _display(watcher, as_json) as show:
            while (left := (length or float("inf")) - watcher.now) > 0:
                show()
                time.sleep(min(1, left))
        outlooks = watcher.outlooks()
        if as_json:
            print(json.dumps([asdict(outlook) for outlook in outlooks], indent=2))
        else:
            print("\n".join(f"{_line(watcher.now, outlook)}\n  {outlook.reason}" for outlook in outlooks))
    trends = {outlook.trend for outlook in outlooks} or {"inconclusive"}
    status = "fail" if "growing" in trends else "inconclusive" if "inconclusive" in trends else "pass"
    raise typer.Exit(EXIT_CODES[status])


def _url_and_names(words: Sequence[str], queues: Sequence[str]) -> tuple[str, list[str]]:
    """In `--queue a b`, the b arrives as an argument. No message repeats one, since it may hold a password."""
    urls = [word for word in words if "://" in word] or [os.environ.get("QUEUELAG_URL", "")]
    names = list(dict.fromkeys([*queues, *(word for word in words if word not in urls)]))
    if len(urls) > 1 or not urls[0] or any(re.search("://|:.*@", name) for name in names):
        raise UsageError("watch needs one broker's URL, such as amqp://user:password@host, or QUEUELAG_URL")
    if not queues:
        raise UsageError("watch needs --queue NAME")
    return urls[0], names


def _number_or_text(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text


@contextmanager
def _display(watcher: "Watcher", quiet: bool) -> Iterator[Callable[[], None]]:
    if sys.stdout.isatty() and not quiet:
        from rich.live import Live

        with Live(auto_refresh=False, transient=True) as live:
            yield lambda: live.update(_table(watcher.now, watcher.outlooks()), refresh=True)
        return
    due = 1.0

    def show() -> None:
        nonlocal due
        if not quiet and watcher.now >= due:
            due = watcher.now + LINES_EVERY - 0.5
            print("\n".join(_line(watcher.now, outlook) for outlook in watcher.outlooks()), flush=True)

    yield show


def _table(now: float, outlooks: Sequence["Outlook"]) -> "RenderableType":
    from rich.console import Group
    from rich.table import Table
    from rich.text import Text

    table, notes = Table("queue", *COLUMNS, box=None, pad_edge=False), []
    for outlook in outlooks:
        table.add_row(Text(outlook.name), *map(Text, _cells(outlook)), style=STYLES[outlook.trend])
        unsure = [outlook.reason] if outlook.trend == "inconclusive" else []
        notes += [Text(f"{outlook.name}: {note}") for note in _troubles(outlook) or unsure]
    footer = f"Watched for {say.span(round(now))}. The oldest message's age is inferred. Ctrl-C ends."
    return Group(table, *notes, Text(footer, style="dim"))


def _line(now: float, outlook: "Outlook") -> str:
    figures = [f"{column} {cell}" for column, cell in zip(COLUMNS, _cells(outlook), strict=True)]
    return f"{now:.0f} s  {outlook.name}: {'; '.join([*figures, *_troubles(outlook)])}"


def _cells(outlook: "Outlook") -> list[str]:
    def known(value: float | None, spell: Callable[[float], str] = say.amount) -> str:
        return "?" if value is None else spell(value)

    trend, growth, seconds = outlook.trend, outlook.growth_per_second, outlook.drain_seconds
    drains = {"growing": "never", "bounded": "-"}.get(trend, "?")
    if seconds is not None:
        drains = f"in {say.span(seconds)}" if seconds else "-"
    return [
        known(outlook.backlog),
        f"{trend} {say.amount(abs(growth))}/s" if growth and trend != "bounded" else trend,
        drains,
        ">" * outlook.oldest_may_be_older + known(outlook.oldest_seconds, say.span),
        known(outlook.arrived_per_second),
        known(outlook.finished_per_second),
        known(outlook.consumers),
    ]


def _troubles(outlook: "Outlook") -> list[str]:
    return [*filter(None, [outlook.error]), *(f"alarm for {alarm}" for alarm in outlook.alarms or ())]
