"""Dates and times of day, as seconds."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

import numpy as np
from dateutil import parser

from .model import DATE_ORDERS, Array, Column, Hints

DAY = 86400.0
EPOCH = datetime(1970, 1, 1)
# Hours east of UTC. CST and BST are the American and the British ones; they only matter beside CDT and GMT.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONES |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}

_MONTH = r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATED = re.compile(
    rf"(?:[a-z]{{2,9}}\.?,? )?(?:\d{{1,4}}([-/.])\d\d?\1\d|\d\d?(?:st|nd|rd|th)?[-/. ]*{_MONTH}|{_MONTH}[-/. ]+\d)"
    rf"|\d+:\d\d|\d{{8}}T\d|\d\d?/\d\d? \d|\d{{4}}[-/ ]{_MONTH}|\d\d? ?[ap]m$",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"\d{1,3}(\.\d{3})+(,\d+)?")
_CLOCK = re.compile(
    r"(?:(?<=\d{4}:)|(?<![\d:]))(\d{1,3}(?!\d))(?::(\d\d)(?::(\d\d))?(?:[.,](\d+))?|(?=\s?[AaPp][Mm]))"
    r"\s?(?:([AaPp])\.?[Mm]\b\.?)?\s?((?:UTC|GMT)?\s?[-+]\d\d?(?::?\d\d)?|(?:Z|[A-Z]{3,5})\b)?"
)
_NUMERIC_DATE = re.compile(r"(?:[A-Za-z]{2,9}\.?,? )?(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})\.?")
NO_TIME = "is not a time: write it as 2024-01-31 14:05:00, or as seconds"


@dataclass(frozen=True)
class Stamps:
    seconds: Array
    kind: Literal["exact", "local", "time of day"] = "exact"  # the last two are clocks that can go back


def is_dated(cell: str) -> bool:
    return _DATED.match(cell) is not None and not _GROUPED.fullmatch(cell)


def parse(column: Column, hints: Hints) -> Stamps:
    with suppress(ValueError, TypeError):  # ISO 8601 throughout, all with a zone or all without
        moments = [datetime.fromisoformat(cell) for cell in column.cells]
        zoned = moments[0].tzinfo is not None
        epoch = datetime.fromisoformat("1970-01-01T00:00Z") if zoned else EPOCH
        return Stamps(np.array([(moment - epoch).total_seconds() for moment in moments]), "exact" if zoned else "local")

    parts = [_split(cell, column, hints) for cell in column.cells]
    days, clock, zones = [part[0] for part in parts], [part[1] for part in parts], [part[2] for part in parts]
    seconds = np.array(clock) - _offsets(zones, column)
    if not any(days):
        return Stamps(seconds, "time of day")
    if not all(days):
        raise column.refuse(column.cells[days.index("")], "has no date, and other rows have one: add it")
    return Stamps(_with_dates(days, seconds, column, hints), "exact" if zones[0] else "local")


def _split(cell: str, column: Column, hints: Hints) -> tuple[str, float, str]:
    """The date as text, the seconds into that day, and the zone as text."""
    match = _CLOCK.search(cell)
    if not match:
        return cell, 0.0, ""
    hour, minute, second, fraction, half, zone = match.groups("")
    day = (cell[: match.start()].removesuffix("T") + cell[match.end() :].partition("(")[0]).strip(" ,@:-")
    hours, minutes, seconds = int(hour), int(minute or 0), int(second or 0)
    if not (day or second or half):
        if fraction or hints.time_unit == "min":
            hours, minutes, seconds = *divmod(hours, 60), minutes
        elif hours > 24 and hints.time_unit != "h":
            options = hints.option("time_unit", "h", "min")
            raise column.refuse(cell, f"may be hours and minutes, or minutes and seconds. Add {options}")
    if minutes > 59 or seconds > 60 or (half and hours > 12) or (day and hours > 24):
        raise column.refuse(cell, NO_TIME)
    if half:
        hours = hours % 12 + (12 if half in "Pp" else 0)
    return day, hours * 3600 + minutes * 60 + seconds + (float("." + fraction) if fraction else 0), zone


def _offsets(zones: list[str], column: Column) -> Array | float:
    if len(set(zones)) == 1:
        return 0.0  # only the time between rows matters
    known = {}
    for zone in dict.fromkeys(zones):
        if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
            known[zone] = int(match[1] + "1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60)
        elif zone in ZONES:
            known[zone] = ZONES[zone] * 3600
        else:
            problem = "has no known time zone, and other rows have another: give each an offset such as +02:00"
            raise column.refuse(column.cells[zones.index(zone)], problem)
    return np.array([known[zone] for zone in zones], dtype=np.float64)


def _with_dates(days: list[str], clock: Array, column: Column, hints: Hints) -> Array:
    distinct = list(dict.fromkeys(days))
    places = {text: n for n, text in enumerate(distinct)}
    which = np.array([places[text] for text in days])
    readings: dict[str, Array] = {}
    furthest = 0
    for order in [hints.dates] if hints.dates else DATE_ORDERS:
        known: dict[str, float] = {}
        for text in distinct:
            if (day := _date(text, order, told=bool(hints.dates))) is None:
                furthest = max(furthest, len(known))
                break
            known[text] = (day - EPOCH.date()).days * DAY
        else:
            readings[order] = np.array(list(known.values()))[which] + clock
    if not readings:
        problem = f"is not a date in the order {hints.dates}" if hints.dates else NO_TIME
        if furthest and _NUMERIC_DATE.fullmatch(distinct[furthest]):
            problem = "is not a date written like those above it: write all as 2024-01-31"
        raise column.refuse(column.cells[days.index(distinct[furthest])], problem)

    # Rows that run on through midnight in one order of day and month jump by a month or a year in the others.
    gaps = {order: float(np.diff(np.unique(seconds)).max(initial=0)) for order, seconds in readings.items()}
    for too_long in (360 * DAY, 20 * DAY) if np.ptp(clock) else (360 * DAY,):
        readings = {order: seconds for order, seconds in readings.items() if gaps[order] < too_long} or readings
    first, *rest = readings.values()
    if all(np.allclose(first - first[0], other - other[0], rtol=0, atol=1e-3) for other in rest):
        return first
    raise column.refuse(
        column.cells[0],
        f"may have the day or the month first, and no other row tells which. Add {hints.option('dates', *readings)}",
    )


def _date(text: str, order: str, *, told: bool) -> date | None:
    with suppress(ValueError, OverflowError):
        if match := _NUMERIC_DATE.fullmatch(text):
            if len(match[1]) == 4:
                order = "ymd"
            elif match[2] == "." and not told:
                order = "dmy"
            fields = dict(zip(order, match.group(1, 3, 4), strict=True))
            year = int(fields["y"])
            return date(year + 2000 if year < 100 else year, int(fields["m"]), int(fields["d"]))
        if len(text) < 60 and re.search(_MONTH, text, re.IGNORECASE):
            # dateutil fills what is missing from its default, so two defaults show whether anything is.
            one, two = (parser.parse(text, default=datetime(2000 + n, n, n), ignoretz=True).date() for n in (1, 3))
            return one if one == two else None
    return None
