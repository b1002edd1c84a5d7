"""Reads time series as people export them."""

from pathlib import Path

from .. import files
from ..errors import UsageError
from . import answers, columns
from .model import Hints, Series

__all__ = ["MAX_SIZE", "Hints", "Series", "read"]

MAX_SIZE = 32 * 2**20


def read(argument: str, path: Path, hints: Hints) -> list[Series]:
    """The series that `hints` choose from a CSV file or a monitoring system's JSON; at least one."""
    text = files.read_text(argument, path, MAX_SIZE)
    series_in = answers.series_in if answers.looks_like(text) else columns.series_in
    try:
        return series_in(text, hints)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
