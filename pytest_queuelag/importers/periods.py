"""What a heading, a unit or a query says of the time that a value stands for: a second, or five minutes."""

import re

from .numbers import DURATIONS

_LABELS_AND_PATHS = re.compile(r"\{[^{}]*\}|(^|\s)/\S{4,}|\bAWS/\S+")
_PER = re.compile(r"(?:/ ?|(?<![a-z])per[ _-]?)(\d*)[ _-]?([a-z]+)|(?<![a-z])(?:[rmqtew]|op)p([sm])(?![a-z])")
_CLOUDWATCH_SUM = re.compile(r"\b(?:Sum|SampleCount) ([1-9]\d*)\b")
_RATE = re.compile(r"(?<![a-z])i?rate(?![a-z])")
_COUNTS = re.compile(
    r"(?<![a-z])(?:(?:sum|count)(?![a-z(:]| by\b| without\b)|as.count|increase\(|messages.(?:sent|received|deleted))"
)


def stated(label: str) -> float | None:
    """The seconds that a value is for: 60 for "req/min", "rpm", "per minute", or CloudWatch's "Sum 60"."""
    label = _LABELS_AND_PATHS.sub("", label)
    for count, unit, letter in _PER.findall(label.lower()):
        if (unit or letter) in DURATIONS:
            return int(count or 1) * DURATIONS[unit or letter]
    return float(match[1]) if (match := _CLOUDWATCH_SUM.search(label)) else None


def names_counts(label: str) -> bool:
    """Whether the values are counts and not rates, as with "Sum", "RequestCount" or increase()."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _LABELS_AND_PATHS.sub("", label)).lower()
    return _COUNTS.search(words) is not None and not _RATE.search(words)
