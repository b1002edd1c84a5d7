"""Each test's output, and the summary and index that end the run."""

from __future__ import annotations

import inspect
import os
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import pytest

from ..passwords import without_passwords
from ..runtime.posix import IS_POSIX, NEEDS_POSIX
from ..settings import Settings
from .stash import GATE_FAILURE, OUTPUT, SETTINGS

if TYPE_CHECKING:
    from ..reporting.output import RunOutput
    from ..reporting.overview import Result

_TERMINAL = pytest.StashKey[TextIO]()
_STARTED = pytest.StashKey[float]()
_REQUEST = pytest.StashKey[pytest.FixtureRequest]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_STARTED] = time.time()
    if os.isatty(1) and os.environ.get("TERM") != "dumb" and not hasattr(config, "workerinput"):
        # Capture is off just now. Later, descriptor 1 is no longer the terminal.
        config.stash[_TERMINAL] = terminal = os.fdopen(os.dup(1), "w")
        config.add_cleanup(terminal.close)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Overview(), "queuelag-overview")


@pytest.fixture
def queuelag_output(request: pytest.FixtureRequest, queuelag_settings: Settings) -> Iterator[RunOutput]:
    """Keeps this test's recordings and reports."""
    if not IS_POSIX:
        pytest.fail(NEEDS_POSIX, pytrace=False)
    request.node.stash[_REQUEST] = request
    output = _open(request.node, queuelag_settings)
    yield output
    if output.outcome is None:  # pytest is being interrupted, and will not report on this test
        output.close()


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, to see what xfail and other plugins made of the outcome
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and "queuelag_settings" in getattr(item, "fixturenames", ()):  # all our fixtures use that one
        _mask_passwords(call, report)
    if OUTPUT not in item.stash:
        has_output = IS_POSIX and "queuelag_output" in getattr(item, "fixturenames", ())
        if not (report.failed and call.when == "setup" and has_output):
            return report
        _open(item, _settings(item))  # or the report of an earlier, better run would stay
    output = item.stash[OUTPUT]
    if call.when == "call" or not report.passed or (call.when == "teardown" and output.changed):
        try:
            _finish(item, call, report, output)
        except Exception as error:
            report.sections.append(("queuelag", f"could not make the report: {error!r}"))
            report.queuelag_error = f"could not make the report of {item.nodeid}: {error!r}"  # type: ignore[attr-defined]
    if call.when == "teardown":  # pytest keeps every test to the end, and recordings are large
        output.close()
        del item.stash[OUTPUT]
        if _REQUEST in item.stash:
            del item.stash[_REQUEST]
    return report


class _Overview:
    """Writes the index and the summary. Under pytest-xdist it runs in the controller, which gets every report."""

    def __init__(self) -> None:
        self._results: dict[str, Result] = {}
        self._other_failures: set[str] = set()
        self._notes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "queuelag_result", None):
            self._results[report.nodeid] = result
        elif report.failed:
            self._other_failures.add(report.nodeid)
        if error := getattr(report, "queuelag_error", None):
            self._notes.append(error)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._results:
            return
        from ..reporting.folder import prune
        from ..reporting.output import shown_path
        from ..reporting.overview import write_overview

        trouble = ""
        if exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            trouble = "pytest stopped early, so tests may be missing."
        elif GATE_FAILURE in session.config.stash:
            trouble = session.config.stash[GATE_FAILURE]
        elif others := self._other_failures:
            trouble = f"{len(others)} more failed without a report: see pytest's output."
        for output in dict.fromkeys(Path(result["output"]) for result in self._results.values()):
            results = [result for result in self._results.values() if Path(result["output"]) == output]
            try:
                self._notes.append(f"index  {shown_path(write_overview(output, results, trouble))}")
                prune(output)
            except Exception as error:
                self._notes.append(f"could not write the index in {shown_path(output)}: {error}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._results or self._notes:
            from ..reporting.terminal import summary
            from ..reporting.text import plain

            writer = terminalreporter.config.get_terminal_writer()
            tests = {result["test"]: result["rows"] for result in self._results.values()}
            width = max(writer.fullwidth, 80 if writer.hasmarkup else 200)
            terminalreporter.section("queuelag")
            for text in (summary(tests, width, writer.hasmarkup), *map(plain, self._notes)):
                terminalreporter.line(text)


def _settings(item: pytest.Item) -> Settings:
    settings: Settings = getattr(item, "funcargs", {}).get("queuelag_settings", item.config.stash[SETTINGS])
    return settings


def _open(item: pytest.Item, settings: Settings) -> RunOutput:
    from ..reporting.origin import origin_of
    from ..reporting.output import RunOutput, folder_name
    from ..reporting.overview import withdraw_overview
    from ..reporting.progress import StatusLine

    terminal = item.config.stash.get(_TERMINAL, None)
    folder = item.config.rootpath / settings.output / folder_name(item.nodeid)
    withdraw_overview(folder.parent, written_before=item.config.stash[_STARTED])
    docstring = item.function.__doc__ if isinstance(item, pytest.Function) else None
    origin = origin_of(item.path, item.nodeid, inspect.cleandoc(docstring or ""))
    status = StatusLine(terminal) if terminal else None
    item.stash[OUTPUT] = output = RunOutput(folder, status, title=item.nodeid, origin=origin)
    return output


def _mask_passwords(call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    """Replaces a failure that shows a URL's password by its masked text. The summary takes that text's first line."""
    text = str(report.longrepr)
    if (masked := without_passwords(text)) != text:
        headline = without_passwords(call.excinfo.exconly()).partition("\n")[0] if call.excinfo else ""
        report.longrepr = f"{headline}\n{masked}".lstrip()


def _finish(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, output: RunOutput) -> None:
    from ..reporting.opening import tested_commit
    from ..reporting.overview import Result, junit_properties, outline, scenarios_of
    from ..reporting.report import UNJUDGED, PytestOutcome
    from . import failures

    clusters = [] if report.passed else failures.clusters_of(item, item.stash.get(_REQUEST, None), call.when)
    before = output.outcome.status if output.outcome else UNJUDGED  # a fixture may judge the run in its teardown
    if output.outcome is None or before == UNJUDGED or (report.failed and before != "fail"):
        status, error = failures.outcome(call, report, output.status)
        output.outcome = PytestOutcome(status, failures.redacted(error, clusters, _settings(item)))
    if report.failed:
        failures.keep_logs(clusters, output)
    if not (rows := output.rows()):
        return
    result = Result(
        test=item.nodeid,
        status=output.outcome.status,
        rows=rows,
        output=str(output.folder.parent),
        report=f"{output.folder.name}/{output.report.name}" if output.report else "",
        outline=outline(output),
        commit=tested_commit(output.origin),
        scenarios=scenarios_of(output),
    )
    report.queuelag_result = result  # type: ignore[attr-defined]
    theirs = [pair for pair in item.user_properties if not pair[0].startswith("queuelag.")]
    item.user_properties[:] = report.user_properties = [*theirs, *junit_properties(output, result)]
