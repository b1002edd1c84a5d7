"""Finds the table in a CSV file: its separator, its headings, its time column and the rows that hold data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from ..errors import UsageError
from . import dates, numbers, periods, times
from .model import TIME_UNITS, Column, Hints, listed, shown

SEPARATORS = ("\t", ";", "|", ",", " ")  # the later ones also occur inside cells
MAX_COLUMNS = 5000
HEAD = 200  # rows that are enough to see the layout

ROW_NUMBERS = re.compile(r"|#|id|index|row|no\.?|nr\.?|unnamed: 0", re.IGNORECASE)

_COMMENT = re.compile(r"#(?![A-Z#])|//")  # but not #REF!, nor the ##### of a narrow column
_SEP_ROW = re.compile(r'\s*"?sep=(.)', re.IGNORECASE)
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|average|avg|mean|median|min(imum)?|max(imum)?"
    r"|count|last|std ?dev|p\d\d)\b",
    re.IGNORECASE,
)

Cells = tuple[str, ...]
Row = tuple[int, Cells]


@dataclass(frozen=True)
class Table:
    time: Column
    others: list[Column]


def table_in(text: str, hints: Hints) -> Table:
    if not text.strip():
        raise UsageError("the file is empty")
    separator = _separator(text)
    rows = list(_rows(text, separator))
    grid = [cells for _, cells in rows]
    header, start = _headings(grid)
    clocks = _time_columns(header, grid[start : start + HEAD], hints)
    width = len(header) or max(len(cells) for _, cells in rows[start : start + 5])
    body = [row for row in rows[start:] if _holds_data(row, header, clocks[0], last=row is rows[-1])]
    if not body:
        raise UsageError("there are no rows of data under the headings")
    for line, cells in body:
        if len(cells) > width and any(cells[width:]):
            raise UsageError(
                f"line {line} has {len(cells)} cells where {width} are expected: {shown(separator.join(cells))}. "
                f"Give each column a heading, and put quotes around a value with {separator!r} in it"
            )
    lines = [line for line, _ in body]
    if width * len(body) > len(text) * 10:
        raise UsageError(f"there are {width:,} headings, and most rows have far fewer cells: check the separators")
    padded = [cells + ("",) * (width - len(cells)) for _, cells in body]
    names = _with_units(header, grid[start], clocks[0]) if header else [""] * width
    about = next((cells for cells in grid[:start] if "Full label" in cells), ()) + ("",) * width  # CloudWatch's
    uses = Counter(names)
    columns = [
        Column(about[n] or name if uses[name] > 1 else name, [cells[n] for cells in padded], lines, about[n])
        for n, name in enumerate(names)
    ]
    time = columns[clocks[0]]
    if len(clocks) > 1:
        time = Column(time.name, list(map(" ".join, zip(*(columns[n].cells for n in clocks), strict=True))), lines)
    return Table(
        Column(time.name or "time", time.cells, lines),
        [column for n, column in enumerate(columns) if n not in clocks],
    )


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    ended = 0
    tallest = 0 if text.count('"') % 2 else 20  # further lines that a cell may take; an open quote takes all
    try:
        for raw in reader:
            if reader.line_num > ended + 1 + tallest:
                raise csv.Error
            line, ended = ended + 1, reader.line_num
            if len(raw) > MAX_COLUMNS:
                raise UsageError(f"line {line} has {len(raw):,} cells, and {MAX_COLUMNS:,} is the most: export fewer")
            cells = tuple(map(str.strip, raw))
            if any(cells):
                yield line, cells
    except csv.Error:
        raise UsageError(f"the row from line {ended + 1} on is not CSV: look for a quote that is not closed") from None


def _separator(text: str) -> str:
    if match := _SEP_ROW.match(text):
        return match[1] if match[1] in SEPARATORS else ","
    head = list(islice(filter(str.strip, io.StringIO(text[: 2**18])), HEAD))

    def rows_of_figures(separator: str) -> int:
        try:
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return 0
        return sum(sum(_is_figure(cell.strip()) for cell in cells[:20]) >= 2 for cells in rows)

    scores = {separator: rows_of_figures(separator) for separator in SEPARATORS}
    best = max(scores[separator] for separator in SEPARATORS[:-1])
    if not best and scores[" "]:
        return " "
    return next((separator for separator in SEPARATORS if best and scores[separator] > best / 2), ",")


def _is_figure(cell: str) -> bool:
    return _is_filled_figure(cell) or numbers.is_missing(cell)


def _is_filled_figure(cell: str) -> bool:
    return numbers.is_number(cell) or dates.is_dated(cell)


def _headings(rows: list[Cells]) -> tuple[Cells, int]:
    """The headings, if there are any, and the place of the first row after them."""
    start = next((n for n, cells in enumerate(rows) if _starts_data(cells, rows[n + 1 : n + 2])), None)
    if start is None:
        raise UsageError(
            "no row has a time and a value. The file needs a column of times and at least one of numbers, "
            "such as '2024-01-31 14:05:00,120'"
        )
    while start and _lacks_values(rows[start - 1], rows[start]):
        start -= 1
    above = [n for n in range(start) if len(rows[n]) > 1 and not _SEP_ROW.match(rows[n][0])]
    wide = [n for n in above if not any(rows[start][len(rows[n]) :]) and sum(map(bool, rows[n])) > 1]
    timed = [n for n in wide if any(map(times.names_time, rows[n])) and not any(map(dates.is_dated, rows[n]))]
    if len(timed) > 1 and rows[timed[-1]][0].strip("([])").lower() in TIME_UNITS:
        timed.pop()  # a row of units under the headings
    # CloudWatch has several rows of headings, none of which says "time", and names the series in the last.
    if places := timed or above:
        return rows[places[-1]], places[-1] + 1
    return (), start


def _lacks_values(cells: Cells, below: Cells) -> bool:
    """Whether a row is like the row of data below it, but without a reading."""
    timed = any(map(times.is_time, cells)) and any(map(numbers.is_missing, cells)) and len(cells) == len(below)
    return timed and all(
        numbers.is_missing(cell) or times.is_time(cell) == times.is_time(other)
        for cell, other in zip(cells, below, strict=True)
    )


def _with_units(header: Cells, below: Cells, clock: int) -> list[str]:
    """The headings, each with its unit from the row below if that changes what the numbers mean."""
    units = [cell.strip("([])") for cell in below] + [""] * len(header)
    if times.is_time(units[clock]):
        return list(header)
    return [
        f"{name} ({unit})" if (unit.lower() in numbers.DURATIONS if n == clock else periods.stated(unit)) else name
        for n, (name, unit) in enumerate(zip(header, units, strict=False))
    ]


def _starts_data(cells: Cells, following: list[Cells]) -> bool:
    """Whether a row is the first of the data. A title may hold a date, and partitions' headings are numbers."""
    if len(cells) < 2 or cells[0].startswith("#") or not any(map(times.is_time, cells)):
        return False
    if (any(map(times.names_time, cells)) or cells[1:3] == ("0", "1")) and not _is_figure(cells[0]):
        return False
    if following and sum(map(bool, following[0])) > 1 and not any(map(_is_filled_figure, following[0])):
        return False
    return sum(map(_is_filled_figure, cells)) >= 2 or times.is_time(cells[0])


def _time_columns(header: Cells, rows: list[Cells], hints: Hints) -> list[int]:
    """The column of the time, or those of the date and the time of day."""
    if hints.time_column is not None:
        if hints.time_column not in header:
            raise UsageError(f"no column is called {hints.time_column!r}: choose from {listed(header)}")
        return [header.index(hints.time_column)]
    samples = [[cell for cell in cells if cell] for cells in zip_longest(*rows[:20], fillvalue="")]

    def mostly(test: Callable[[str], object], among: Iterable[int]) -> list[int]:
        return [n for n in among if sum(bool(test(cell)) for cell in samples[n]) > len(samples[n]) / 2]

    timelike = mostly(times.is_time, range(len(samples)))
    dated = mostly(dates.is_dated, timelike)
    days, clocks = mostly(lambda cell: ":" not in cell, dated), mostly(re.compile(r"\d+:").match, dated)
    named = [n for n, name in enumerate(header) if times.names_time(name)]
    if days and clocks:
        return [days[0], clocks[0]]
    if found := [n for n in named if n in timelike] + dated:
        return [next((n for n in found if len(set(samples[n])) > 1), found[0])]
    if named:
        return named[:1]
    numbered = len(samples) > 2 and samples[0][:3] in (["0", "1", "2"], ["1", "2", "3"])
    if numbered and header and ROW_NUMBERS.fullmatch(header[0]):
        timelike = timelike[1:]
    epochs = mostly(re.compile(r"1\d{9}(\d{3})*(\.\d+)?").fullmatch, timelike)
    if not (epochs or (timelike and _runs_one_way(samples[timelike[0]]))):
        raise UsageError(
            "no column is headed 'time', holds dates, or comes first and is in order. "
            f"Give the times such a heading, or add {hints.option('time_column', 'NAME')}"
        )
    return (epochs or timelike)[:1]


def _runs_one_way(cells: list[str]) -> bool:
    """Whether the numbers are sorted, going by their whole parts, since the decimal mark is not known yet."""
    values = [int(match[0]) for cell in cells if (match := re.match(r"-?\d{1,20}", cell))]
    return values in (sorted(values), sorted(values, reverse=True))


def _holds_data(row: Row, header: Cells, clock: int, *, last: bool) -> bool:
    """Whether a row is data, and not a note, a total or a heading. A row with values and a bad time is refused."""
    line, cells = row
    time = cells[clock] if clock < len(cells) else ""
    if time[:1].isdigit() and len(cells) > 1 and cells[-1] and not last:
        return True
    if cells == header or _SUMMARY.match(time) or (last and _SUMMARY.fullmatch(cells[0])):
        return False
    if times.is_time(time):
        return True
    if len(cells) > 1 and header[clock : clock + 1] == (time,) and time:
        raise UsageError(f"line {line} starts another table: give each a file of its own, or join them by time")
    if _COMMENT.match(cells[0]) or (not time and (last or _SUMMARY.match(cells[0]))):
        return False
    if not any(map(numbers.is_number, cells[:clock] + cells[clock + 1 :])):
        return False
    raise UsageError(f"line {line} has values, and {shown(time)} where its time should be: correct or remove the row")
