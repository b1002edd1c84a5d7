"""Tells whether a backlog keeps growing, by comparing the low points of the later part of a series."""

from .assessment import assess, last_good_reading
from .result import Trend

__all__ = ["Trend", "assess", "last_good_reading"]
