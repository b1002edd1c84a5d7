"""What a valid PromQL expression reads, and how far back. Evaluating it is left to promtool."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_STRING = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*` """
_TOKEN = re.compile(
    rf"""\s+ | \#[^\n]* | (?P<token> {_STRING} | \{{ (?: {_STRING} | \#[^\n]*\n | [^}}"'`\#] )* \}} | \[ [^\]]* \]
    | [A-Za-z_:][\w:]* | \.?\d (?: [eE][+-]\d | [\w.] )* | . )""",
    re.VERBOSE | re.DOTALL,
)
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}
_BEFORE_LABELS = {"by", "without", "on", "ignoring", "group_left", "group_right"}
_OTHER_WORDS = {"and", "or", "unless", "atan2", "bool", "offset", "inf", "nan"}
_AGGREGATIONS = {"sum", "min", "max", "avg", "group", "stddev", "stdvar", "count", "count_values", "quantile"}
_AGGREGATIONS |= {"topk", "bottomk", "limitk", "limit_ratio"}
_CALENDAR = {"minute", "hour", "day_of_week", "day_of_month", "day_of_year", "days_in_month", "month", "year"}
_PER_SECOND = {"rate", "irate", "deriv", "increase"}  # the last is a rate times its window


@dataclass
class Selector:
    text: str
    metric: str | None  # None if only the braces say
    reach: float = 0.0  # seconds before the evaluation


@dataclass
class Expression:
    text: str
    selectors: list[Selector] = field(default_factory=list)
    windows: list[float] = field(default_factory=list)  # the lengths of its ranges
    obstacle: str | None = None  # why a recording cannot stand in for the real thing
    _rates: list[tuple[int, int]] = field(default_factory=list)

    def with_rates_times(self, factor: float) -> str:
        """Stretching time would divide every rate, and this undoes that."""
        text = self.text
        marks = [mark for start, end in self._rates for mark in ((start, "("), (end, f" * {factor!r})"))]
        for place, piece in sorted(marks, reverse=True) if factor != 1 else ():
            text = text[:place] + piece + text[place:]
        return text


def parse(text: str) -> Expression:
    found = Expression(text)
    tokens = [match for match in _TOKEN.finditer(text) if match["token"]]
    words = [*(match[0] for match in tokens), ""]
    opened: list[tuple[int, int]] = []  # for each parenthesis, its place and the number of selectors before it
    operand: list[Selector] = []  # those that a range or an offset would apply to
    for place in _outside_label_lists(words):
        word, following = words[place], words[place + 1]
        if word == "(":
            opened.append((place, len(found.selectors)))
        elif word == ")":
            start, first = opened.pop()
            operand = found.selectors[first:]
            if words[start - 1] in _PER_SECOND:
                found._rates.append((tokens[start - 1].start(), tokens[place].end()))
        elif word.startswith("[") or word.lower() == "offset":
            length = duration(following if word.isalpha() else word[1:-1].partition(":")[0])
            if length is None:
                found.obstacle = "it has a range or an offset that is not a plain duration"
                continue
            found.windows += [] if word.isalpha() else [length]
            for selector in operand:
                selector.reach += length
        elif word == "@" or (word in _CALENDAR and following == "("):
            found.obstacle = f"it depends on the date or the time of day, through {word}"
        elif _is_metric(word, following) or (word.startswith("{") and not _is_metric(words[place - 1], word)):
            named = not word.startswith("{")
            operand = [Selector(word + following * (named and following.startswith("{")), word if named else None)]
            found.selectors += operand
    return found


def duration(text: str) -> float | None:
    """In seconds. Prometheus 3 also takes a bare number."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(r"(\d+(ms|[smhdwy]))+", text):
        return None
    return float(sum(int(amount) * _UNITS[unit] for amount, unit in re.findall(r"(\d+)(ms|[smhdwy])", text)))


def spelled(seconds: float) -> str:
    """As in a rule: 1h30m."""
    left, parts = round(seconds), []
    for unit in ("d", "h", "m", "s"):
        amount, left = divmod(left, int(_UNITS[unit]))
        parts += [f"{amount}{unit}"] if amount else []
    return "".join(parts) or "0s"


def series(metric: str, labels: Mapping[str, str]) -> str:
    """Also a selector for it. promtool would take a # for a comment, even inside quotes."""
    quoted = {name: json.dumps(value, ensure_ascii=False).replace("#", r"\x23") for name, value in labels.items()}
    return metric + "{" + ",".join(f"{name}={value}" for name, value in quoted.items()) + "}"


def _outside_label_lists(words: list[str]) -> Iterator[int]:
    place = 0
    while words[place]:
        if words[place].lower() in _BEFORE_LABELS and words[place + 1] == "(":
            place = words.index(")", place)
        else:
            yield place
        place += 1


def _is_metric(word: str, following: str) -> bool:
    aggregates = word.lower() in _AGGREGATIONS and following.lower() in ("by", "without")
    reserved = word.lower() in _BEFORE_LABELS | _OTHER_WORDS
    return bool(re.match(r"[A-Za-z_:]", word)) and following != "(" and not aggregates and not reserved
