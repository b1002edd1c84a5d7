"""What covers a whole pytest run: the index, the Markdown summary, and each test's JUnit properties."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NotRequired, TypedDict

from ..analysis.audit.result import Audit
from ..analysis.capacity.result import Capacity
from ..recording.recording import aligned
from .folder import may_replace, write_whole
from .opening import tested_commit
from .output import RunOutput
from .pages import SIGNATURE, render
from .report import UNJUDGED, worst
from .text import code_block, code_span, plain, shortened

MARKDOWN_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters

_NEUTRAL = dict.fromkeys((UNJUDGED, "xfailed", "skipped"), "\u2796")
_MARKS = {"fail": "❌", "inconclusive": "⚠️", **_NEUTRAL, "pass": "✅"}  # worst first
_WORDS = {"fail": "failed", "pass": "passed", UNJUDGED: "not judged"}
_HEADINGS = "\n| | Test | Result |\n| --- | --- | --- |\n"


class Result(TypedDict):
    """The result of one test. It is plain data, since pytest-xdist sends it from a worker."""

    test: str
    status: str
    rows: list[tuple[str, str]]
    output: str
    report: str  # relative to `output`; empty if there is none
    outline: str  # of the backlog, as an SVG path
    commit: NotRequired[str]  # in words; empty if it is unknown
    scenarios: NotRequired[list[tuple[str, str, str]]]  # of its audits: the name, the status and the text of each


def outline(output: RunOutput) -> str:
    for run in output.runs[:1]:
        _, (first, *_) = run.charts(columns=30)
        return next((trace.path for trace in first.backlog().traces if trace.label == "total"), "")
    return ""


def scenarios_of(output: RunOutput) -> list[tuple[str, str, str]]:
    audits = (result for result in output.conclusions if isinstance(result, Audit))
    return [(each.name, each.status, plain(each.text)) for audit in audits for each in audit.scenarios.values()]


def junit_properties(output: RunOutput, result: Result) -> list[tuple[str, str]]:
    reports = [row for row in result["rows"] if row[0] == "report"]
    found = [("status", result["status"]), *reports[:1]]
    for number, run in enumerate(output.runs, 1):
        prefix = f"run-{number}." if len(output.runs) > 1 else ""
        found += [
            (f"{prefix}check.{verdict.check}", f"{verdict.status}: {verdict.message}") for verdict in run.verdicts
        ]
        for queue in run.queues:
            where = f"{prefix}{queue.name}." if len(run.queues) > 1 else prefix
            known = {name: value for name, value in queue.headline.items() if value is not None}
            found += [(where + name, f"{v:.6g}" if isinstance(v, float) else str(v)) for name, v in known.items()]
    for conclusion in output.conclusions:
        found.append((f"check.{type(conclusion).__name__.lower()}", conclusion.status))
        if isinstance(conclusion, Capacity) and conclusion.rate:
            found.append(("capacity", f"{conclusion.rate:.6g}"))
    found += [(f"scenario.{name}", f"{status}: {text}") for name, status, text in scenarios_of(output)]
    seen: Counter[str] = Counter()
    properties = []
    for name, value in found:  # most readers keep only the last property of a name
        seen[name] += 1
        unique = f"{name}-{seen[name]}" if seen[name] > 1 else name
        properties.append((plain(f"queuelag.{unique}"), plain(value)))
    return properties


def write_overview(output: Path, results: Sequence[Result], trouble: str = "") -> Path:
    """Writes the index and the summary, and returns the index. `trouble` is what else went wrong with pytest."""
    results = sorted(results, key=lambda result: list(_MARKS).index(result["status"]))
    counts = Counter(result["status"] for result in results)
    tally = ", ".join(f"{count} {_WORDS.get(status, status)}" for status, count in counts.items())
    status = worst([*counts, "inconclusive" if trouble else None]) or (UNJUDGED if counts[UNJUDGED] else "skipped")
    ended = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    output.mkdir(parents=True, exist_ok=True)
    commits = list(dict.fromkeys(commit for result in results if (commit := result.get("commit"))))
    heading = f"### {_MARKS[status]} queuelag: {tally}\n{_commit_lines(commits)}"
    write_whole(_free_path(output / "summary.md"), _markdown(results, heading, trouble))
    index = _free_path(output / "index.html")
    page = render(
        "index.html", title=tally, status=status, results=results, ended=ended, trouble=trouble, commits=commits
    )
    write_whole(index, page)
    return index


def write_summary(output: RunOutput, audit: Audit) -> None:
    """Writes a summary beside the report of `queuelag audit`."""
    heading = f"{_MARKS[audit.status]} queuelag: {code_span(audit.message)}"
    commit = _commit_lines([tested_commit(output.origin)])
    output.write_file("summary.md", f"{SIGNATURE}\n### {heading}\n{commit}\n{audit_table(scenarios_of(output))}")


def withdraw_overview(output: Path, written_before: float) -> None:
    """Removes an earlier pytest run's index and summary, which would pass for this one's if it were killed."""
    for name in ("index.html", "summary.md"):
        with suppress(OSError):
            if (path := _free_path(output / name)).stat().st_mtime < written_before:
                path.unlink()


def _free_path(path: Path) -> Path:
    while not may_replace(path, SIGNATURE):
        path = path.with_name(f"queuelag-{path.name}")
    return path


def audit_table(scenarios: Sequence[Sequence[str]]) -> str:
    rows = (
        f"| {code_span(name)} | {_MARKS.get(status, _MARKS[UNJUDGED])} {status} | {_cell(text)} |\n"
        for name, status, text in scenarios
    )
    return "| Scenario | Verdict | Result, cause and remedy |\n| --- | --- | --- |\n" + "".join(rows)


def _cell(text: str) -> str:
    """Returns a scenario's text with its cause on a line of its own. A long one keeps its end, which is the remedy."""
    verdict, _, cause = (" ".join(part.split()) for part in text.partition("\n"))
    cause = cause if len(cause) <= 900 else f"{cause[:500]} … {cause[-400:]}"
    return "<br>".join(code_span(line) for line in (shortened(verdict, 300), cause) if line)


def _commit_lines(commits: Sequence[str]) -> str:
    return "".join(f"\nCommit {code_span(commit)}\n" for commit in commits if commit)


def _markdown(results: Sequence[Result], heading: str, trouble: str) -> str:
    parts = [f"{SIGNATURE}\n{heading}" + (f"\n{trouble}\n" if trouble else "")]
    table = _HEADINGS
    for result in results:
        mark, test, rows = _MARKS[result["status"]], code_span(shortened(plain(result["test"]), 300)), result["rows"]
        if scenarios := result.get("scenarios"):
            parts.append(f"\n{mark} {test}\n\n{audit_table(scenarios)}")
            table = _HEADINGS
        elif result["status"] in ("fail", "inconclusive"):
            parts.append(f"\n{mark} {test}\n\n{code_block(shortened(plain(aligned(rows)), 3000))}\n")
        else:
            figures = [text for label, text in rows if label == "lag"] or [text for _, text in rows[:1]]
            if result["status"] == UNJUDGED:
                figures.insert(0, _WORDS[UNJUDGED])
            parts.append(f"{table}| {mark} | {test} | {code_span(shortened('; '.join(figures), 300))} |\n")
            table = ""
    text = ""
    for shown, part in enumerate(parts):
        if len(text) + len(part) > MARKDOWN_LENGTH:
            return f"{text}\n{len(parts) - shown} more are in the index.\n"
        text += part
    return text
