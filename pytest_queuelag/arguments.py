"""Turns users' arguments into plain numbers, or refuses them by name."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from numbers import Real

import durationpy

from .errors import UsageError

Duration = float | timedelta | str

_SIZE = re.compile(r"(\d+\.?\d*) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)


def refuse(name: str, value: object, allowed: str) -> UsageError:
    return UsageError(f"{name} must be {allowed}, not {value!r}")


def from_text(word: str) -> int | float | str:
    """A word of a command line as Python would be given it: a number if it is one, or else the text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return word


def flag(name: str) -> str:
    """The command-line form of a keyword argument: --time-unit for time_unit."""
    return f"--{name.replace('_', '-')}"


def seconds(name: str, value: object, *, zero: bool = False) -> float:
    amount = value
    if isinstance(value, str):
        with suppress(ValueError):
            amount = durationpy.from_str(value.replace(" ", "").lower())
    if isinstance(amount, timedelta):
        amount = amount.total_seconds()
    result = _finite(amount)
    if result is None or result < 0 or (result == 0 and not zero):
        raise refuse(
            name,
            value,
            f"a duration {'of zero or more' if zero else 'above zero'}: "
            "seconds, a timedelta, or text such as '250ms', '10s', '1m30s' or '2h'",
        )
    return result


def number(name: str, value: object, *, low: float = 0, high: float = math.inf) -> float:
    result = _finite(value)
    if result is None or not low <= result <= high:
        raise refuse(name, value, f"a number {_bounds(low, high)}")
    return result


def whole(name: str, value: object, *, low: int = 0, high: float = math.inf) -> int:
    result = _finite(value)
    if result is None or not result.is_integer() or not low <= result <= high:
        raise refuse(name, value, f"a whole number {_bounds(low, high)}")
    return int(result)


def share(name: str, value: object) -> float:
    amount = value
    if isinstance(value, str) and value.endswith("%"):
        with suppress(ValueError):
            amount = float(value[:-1]) / 100
    result = _finite(amount)
    if result is None or not 0 <= result <= 1:
        raise refuse(name, value, "a share from 0 to 1, or text such as '5%'")
    return result


def size(name: str, value: object, *, low: float = 1) -> float:
    amount = value
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
        amount = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
    result = _finite(amount)
    if result is None or result < low:
        raise refuse(name, value, "a number of bytes, or text such as '2kB', '512MiB' or '1.5GB'")
    return result


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise refuse(name, value, "one of " + ", ".join(map(repr, allowed)))
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise refuse(name, value, "printable text that is not empty")
    return value


def _finite(value: object) -> float | None:
    with suppress(OverflowError):  # an int too large for a float
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    return None


def _bounds(low: float, high: float) -> str:
    return f"of {low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
