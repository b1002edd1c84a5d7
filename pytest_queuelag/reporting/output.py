"""What one test leaves: recordings, reports and logs in its folder, and rows for the summary."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from ..analysis.audit.result import Audit
from ..analysis.conclusion import Conclusion
from ..analysis.verdict import WORST_FIRST, Status, Verdict
from ..recording.entries import Origin, Sample, Sent
from ..recording.recording import Recording, Row
from .conclusion_charts import trials_of
from .folder import Folder, prune
from .origin import origin_of
from .progress import StatusLine
from .report import NOT_JUDGED, SIGNATURES, UNJUDGED, Anchor, PytestOutcome, Report, Run, Trial, worst
from .text import plain, shortened

SHOWN_LOGS = 3  # of consumers, in the summary of a test that failed; the report links to all


def folder_name(test_id: str) -> str:
    """A readable name for a test's folder, which differs for tests of the same name in different files."""
    readable = _file_name(plain(test_id).split("::", 1)[-1])[:80]
    return f"{readable}-{zlib.crc32(test_id.encode(errors='replace')):08x}"


def timestamped(name: str) -> str:
    return f"{name}-{datetime.now():%Y%m%d-%H%M%S}"


@contextmanager
def command_output(folder: Path, title: str, status: StatusLine | None = None) -> Iterator["RunOutput"]:
    """The output of a locust run or a command. At the end it is closed, and old folders beside it are pruned."""
    output = RunOutput(folder, status, title=title, origin=origin_of())
    try:
        yield output
    finally:
        output.close()
        prune(folder.parent)


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class RunOutput:
    """The Observer that writes runs to a folder. A failed write becomes a row: an error would hide the verdicts."""

    def __init__(
        self, folder: Path, status: StatusLine | None, *, title: str = "", origin: Origin | None = None
    ) -> None:
        self.origin = origin or Origin()
        self._status = status
        self._title = title
        self._started = self._services = 0
        self._runs: dict[Run, Path] = {}  # with the file of its recording
        self._conclusions: list[tuple[Conclusion, list[Run]]] = []  # with its trials
        self._scenarios: dict[Run, str] = {}  # of an audit's runs
        self._saved: set[Run] = set()
        self._broker_logs: list[str] = []
        self._notes: list[Row] = []
        self._problems: list[Row] = []
        self.outcome: PytestOutcome | None = None
        self.report: Path | None = None  # the first, once it is written
        self.changed = False  # since rows()
        self._files = Folder(folder)
        with suppress(OSError):  # every write will then fail too, and say why
            self._files.take()
        self.folder = self._files.path  # not the one asked for, if another process is using that

    @property
    def runs(self) -> list[Run]:
        """The runs, without the trials of searches."""
        trials = [run for _, runs in self._conclusions for run in runs]
        return [run for run in self._runs if run not in trials]

    @property
    def conclusions(self) -> list[Conclusion]:
        return [result for result, _ in self._conclusions]

    @property
    def status(self) -> Status | None:
        """The worst of all that was judged."""
        verdicts = (verdict.status for run in self.runs for verdict in run.verdicts)
        return worst([*verdicts, *(result.status for result in self.conclusions)])

    def announce(self, activity: str) -> None:
        if self._status:
            self._status.activity = activity

    def progress(self, duration: float, sample: Sample, sent: Sent | None) -> None:
        if self._status:
            self._status.show(duration, sample, sent)

    def next_stem(self) -> Path:
        self._started += 1
        while not self._files.is_free(f"run-{self._started}.jsonl.gz"):  # a file of the user's
            self._started += 1
        with suppress(OSError):
            self._files.reserve_logs(f"run-{self._started}")
            self._files.reserve(f"run-{self._started}.jsonl.gz")
        return self.folder / f"run-{self._started}"

    def next_service_stem(self) -> Path:
        self._services += 1
        with suppress(OSError):
            self._files.reserve_logs(f"service-{self._services}")
        return self.folder / f"service-{self._services}"

    def not_saved(self, path: Path, reason: str) -> None:
        self._problems.append(("error", f"could not write {shown_path(path)}: {reason}"))

    def recorded(self, recording: Recording, stem: Path) -> None:
        if self._status:
            self._status.clear()
        run = Run(recording)
        self._runs[run] = stem.with_suffix(".jsonl.gz")
        self.changed = True
        self._save(run)

    def judged(self, recording: Recording, verdicts: list[Verdict]) -> str:
        run = next(run for run in self._runs if run.recording.includes(recording))
        run.verdicts += [verdict for verdict in verdicts if verdict not in run.verdicts]
        self.changed = True
        saved = run in self._saved  # or the report is unlikely to be written either
        return shown_path(self.folder / f"{self._name(run)}.html") if saved else ""

    def concluded(self, result: Conclusion) -> None:
        """Keeps a result. A search's trials are the last runs with load; those without only emptied the queue."""
        trials, self.changed = trials_of(result), True
        if isinstance(result, Audit):
            return self._keep_audit(result)
        unjudged = list(takewhile(lambda run: not run.verdicts, reversed(self._runs)))
        with_load = [run for run in unjudged if any(phase.messages for phase in run.queues[0].recording.phases)]
        runs = with_load[: len(trials)][::-1] if len(with_load) >= len(trials) else []
        # A sweep lists its trials by the count of consumers, and tries the count for its target last.
        runs.sort(key=lambda run: run.queues[0].recording.setup.consumers.count or 0)
        for number, (trial, run) in enumerate(zip(trials, runs, strict=False), 1):
            run.verdicts.append(Verdict(trial.status, trial.row(number)[1]))
        for run in takewhile(lambda run: run in runs or run not in with_load, unjudged if runs else []):
            if run not in runs:
                del self._runs[run]
        return self._conclusions.append((result, runs))

    def _keep_audit(self, audit: Audit) -> None:
        """Each run on which a scenario's verdict rests gets a page, under that scenario's name."""
        kept = []
        for name, result in audit.scenarios.items():
            for run in (run for run in self._runs if any(map(run.recording.includes, result.recordings))):
                self._scenarios[run] = name
                kept.append(run)
        for run in [run for run in self._runs if any(map(run.recording.includes, audit.other_recordings))]:
            del self._runs[run]
        self._conclusions.append((audit, kept))

    def note(self, rows: list[Row]) -> None:
        """Adds lines that are no verdicts to the summary."""
        self._notes += rows

    def write_file(self, name: str, text: str) -> None:
        with self._writing(name):
            self._files.write(name, text)

    def keep_broker_log(self, node: str, text: str) -> None:
        """Saves a node's log, only the first time: after a failure in the teardown, the node may be gone."""
        self._keep_log(f"broker-{_file_name(node)}.log", text)

    def keep_service_log(self, service: str, text: str) -> None:
        self._keep_log(f"compose-{_file_name(service)}.log", text)

    def _keep_log(self, name: str, text: str) -> None:
        if name not in self._broker_logs:
            with self._writing(name):
                self._files.write(name, plain(text))
                self._broker_logs.append(name)

    def rows(self) -> list[Row]:
        """Write what is still to be written, and give the lines for a summary."""
        self.changed = False
        rows = [row for run in self.runs for row in run.rows()]
        worst_first = sorted(self.conclusions, key=lambda result: WORST_FIRST.index(result.status))
        rows += [row for result in worst_first for row in result.rows()]
        rows += self._notes
        if self.runs and self.outcome and self.outcome.status == UNJUDGED:
            rows.insert(0, (NOT_JUDGED, "the test passed on its own assertions, and gave no check to expect()"))
        if self.outcome and self.outcome.error:
            first_line = plain(self.outcome.error).partition("\n")[0]
            rows.insert(0, (self.outcome.status.upper(), shortened(first_line, 300)))
        for run in self._runs:
            if run.verdicts:
                self._save(run)
        # A search has no run of its own, and neither has a test that failed before its run began.
        pages = [None, *self._runs] if rows and not self.runs else list(self._runs)
        written = [path for run in pages if (path := self._write(run))]
        if self.outcome and self.outcome.status in ("fail", "inconclusive"):
            with suppress(OSError):  # the folder may be gone
                failed = [path.name.partition(".")[0] for run, path in self._runs.items() if not all(run.verdicts)]
                logs = self._files.consumer_logs()
                if self._scenarios:  # an audit has many runs, and most pass
                    logs = [log for log in logs if log[0] in failed or log[0].startswith("service")]
                logs = logs[:SHOWN_LOGS] + [log for log in logs[SHOWN_LOGS:] if log[0].startswith("service")]
                rows += [("logs", shown_path(self.folder / name)) for _, name in logs]
        if self._broker_logs:
            rows.append(("logs", shown_path(self.folder / "broker-*.log")))
        rows += [*dict.fromkeys(self._problems), *(("report", shown_path(path)) for path in written)]
        return [(label, plain(text)) for label, text in rows]

    def close(self) -> None:
        """Writes what rows() has not written, as after Ctrl-C, and removes the folder if it is unused."""
        if self.changed:
            self.outcome = self.outcome or PytestOutcome("inconclusive", "the test was interrupted")
            self.rows()
        self._files.drop_if_unused()

    def _name(self, run: Run | None) -> str:
        runs = self.runs
        if run is None or run in runs[:1]:
            name = "report"
        elif run in runs:
            name = f"report-{runs.index(run) + 1}"
        elif scenario := self._scenarios.get(run):
            number = [other for other, its in self._scenarios.items() if its == scenario].index(run) + 1
            name = f"scenario-{_file_name(scenario)}" + (f"-{number}" if number > 1 else "")
        else:
            name = f"trial-{[other for other in self._runs if other not in runs].index(run) + 1}"
        while not all(self._files.is_free(f"{name}.{form}") for form in SIGNATURES):  # a file of the user's
            name = f"queuelag-{name}"
        return name

    def _write(self, run: Run | None) -> Path | None:
        """Writes a run's report in each form. Returns the page, or None if it is a trial's or was not written."""
        name, is_trial = self._name(run), run is not None and run not in self.runs
        first = run is None or run in self.runs[:1]
        title = self._title or (", ".join(run.recording.queues) if run else "queuelag")
        outcome = None if is_trial else self.outcome
        part = name.replace("scenario-", "scenario ", 1).replace("trial-", "trial ", 1)
        report = Report(title if first else f"{title} ({part})", run, outcome=outcome, origin=self.origin)
        if first:
            report.conclusions = [(c, [f"{self._name(t)}.html" for t in trials]) for c, trials in self._conclusions]
        if run is None:
            report.trial = self._shown_trial()
        for other in self.runs[1:] if is_trial else self.runs:
            if other is not run:
                report.other_runs.append(Anchor(f"{self._name(other)}.html", worst(v.status for v in other.verdicts)))
        if is_trial:
            report.parent = Anchor(f"{self._name(None)}.html")
        for form in ("json", "csv") if run else ("json",):
            with self._writing(f"{name}.{form}"):
                report.files.append(Anchor(self._files.write(f"{name}.{form}", getattr(report, form)()).name))
        with self._writing(f"{name}.html"):
            report.files += map(Anchor, self._linked_files(run))
            path = self._files.write(f"{name}.html", report.html())
            self.report = path if first else self.report
            return None if is_trial else path
        return None

    def _shown_trial(self) -> Trial | None:
        """Returns the run that shows what was run. None unless the test made just one search or audit."""
        searches = [(result, runs) for result, runs in self._conclusions if runs]
        if len(searches) != 1:
            return None
        ((result, runs),) = searches
        if isinstance(result, Audit):
            return Trial(runs[0], f"in the scenario {self._scenarios[runs[0]]}")
        passed = {t.rate: run for t, run in zip(trials_of(result), runs, strict=False) if t.status == "pass"}
        if not passed:
            return Trial(runs[-1], "in the last trial")
        return Trial(passed[max(passed)], "in the fastest trial that passed")

    def _linked_files(self, run: Run | None) -> list[str]:
        """The files that a page links to. The logs of a run without a page go with every one."""
        stems = {path.name.partition(".")[0]: other for other, path in self._runs.items()}
        logs = [name for stem, name in self._files.consumer_logs() if stems.get(stem, run) is run]
        return [*([self._runs[run].name] if run and self._runs[run].exists() else []), *logs, *self._broker_logs]

    def _save(self, run: Run) -> None:
        name = self._runs[run].name
        with self._writing(name):
            run.recording.save(self._files.reserve(name), run.verdicts)
            self._saved.add(run)

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.not_saved(self.folder / name, str(error.strerror) if isinstance(error, OSError) else repr(error))


def _file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")
