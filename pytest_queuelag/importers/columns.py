"""Makes series of a table: one for each column of values, and for each label in the long format."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import UsageError
from . import dates, numbers, times
from .dates import Stamps
from .model import Array, Column, Hints, Series, listed, shown
from .table import ROW_NUMBERS, table_in

Rows = NDArray[np.intp]

_LABEL = re.compile(
    r"(queue|topic|partition|(consumer)?[ _]?group|metric|series|label|instance|vhost|stream)?[ _]?(name|id)?",
    re.IGNORECASE,
)
_NOTES = re.compile(r"|notes?|comments?|remarks?", re.IGNORECASE)
_MEANT_AS_NUMBER = re.compile(r"\W? ?\d|#[A-Z/0]+[!?]|##")  # also a spreadsheet's #REF! and #####


def series_in(text: str, hints: Hints) -> list[Series]:
    table = table_in(text, hints)
    others = [column for column in table.others if not _is_ignored(column, alone=len(table.others) == 1)]
    repeats = len(set(table.time.cells)) <= 0.75 * len(table.time.cells)
    labels = [column for column in others if _is_label(column, repeats=repeats)]
    measured = [column for column in others if column not in labels and not _is_text(column)]
    if not measured:
        found = f": {listed([column.name for column in table.others])} hold none" if table.others else ""
        raise UsageError(f"there is no column of numbers beside the times in {shown(table.time.name)}{found}")
    measured = [Column(c.name or f"column {n}", c.cells, c.lines) for n, c in enumerate(measured, start=2)]

    marks = numbers.marks_in(measured if dates.is_dated(table.time.cells[0]) else [table.time, *measured])
    stamps = times.parse(table.time, marks, hints)
    wanted = [
        (f"{label} {column.name}" if label and len(measured) > 1 else label or column.name, rows, n)
        for label, rows in _groups(labels, len(table.time.cells)).items()
        for n, column in enumerate(measured)
    ]
    wanted = [wanted[place] for place in hints.chosen([name for name, _, _ in wanted])]
    parsed = {n: numbers.parse(measured[n], marks, hints) for n in sorted({n for _, _, n in wanted})}
    lines = np.array(table.time.lines)
    made = []
    for name, rows, n in wanted:
        values, unit = parsed[n]
        seconds = times.unwound(Stamps(stamps.seconds[rows], stamps.kind), hints)
        if stamps.kind == "time of day":
            _require_one_way(seconds, rows, table.time)
        kept = _ascending(seconds, values[rows], rows, table.time, hints)
        per = numbers.period_of(unit) or numbers.period_of(measured[n].name)
        elapsed, own = np.round(seconds[kept] - seconds[kept[0]], 6), rows[kept]
        readings = values[own]
        # In the long format, a series that stops before the others is unknown from there.
        early = 0 if stamps.kind == "time of day" else stamps.seconds.max() - stamps.seconds[rows].max()
        if early > np.diff(elapsed).max(initial=0):
            elapsed, readings = np.append(elapsed, elapsed[-1] + early), np.append(readings, np.nan)
            own = np.append(own, own[-1])
        made.append(Series(name, elapsed, readings, lines[own], per))
    return made


def _is_ignored(column: Column, *, alone: bool) -> bool:
    """Whether a column holds row numbers, room for notes, or the time again.

    A heading alone proves little: "index" may be a queue.
    """
    name, cells = column.name, column.cells
    if not any(cells):
        return _NOTES.fullmatch(name) is not None
    if all(map(dates.is_dated, cells[:20])):
        return True
    if alone:
        return False
    if ROW_NUMBERS.fullmatch(name) and cells[0] in ("0", "1"):
        return cells == [str(n + int(cells[0])) for n in range(len(cells))]
    return times.names_time(name) and len(name) > 3 and all(map(times.is_time, cells[:20]))


def _is_label(column: Column, *, repeats: bool) -> bool:
    name, cells = column.name.lower(), column.cells
    if name and _LABEL.fullmatch(name):
        if (text := _is_text(column)) or "partition" not in name:
            return text
    elif not _is_text(column) or not all(cells) or name.endswith("day"):
        return False
    # Queues that are read in turn never share a time, and would merge into one series that swings between them.
    in_turn = sum(map(str.__ne__, cells, cells[1:])) > len(cells) / 2 and len(set(cells)) <= len(cells) / 2
    return repeats or in_turn


def _is_text(column: Column) -> bool:
    """Whether a column holds text. One bare number makes it values, so that a damaged column is refused."""
    if any(numbers.unit_of(cell) == "" for cell in column.cells[:20]):
        return False
    filled = [cell for cell in dict.fromkeys(column.cells) if not numbers.is_missing(cell)]
    if not filled or any(numbers.unit_of(cell) == "" for cell in filled):
        return False
    return sum(_MEANT_AS_NUMBER.match(cell) is not None for cell in filled) <= len(filled) / 2


def _groups(labels: Sequence[Column], count: int) -> dict[str, Rows]:
    if not labels:
        return {"": np.arange(count)}
    groups = defaultdict(list)
    for row, key in enumerate(zip(*(label.cells for label in labels), strict=True)):
        groups[key].append(row)
    return {"/".join(key): np.array(rows) for key, rows in groups.items()}


def _require_one_way(seconds: Array, rows: Rows, time: Column) -> None:
    """Refuses times of day that are out of order. Sorting them would mix the readings of different days."""
    steps = np.diff(seconds)
    onward, back = np.flatnonzero(steps > 0), np.flatnonzero(steps < 0)
    if len(onward) and len(back):
        row = rows[min(back, onward, key=len)[0] + 1]
        raise UsageError(
            f"{shown(time.cells[row])} on line {time.lines[row]} is out of order, or on another day: "
            "give each time its date, as in 2024-01-31 14:05"
        )


def _ascending(seconds: Array, values: Array, rows: Rows, time: Column, hints: Hints) -> Rows:
    """The places of the readings in order of time. Rows with the same time must agree, or be empty."""
    order = np.lexsort((np.isnan(values), seconds))
    again = np.diff(seconds[order]) == 0
    ordered = values[order]
    if len(clashes := np.flatnonzero(again & (np.diff(ordered) != 0) & ~np.isnan(ordered[1:]))):
        first, second = rows[order[clashes[0] : clashes[0] + 2]]
        raise UsageError(
            f"lines {time.lines[first]} and {time.lines[second]} have different values for the time "
            f"{shown(time.cells[second])}. Remove one, export the times more exactly, or tell the rows apart in a "
            f"column headed 'queue'. If the clocks went back, add "
            f"{hints.option('timezone', 'Area/City')}"
        )
    return order[np.concatenate(([True], ~again))]
