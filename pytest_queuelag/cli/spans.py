"""Formats spans of time that may run to weeks, as those of production data do."""

from ..analysis.wording import span


def long_span(seconds: float) -> str:
    if seconds < 100:
        return span(seconds)
    if seconds < 3600:
        return _two_units(round(seconds), 60, "min", "s")
    if seconds < 2 * 86400:
        return _two_units(round(seconds / 60), 60, "h", "min")
    return _two_units(round(seconds / 3600), 24, "days", "h")


def _two_units(count: int, ratio: int, large: str, small: str) -> str:
    whole, rest = divmod(count, ratio)
    return f"{whole:,} {large}" + (f" {rest} {small}" if rest else "")
