"""What one report holds, and its forms: HTML, JSON and CSV."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import msgspec

from ..analysis.audit.result import Audit
from ..analysis.conclusion import Conclusion
from ..analysis.diagnosis.states import STATE_WORDS
from ..analysis.verdict import WORST_FIRST, Status, Verdict, worst_first
from ..recording.entries import Origin
from ..recording.recording import Recording, Row
from . import opening
from .chart import Axis
from .conclusion_charts import scenario_pages, section_of
from .figures import CSV_HEADING, QueueFigures
from .pages import SIGNATURE, render
from .run_charts import QueueCharts
from .stage_diagram import diagram_of
from .text import plain_throughout
from .tiles import tiles_of

UNJUDGED = "unjudged"  # the status of a test that passed without a verdict
NOT_JUDGED = "NOT JUDGED"  # the label of a row that says so
JSON_FORMAT = 1
SIGNATURES = {"html": SIGNATURE, "json": '"queuelag_report"', "csv": CSV_HEADING}  # how each form begins
COLUMNS = 600  # for a line of a run with one queue; several queues share them, so that the file stays small


class Anchor(NamedTuple):
    name: str
    status: str | None = None


class PytestOutcome(NamedTuple):
    """How the test itself ended. It may fail by something other than a check."""

    status: str  # a Status, or "skipped", "xfailed" or UNJUDGED
    error: str = ""


class Run:
    """A recording with its verdicts."""

    def __init__(self, recording: Recording, verdicts: Iterable[Verdict] = ()) -> None:
        self.recording = recording
        self.verdicts = list(verdicts)
        self.queues = [QueueFigures(queue) for queue in recording.queues.values()]

    def rows(self) -> list[Row]:
        several = len(self.queues) > 1
        figures = [("lag", (f"{queue.name}: " if several else "") + queue.in_a_line()) for queue in self.queues]
        return self.recording.rows(self.verdicts) + figures

    def charts(self, columns: int = COLUMNS) -> tuple[Axis, list[QueueCharts]]:
        end = max(queue.recording.history.end for queue in self.queues)
        budgets = [budget for verdict in self.verdicts for budget in verdict.budgets]
        deadlines = [budget.end for budget in budgets if budget.kind == "drain" and budget.end <= 1.25 * end]
        x = Axis(max([end, *(1.01 * deadline for deadline in deadlines)]), "clock")
        return x, [QueueCharts(queue, budgets, x, max(10, columns // len(self.queues))) for queue in self.queues]


class Trial(NamedTuple):
    """One run of a search or an audit, which shows what was run."""

    run: Run
    caption: str  # says which run it is


def worst(statuses: Iterable[str | None]) -> Status | None:
    """The worst of the statuses. None if nothing was judged, which is not a pass."""
    given = set(statuses)
    return next((status for status in WORST_FIRST if status in given), None)


@dataclass
class Report:
    title: str
    run: Run | None = None
    conclusions: Sequence[tuple[Conclusion, Sequence[str]]] = ()  # each with the reports of its trials
    outcome: PytestOutcome | None = None
    files: list[Anchor] = field(default_factory=list)
    other_runs: list[Anchor] = field(default_factory=list)
    origin: Origin = field(default_factory=Origin)  # a run's own takes its place
    trial: Trial | None = None  # for a report without a run
    parent: Anchor | None = None  # the page of the search or the audit that this run is a part of

    def __post_init__(self) -> None:
        if self.run:
            self.origin = self.run.queues[0].recording.setup.origin

    @property
    def verdicts(self) -> list[Verdict]:
        return worst_first(self.run.verdicts) if self.run else []

    @property
    def status(self) -> Status | None:
        """The worst status in the report. The test's own counts only if it did not pass."""
        failure = self.outcome.status if self.outcome and self.outcome.status != "pass" else None
        results: list[Verdict | Conclusion] = [*self.verdicts, *(result for result, _ in self.conclusions)]
        return worst([failure, *(result.status for result in results)])

    def sentences(self) -> dict[str, str]:
        """The report in a few sentences, by their heading."""
        recording, conclusions = self.run.recording if self.run else None, [result for result, _ in self.conclusions]
        judged: list[Verdict | Conclusion] = [*self.verdicts, *conclusions]
        outcome = self.outcome or PytestOutcome("")
        sentences = {
            "Result": opening.result(judged, *outcome),
            **opening.tried(recording, conclusions, self.trial.run.recording if self.trial else None),
            "Commit": opening.tested_commit(self.origin) or "It was not recorded.",
            "Headroom": opening.headroom(recording, conclusions, passed=self.status == "pass"),
        }
        return {heading: text for heading, text in sentences.items() if text}

    def html(self) -> str:
        run = self.run
        x, drawn = run.charts() if run else (None, [])
        groups = [(v.status, [(v.status.upper(), v.message, v.check)]) for v in self.verdicts]
        results = [result for result, _ in self.conclusions]
        groups += [(c.status, [(*row, "") for row in _without_details(c)]) for c in results if not isinstance(c, Audit)]
        staged = run or (self.trial.run if self.trial else None)
        rows = [row for status in WORST_FIRST for its, group in groups if its == status for row in group]
        findings = run.recording.causes_of(run.verdicts) if run else []
        suspects = {finding.queue for finding in findings}.intersection(run.recording.queues if run else ())
        return render(
            "report.html",
            report=self,
            title=self.title,
            rows=rows,
            findings=findings,
            states=STATE_WORDS,
            troubled=[] if self.status == "pass" or not run else suspects or list(run.recording.queues),
            tiles=tiles_of(self.verdicts, results),
            first=staged.queues[0].data if staged else None,
            diagram=diagram_of(staged.recording) if staged else None,
            audits=[scenario_pages(c, pages) for c, pages in self.conclusions if isinstance(c, Audit)],
            sections=list(filter(None, (section_of(*conclusion) for conclusion in self.conclusions))),
            x=x,
            queues=list(zip([queue.data for queue in run.queues], drawn, strict=True)) if run else [],
        )

    def json(self) -> str:
        run = self.run
        data = {
            "queuelag_report": JSON_FORMAT,
            "title": self.title,
            "status": self.status,
            "test": self.outcome._asdict() if self.outcome else None,
            "origin": msgspec.structs.asdict(self.origin),
            "verdicts": [
                {"check": v.check, "status": v.status, "message": v.message, "budgets": _budgets(v)}
                for v in self.verdicts
            ],
            "findings": [asdict(finding) for finding in run.recording.causes_of(run.verdicts)] if run else [],
            "queues": [queue.data for queue in run.queues] if run else [],
            "conclusions": [result.as_json() for result, _ in self.conclusions],
        }
        encoded = msgspec.json.encode(plain_throughout(data), enc_hook=lambda number: number.item())
        return msgspec.json.format(encoded).decode() + "\n"

    def csv(self) -> str:
        return CSV_HEADING + "".join(queue.csv_rows() for queue in (self.run.queues if self.run else ()))


def _budgets(verdict: Verdict) -> list[dict[str, Any]]:
    return [msgspec.structs.asdict(budget) for budget in verdict.budgets]


def _without_details(result: Conclusion) -> list[Row]:
    """A result's rows without those of its trials, which the page has in a table."""
    rows = result.rows()
    details = (index for index, (label, _) in enumerate(rows) if label.startswith(("trial ", "count ")))
    return rows[: next(details, len(rows))]
