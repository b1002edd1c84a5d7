"""What a report shows of an audit, a capacity search, a scaling curve, or a comparison with a baseline."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from ..analysis import wording as say
from ..analysis.audit.result import NOT_RUN, Audit, ScenarioResult
from ..analysis.baseline.comparison import Change, Comparison
from ..analysis.capacity.result import Capacity, Trial
from ..analysis.capacity.scaling import Scaling
from ..analysis.conclusion import Conclusion
from ..analysis.verdict import WORST_FIRST
from .chart import Axis, Chart, Limit, Line, shown

_TRIAL_HEADINGS = ("Offered", "Verdict", "Lasted", "Finished", "Peak backlog", "p99 time lag", "Reason")


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    links: Sequence[str] = ()  # for the first cell of each row


class Bars(NamedTuple):
    """The bars for one measure against its baseline, in percent of the widest."""

    change: Change
    baseline: float
    current: float
    allowed: float | None


class Section(NamedTuple):
    title: str
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    x_label: str = ""
    bars: Sequence[Bars] = ()


def trials_of(result: Conclusion) -> list[Trial]:
    if isinstance(result, Scaling):
        return [trial for point in result.points.values() for trial in point.trials]
    return list(result.trials) if isinstance(result, Capacity) else []


def section_of(result: Conclusion, trial_reports: Sequence[str]) -> Section | None:
    if isinstance(result, Capacity):
        return _capacity(result, trial_reports)
    if isinstance(result, Scaling):
        return _scaling(result, trial_reports)
    return _comparison(result) if isinstance(result, Comparison) and result.changes else None


def scenario_pages(audit: Audit, reports: Sequence[str]) -> list[tuple[ScenarioResult, list[str]]]:
    """Returns each scenario with the reports of its runs, worst first."""
    pages = iter(reports)
    found = [(result, list(islice(pages, len(result.recordings)))) for result in audit.scenarios.values()]
    return sorted(found, key=lambda pair: [*WORST_FIRST, NOT_RUN].index(pair[0].status))


def _capacity(result: Capacity, links: Sequence[str]) -> Section:
    trials = sorted(result.trials, key=lambda trial: trial.rate)
    rates = [trial.rate for trial in trials]
    x = Axis(1.03 * max(rates, default=0), "msg/s", round_up=True)

    def by_rate(field: str) -> list[Line]:
        dots = [(status, [trial for trial in trials if trial.status == status]) for status in WORST_FIRST[::-1]]
        return [
            Line("", "ink", rates, [getattr(trial, field) for trial in trials]),
            *(Line(s, s, [t.rate for t in some], [getattr(t, field) for t in some], "dots") for s, some in dots),
        ]

    limits = [Limit(f"capacity {say.rate(result.rate)}", result.rate)] if result.rate else []
    if result.needed is not None:
        limits.append(Limit(f"needed {say.rate(result.needed)}", result.needed, end=x.end / 2))
    keeping_up = Line("keeping up", "ink", [0, *rates], [0, *rates], "dashed")
    charts = [
        Chart("Finished against offered", "msg/s", x, [keeping_up, *by_rate("finish_rate")], limits=limits, tall=True),
        Chart("p99 time lag", "s", x, by_rate("time_lag_p99")),
    ]
    rows = [(f"Trial {number}", *_trial_cells(trial)) for number, trial in enumerate(result.trials, 1)]
    table = Table(("", *_TRIAL_HEADINGS), rows, links)
    return Section("Capacity search", [table], [chart for chart in charts if chart.traces], "offered, msg/s")


def _scaling(result: Scaling, links: Sequence[str]) -> Section:
    counts, points = list(result.points), list(result.points.values())
    rates = [point.rate if point.rate or point.high is not None else float("nan") for point in points]
    each = max(point.rate / count for count, point in result.points.items())
    reach = min(max(counts), 1.25 * max(point.rate for point in points) / each) if each else 0
    lines = [
        Line("in proportion", "ink", [0, reach], [0, each * reach], "dashed"),
        Line("at most", "c2", counts, [float("nan") if p.high is None else p.high for p in points], "dashed"),
        Line("", "c1", counts, rates),
        Line("capacity", "c1", counts, rates, "dots"),
    ]
    limits = [] if result.target is None else [Limit(f"target {say.rate(result.target)}", result.target)]
    x = Axis(1.03 * max(counts), "", round_up=True)
    chart = Chart("Capacity against consumers", "msg/s", x, lines, limits=limits, tall=True)
    curve = [
        (str(count), shown(rate, "msg/s"), shown(point.high, "msg/s"), shown(rate / count, "msg/s"), point.limit)
        for count, point, rate in zip(counts, points, rates, strict=True)
    ]
    trials = [
        (f"{say.counted(count, 'consumer')}, trial {number}", *_trial_cells(trial))
        for count, point in result.points.items()
        for number, trial in enumerate(point.trials, 1)
    ]
    tables = [
        Table(("Consumers", "Capacity", "At most", "Each", "Limit"), curve),
        Table(("", *_TRIAL_HEADINGS), trials, links),
    ]
    return Section("Scaling curve", tables, [chart], "consumers")


def _comparison(result: Comparison) -> Section:
    changes = sorted(result.changes, key=lambda change: WORST_FIRST.index(change.status))
    bars = []
    for change in changes:
        figures = (change.baseline, change.current, change.allowed)
        x = Axis(1.05 * max(figure or 0 for figure in figures), change.unit)
        allowed = None if change.allowed is None else x.percent(change.allowed)
        bars.append(Bars(change, x.percent(change.baseline or 0), x.percent(change.current or 0), allowed))
    return Section("Against the baseline", bars=bars)


def _trial_cells(trial: Trial) -> tuple[str, ...]:
    figures = shown(trial.finish_rate, "msg/s"), shown(trial.peak_backlog, ""), shown(trial.time_lag_p99, "s")
    return say.rate(trial.rate), trial.status, say.span(trial.duration), *figures, trial.reason
