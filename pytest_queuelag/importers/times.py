"""Turns a column of times into seconds that ascend."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np

from . import dates, numbers
from .dates import DAY, EPOCH, Stamps
from .model import TIME_UNITS, Array, Column, Hints

HOUR = 3600.0
SPREADSHEET_DAYS = (36526, 54789)  # the years 2000 to 2049, as spreadsheets count them
EPOCH_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"))  # from 1973 on

_COMPACT_DATE = re.compile(r"(20\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?")
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "t", "ts", "epoch", "unix", "elapsed", "offset", "when"}
_TIME_WORDS |= {"zeit", "uhrzeit", "datum", "heure", "fecha", "hora"}
_FILLER_WORDS = {"in", "since", "start", "stamp", "of", "utc", "gmt", "local", "iso", "iso8601", "and"}


def names_time(heading: str) -> bool:
    """Whether a heading says "time" and no more: "Time (UTC)" and "elapsed_ms" do, "wait time" does not."""
    words = set(words_of(re.sub(r"(?<=.)[(\[].*", "", heading))) - _FILLER_WORDS
    return bool(words) and words <= _TIME_WORDS | numbers.DURATIONS.keys() and words != {"offset"}


def is_time(cell: str) -> bool:
    unit = numbers.unit_of(cell)
    return unit == "" or unit in numbers.DURATIONS or dates.is_dated(cell)


def parse(column: Column, marks: numbers.Marks, hints: Hints) -> Stamps:
    if hints.time_unit is None and all(map(_COMPACT_DATE.fullmatch, column.cells)):
        cells = [f"{cell[:8]}T{cell[8:] or '00'}" for cell in column.cells]
        return dates.parse(Column(column.name, cells, column.lines), hints)
    if dates.is_dated(column.cells[0]):
        return dates.parse(column, hints)
    values, unit = numbers.parse(column, marks, hints)
    if np.isnan(values).any():
        raise column.refuse(column.cells[int(np.argmax(np.isnan(values)))], dates.NO_TIME)
    if unit == "s":
        return Stamps(values)
    if unit:
        raise column.refuse(column.cells[0], dates.NO_TIME)
    # Subtracting first keeps the digits that scaling an epoch would round away.
    unit_length = _unit(values, column, hints)
    # Spreadsheets keep about ten digits of a date, which is not quite enough for its seconds.
    return Stamps(np.round((values - values.min()) * unit_length, 0 if unit_length == DAY else 6))


def unwound(stamps: Stamps, hints: Hints) -> Array:
    """Undoes midnight and the change from summer time, where the clock goes back and time does not."""
    seconds = stamps.seconds
    if stamps.kind == "exact" or len(seconds) < 2:
        return seconds
    steps = np.diff(seconds)
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        return unwound(Stamps(seconds[::-1], stamps.kind), hints)[::-1]
    if stamps.kind == "time of day":
        return seconds + DAY * np.concatenate(([0], np.cumsum(steps <= -DAY / 2)))
    if hints.timezone:
        return seconds - _zone_offsets(seconds, ZoneInfo(hints.timezone))
    usual = float(np.median(steps))
    repeats = np.zeros(len(seconds))
    if usual > 0:
        for index in np.flatnonzero((steps <= 0) & (np.abs(steps + HOUR - usual) < usual / 2)).tolist():
            moment = EPOCH + timedelta(seconds=seconds[index + 1])
            repeats[index + 1] = moment.weekday() == 6 and moment.hour < 4 and moment.month in (4, 10, 11)
    return seconds + HOUR * np.cumsum(repeats)


def _zone_offsets(seconds: Array, zone: ZoneInfo) -> Array:
    second_pass = np.concatenate(([False], seconds[1:] <= np.maximum.accumulate(seconds)[:-1]))
    keys = list(zip((seconds // 900 * 900).tolist(), second_pass.tolist(), strict=True))
    known = {key: zone.utcoffset((EPOCH + timedelta(seconds=key[0])).replace(fold=key[1])) for key in set(keys)}
    return np.array([(known[key] or timedelta()).total_seconds() for key in keys])


def _unit(values: Array, column: Column, hints: Hints) -> float:
    if hints.time_unit:
        return TIME_UNITS[hints.time_unit]
    epochs = {next((unit for least, unit in EPOCH_UNITS if end >= least), "s") for end in (values.min(), values.max())}
    words = words_of(column.name)
    named = [numbers.DURATIONS[word] for word in words if word in numbers.DURATIONS]
    if values.min() >= 1e9:
        if len(epochs) > 1:
            smallest, largest = column.cells[int(values.argmin())], column.cells[int(values.argmax())]
            raise column.refuse(largest, f"is in another unit than {column.quote(smallest)}: write all times alike")
        if not named or named[-1] >= 1:
            return TIME_UNITS[epochs.pop()]
    if named:
        return named[-1]
    if SPREADSHEET_DAYS[0] <= values.min() <= values.max() <= SPREADSHEET_DAYS[1]:
        if {"date", "datetime"} & set(words):
            return DAY
        options = hints.option("time_unit", "d", "s")
        raise column.refuse(column.cells[0], f"may be a spreadsheet's date, in days, or seconds. Add {options}")
    return 1.0


def words_of(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
