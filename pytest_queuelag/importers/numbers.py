"""Numbers as locales and dashboards write them: 1.234,5 and 1 234 and 1.2K req/s."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from ..errors import UsageError
from .model import TIME_UNITS, Array, Column, Hints

MISSING = frozenset(
    {
        "",
        "-",
        "--",
        "\u2013",
        "\u2014",
        "#n/a",
        "n/a",
        "na",
        "nan",
        "nil",
        "no data",
        "none",
        "null",
        "undefined",
        "\\n",
    }
)
SCALES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "G": 1e9, "Bil": 1e9, "Tri": 1e12}
DURATIONS = TIME_UNITS | {
    word: TIME_UNITS[unit]
    for unit, words in {
        "ns": "nanos nanoseconds",
        "us": "µs micros microseconds",
        "ms": "millis millisecond milliseconds",
        "s": "sec secs second seconds",
        "min": "m mins minute minutes",
        "h": "hr hrs hour hours",
        "d": "day days",
    }.items()
    for word in words.split()
}

Marks = Callable[[], list[str]]

_SPACES = " '\u2019\u00a0\u202f\u2009"
_NUMBER = re.compile(
    rf"'?(?P<sign>[-+\u2212]?)(?P<digits>[.,]?\d(?:[\d.,]|[{_SPACES}](?=\d{{3}}(?!\d)))*)(?P<power>[eE][-+]?\d+)?"
    r"\s*(?:(?P<scale>Mil|Bil|Tri|[kKMG])(?:\s+|$|(?=/|req|ops|msg)))?(?P<unit>(?:[^\W\d_]|[/%])(?:[^\W\d]|[/ ])*)?"
)
_OTHER = {".": ",", ",": "."}
_WELL_FORMED = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d\d)*(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?"
    )
    for mark, other in _OTHER.items()
}
_PLAIN = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in _OTHER.items()}
# What can only be written with this decimal mark: thousands come in threes, after one to three digits that are not 0.
_PROOF = {
    mark: re.compile(
        rf"[{mark}](?:\d{{1,2}}(?![\d{mark}])|\d{{4}}|\d+[eE][-+\d]|(?<=\d{{4}}.)\d|(?<=[\n-]0.)\d|(?<=\n.)\d)"
        rf"|[{other}{_SPACES}]\d{{3}}[{mark}]\d|[{other}]\d{{2,3}}[{other}]\d{{3}}"
    )
    for mark, other in _OTHER.items()
}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def unit_of(cell: str) -> str | None:
    """The unit after a cell's number: "" for a bare number, and None if the cell is no number."""
    match = _NUMBER.fullmatch(cell)
    return (match["unit"] or "") if match else None


def marks_in(columns: Sequence[Column]) -> Marks:
    """The decimal marks that a file proves, looked for only once a column needs them."""
    return cache(lambda: list({mark for column in columns for mark in _proofs(_joined(column))}))


def parse(column: Column, marks: Marks, hints: Hints) -> tuple[Array, str]:
    """The values and their unit. Durations become seconds."""
    mark = hints.decimal or _decimal_mark(column, marks, hints)
    if mark == ".":
        with suppress(ValueError):
            values = np.array([cell or "nan" for cell in column.cells], dtype=np.float64)
            if not np.isinf(values).any():
                return values, ""
    known: dict[str, float] = {}
    units: dict[str, str] = {}
    for cell in dict.fromkeys(column.cells):
        known[cell], unit = (math.nan, "") if is_missing(cell) else _number(cell, mark, column)
        if unit or abs(known[cell]) > 0:
            units.setdefault(unit if "/" in unit or len(unit) < 4 else unit.removesuffix("s"), cell)
    if len(units) > 1:
        first, second, *_ = units.values()
        raise column.refuse(second, f"has another unit than {column.quote(first)}: export the values unformatted")
    return np.array([known[cell] for cell in column.cells]), next(iter(units), "")


def _number(cell: str, mark: str, column: Column) -> tuple[float, str]:
    match = _NUMBER.fullmatch(cell)
    if not match:
        raise column.refuse(cell, "is not a number: correct it, or leave the cell empty if there was no reading")
    sign, digits, power, scale, unit = match.groups("")
    if not _WELL_FORMED[mark].fullmatch(digits):
        raise column.refuse(cell, f"is not a number with {mark!r} as the decimal mark: write all numbers alike")
    value = float(digits.translate(_PLAIN[mark]) + power) * SCALES[scale] * DURATIONS.get(unit, 1)
    if math.isinf(value):
        raise column.refuse(cell, "is too large: correct it, or leave the cell empty")
    return value if sign in ("", "+") else -value, "s" if unit in DURATIONS else unit


def _decimal_mark(column: Column, marks: Marks, hints: Hints) -> str:
    text = _joined(column)
    if "." not in text and "," not in text:
        return "."
    own = _proofs(text)
    if len(own) > 1:
        point, comma = (column.quote(own[mark]) for mark in ".,")
        raise UsageError(f"{point} has a decimal point and {comma} a decimal comma: write all numbers alike")
    if own:
        return next(iter(own))
    marked = next(cell for cell in column.cells if "." in cell or "," in cell)
    if not is_number(marked):
        return "."
    mark = "." if "." in marked else ","
    if len(marks()) == 1:
        return marks()[0]
    if re.search(r"\n\d{4,}\n", text):  # thousands are not set apart here
        return mark
    raise column.refuse(
        marked,
        f"may have decimals or thousands, and nothing else in the file tells which. "
        f"Add {hints.option('decimal', mark)} for decimals, or {hints.option('decimal', _OTHER[mark])} for thousands",
    )


def _joined(column: Column) -> str:
    return "\n" + "\n".join(column.cells) + "\n"


def _proofs(text: str) -> dict[str, str]:
    """The decimal marks that these cells prove, each with a cell that does."""
    if "." not in text and "," not in text:
        return {}
    found = {mark: match.start() for mark, proof in _PROOF.items() if (match := proof.search(text))}
    cells = {mark: text[text.rfind("\n", 0, at) + 1 : text.find("\n", at)] for mark, at in found.items()}
    proofs = {mark: cell for mark, cell in cells.items() if is_number(cell)}
    # Whatever writes 998 without decimals would write 1.01 and not 1.010, unless that is a thousand and ten.
    if not proofs and re.search(r"\n[1-9]\d{0,2}\n", text) and not re.search(r"\n\d{4}", text):
        grouped = re.search(r"\n(\d+([.,])\d\d0)\n", text)
        return {_OTHER[grouped[2]]: grouped[1]} if grouped else {}
    return proofs
