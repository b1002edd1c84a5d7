"""The geometry of a chart. It is drawn in a square of 1000, which the page stretches; labels stay outside the SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..analysis import wording as say
from ..analysis.measures.timeline import Series
from .series import decimated, stretches

Unit = Literal["", "msg/s", "s", "B", "B/s", "clock"]
Style = Literal["line", "area", "dashed", "wide", "dots"]

SIDE = 1000
FURTHEST_LIMIT = 12  # times the peak; a limit beyond that would flatten the lines, so it is only named

_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400)


def shown(value: float | None, unit: Unit) -> str:
    if value is None or math.isnan(value):
        return "unknown"
    if unit in ("B", "B/s"):
        power = min(4, max(0, int(math.log10(max(value, 1) * 1.0005) // 3)))
        return f"{value / 1000**power:.3g} {' kMGT'[power].strip()}{unit}"
    if unit == "clock":
        return f"{value / 60:g} min" if value >= 120 and not value % 60 else f"{value:g} s"
    return say.span(value) if unit == "s" else f"{say.amount(value)} {unit}".strip()


class Axis:
    """An axis from 0 to `end`, with its ticks."""

    def __init__(self, end: float, unit: Unit, *, ticks: int = 8, round_up: bool = False) -> None:
        roughly = end / ticks or 1
        power = 10.0 ** math.floor(math.log10(roughly))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= roughly * 0.999)
        if unit == "clock" and 1 < roughly <= _CLOCK_STEPS[-1]:
            step = next(size for size in _CLOCK_STEPS if size >= roughly)
        if not unit:
            step = max(1, step)
        self.unit = unit
        self.end = max(1, math.ceil(end / step - 1e-9)) * step if round_up or not end else end
        values = [round(number * step, 9) for number in range(int(self.end / step + 1e-9) + 1)]
        bare: Unit = "" if unit == "msg/s" else unit
        self.ticks = [(self.percent(value), shown(value, bare) if value else "0") for value in values]

    def percent(self, value: float) -> float:
        return round(100 * min(1, max(0, value / self.end)), 2)


class Line(NamedTuple):
    label: str
    colour: str  # a class of the style sheet
    x: ArrayLike
    y: ArrayLike
    style: Style = "line"


class Limit(NamedTuple):
    label: str
    value: float
    start: float = 0.0
    end: float = math.inf


class Span(NamedTuple):
    label: str
    start: float
    end: float


class Trace(NamedTuple):
    label: str
    colour: str
    style: Style
    path: str
    fill: str
    lone: str  # points with no neighbour, which a line would hardly show
    peak: str


class Chart:
    def __init__(
        self,
        title: str,
        unit: Unit,
        x: Axis,
        lines: Iterable[Line],
        *,
        limits: Sequence[Limit] = (),
        deadlines: Sequence[Span] = (),
        unknown: Sequence[Span] = (),
        aside: str = "",
        note: str = "",
        columns: int = 500,
        tall: bool = False,
        backdrop: Trace | None = None,
    ) -> None:
        """`backdrop` is an area from another chart, which is drawn behind the lines to its own scale."""
        self.backdrop = backdrop
        self.title, self.note, self.tall, self.x, self.deadlines = title, note, tall, x, deadlines
        self.aside = aside or ("msg/s" if unit == "msg/s" else "")
        arrays = [(line, np.asarray(line.x, dtype=float), np.asarray(line.y, dtype=float)) for line in lines]
        known = [(line, *decimated(xs, ys, columns)) for line, xs, ys in arrays if not np.isnan(ys).all()]
        self.peak = peak = max((float(np.nanmax(ys)) for _, _, ys in known), default=0.0)
        near = [limit.value for limit in limits if not peak or limit.value <= FURTHEST_LIMIT * peak]
        self.y = Axis(1.02 * max([0.0, peak, *near]), unit, ticks=5 if tall else 3, round_up=True)
        self.limits = [limit for limit in limits if limit.value <= self.y.end]
        self.far_limits = [limit for limit in limits if limit.value > self.y.end]
        self.unknown = [(x.percent(span.start), x.percent(span.end)) for span in merged(x, unknown)]
        self.traces = [self._trace(line, xs, ys) for line, xs, ys in known]

    def _trace(self, line: Line, xs: Series, ys: Series) -> Trace:
        across = np.round(np.minimum(xs / self.x.end, 1) * SIDE, 1).tolist()
        up = (np.maximum(ys, 0) / self.y.end * SIDE).tolist()
        # The page reads its figures off these paths, hence digits beyond what can be seen.
        points = [f"{x:g},{y:.5g}" for x, y in zip(across, up, strict=True)]
        pieces = stretches(~np.isnan(ys))
        if line.style == "dots":
            pieces = [(index, index + 1) for first, last in pieces for index in range(first, last)]
        path = "".join(f"M{' '.join(points[a:b] * (2 if b - a == 1 else 1))}" for a, b in pieces)
        filled = pieces if line.style == "area" else []
        fill = "".join(f"M{across[a]:g},0 {' '.join(points[a:b])}V0z" for a, b in filled)
        lone = "".join(f"M{points[a]}h0" for a, b in pieces if b - a == 1 and line.style != "dots")
        return Trace(line.label, line.colour, line.style, path, fill, lone, shown(float(np.nanmax(ys)), self.y.unit))


def merged(x: Axis, spans: Iterable[Span]) -> list[Span]:
    """Joins spans that are too close to be told apart, which bounds their number."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if kept and span.start - kept[-1].end < x.end / 300:
            last = kept[-1]
            label = last.label if span.label in last.label.split("; ") else f"{last.label}; {span.label}"
            kept[-1] = Span(label, last.start, max(last.end, span.end))
        else:
            kept.append(span)
    return kept


def shading(x: Axis, spans: Iterable[Span]) -> str:
    edges = [(10 * x.percent(span.start), 10 * x.percent(span.end)) for span in merged(x, spans)]
    return "".join(f"M{start:g},0H{max(end, start + 1):g}V{SIDE}H{start:g}z" for start, end in edges)
