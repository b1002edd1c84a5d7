"""`queuelag analyze`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import EXIT_CODES, UsageError

if TYPE_CHECKING:
    from ..series import Series

_COLOURS = {"growing": "red", "inconclusive": "yellow", "bounded": "green", "draining": "green"}


@dataclass(frozen=True)
class Outlook:
    name: str
    trend: str
    growth_per_second: float | None
    drain_seconds: float | None
    backlog: float | None
    readings: int
    seconds: float
    reason: str


def _hint(kind: str, text: str) -> Any:
    return typer.Option(metavar=kind, help=text, rich_help_panel="Where a file does not say", show_default=False)


def command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="CSV, or a Prometheus range query's JSON.")],
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only series of this name, or with it in theirs.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each series.")] = False,
    time_column: Annotated[str | None, _hint("NAME", "The heading of the times.")] = None,
    time_unit: Annotated[str | None, _hint("UNIT", "Of times that are numbers: ns, us, ms, s, min, h or d.")] = None,
    dates: Annotated[str | None, _hint("ORDER", "How to read 01/02/2024: dmy, mdy or ymd.")] = None,
    decimal: Annotated[str | None, _hint("MARK", "The decimal mark: '.' or ','.")] = None,
    timezone: Annotated[str | None, _hint("ZONE", "Of local times, such as Europe/Berlin.")] = None,
) -> None:
    """Tell whether exported backlogs keep growing. Exits 1 if any does, or else 3 if any is inconclusive."""
    from .. import series

    hints = series.Hints(column or (), time_column, time_unit, dates, decimal, timezone, as_flags=True)
    outlooks, problems = [], []
    for path in files:
        try:
            outlooks += [_outlook(f"{path}: {found.name}", found) for found in series.read("FILE", path, hints)]
        except UsageError as error:
            problems.append(_inert(str(error)))
    if problems:
        raise UsageError("\nqueuelag: ".join(problems))
    if as_json:
        print(json.dumps([asdict(outlook) for outlook in outlooks], indent=2))
    else:
        for outlook in outlooks:
            label = typer.style(f"{outlook.trend:<14}", fg=_COLOURS[outlook.trend])
            typer.echo(f"{label}{_inert(outlook.name)}\n{'':<14}{_sentence(outlook)}")
    trends = {outlook.trend for outlook in outlooks}
    raise typer.Exit(
        EXIT_CODES["fail" if "growing" in trends else "inconclusive" if "inconclusive" in trends else "pass"]
    )


def _outlook(name: str, series: "Series") -> Outlook:
    import numpy as np

    from ..analysis.measures.drain import forecast
    from ..analysis.trend import assess
    from ..analysis.trend.readings import without_glitches

    known = series.values >= 0  # exporters write -1 for a reading that failed
    trend = assess(series.times, np.where(known, series.values, np.nan))
    values = series.values[known]
    backlog = float(values[-1]) if len(values) else None
    drain = None
    if trend.growth is not None:
        backlog = float(without_glitches(series.times[known], values)[1][-1])
        if trend.kind != "growing":
            drain = forecast(backlog, 0, -trend.growth if trend.kind == "draining" else 0)
    return Outlook(
        name=name,
        trend=trend.kind,
        growth_per_second=None if trend.growth is None else float(f"{trend.growth:.6g}") + 0.0,
        drain_seconds=None if drain is None else round(drain, 1),
        backlog=backlog,
        readings=len(values),
        seconds=float(series.times[-1]),
        reason=trend.reason,
    )


def _sentence(outlook: Outlook) -> str:
    from ..analysis.wording import amount, counted
    from .spans import long_span

    evidence = f"{counted(outlook.readings, 'reading')} over {long_span(outlook.seconds)}"
    if outlook.growth_per_second is None or outlook.backlog is None:
        return f"{outlook.reason} ({evidence})"
    pace = abs(outlook.growth_per_second)
    unit, seconds = (
        ("msg/s", 1) if pace >= 1 else ("an hour", 3600) if outlook.seconds < 2 * 86400 else ("a day", 86400)
    )
    change, now = f"{amount(pace * seconds)} {unit}", f"{amount(outlook.backlog)} at the end"
    if outlook.trend == "growing":
        return f"keeps rising by {change}; {now} ({evidence})"
    if outlook.trend == "draining":
        return f"falls by {change}; {now}, gone in {long_span(outlook.drain_seconds or 0)} ({evidence})"
    return f"{outlook.reason}; {now} ({evidence})"


def _inert(text: str) -> str:
    """Spells out what a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
