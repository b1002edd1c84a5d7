"""The regression gate: saves each test's measures, or fails the test whose measures got worse."""

from __future__ import annotations

import os
from collections.abc import Generator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..errors import UsageError
from .known_tests import KnownTests
from .stash import COMPARED, GATE_FAILURE, OUTPUT, RUNNER, SETTINGS

if TYPE_CHECKING:
    from ..analysis.baseline.file import Entry

COMPARE, SAVE = "--queuelag-baseline", "--queuelag-save-baseline"

_MEASURES: pytest.StashKey[Entry] = pytest.StashKey()


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    try:
        if path := _path(config, "baseline"):
            config.pluginmanager.register(Gate(config, path))
        if path := _path(config, "save_baseline"):
            config.pluginmanager.register(Saver(path, writes=not hasattr(config, "workerinput")))
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


class Gate:
    """Compares each test with its entry, and fails a pytest run that compared nothing."""

    def __init__(self, config: pytest.Config, path: Path) -> None:
        from ..analysis.baseline import file as baseline_file

        self._path = path
        self._baseline = baseline_file.load(COMPARE, path)
        self._known = KnownTests(config)
        self._selected: set[str] = set()
        self._ran: set[str] = set()
        config.pluginmanager.register(self._known)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        yield
        test = _test_id(item.nodeid)
        then = {test: self._baseline.tests[test]} if test in self._baseline.tests else {}
        now = _measures(item)
        if not then and not now:
            return
        from ..analysis.baseline.comparison import compare
        from ..analysis.capacity.result import require

        comparison = compare(then, {test: now} if now else {}, self._baseline.tolerance, () if then else self._gone)
        output = item.stash.get(OUTPUT, None)
        if not comparison.changes and not comparison.renamed:
            if output:
                output.note(comparison.rows())
            return
        item.stash[COMPARED] = True
        if output:
            output.concluded(comparison)
        require(comparison.status, [*comparison.rows(), ("baseline", str(self._path))])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._selected.add(_test_id(report.nodeid))
        if report.when == "call" and not report.skipped:
            self._ran.add(_test_id(report.nodeid))

    @pytest.hookimpl(tryfirst=True)  # before the index is written
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config, tests = session.config, self._baseline.tests
        runs_tests = self._selected and not config.getoption("setuponly", False)
        if session.exitstatus != pytest.ExitCode.OK or not runs_tests or hasattr(config, "workerinput"):
            return
        if any(m.value is not None for test in self._ran & set(tests) for m in tests[test].measures.values()):
            return
        if self._selected & set(tests):
            why = "its tests were skipped or have no figures"
        elif len(self._gone) == len(tests):
            why = "none of its tests exists. Save the baseline again"
        elif _is_from_ini(config, "baseline"):  # it applies to every pytest run, also to one of other tests
            return
        else:
            why = f"none of its tests was selected. Select one, or leave out {COMPARE}"
        config.stash[GATE_FAILURE] = f"Nothing was compared with the baseline {self._path}: {why}."
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        tests = self._baseline.tests
        if self._ran:
            missed = sorted(set(tests) - self._ran)
            shown = ", ".join(missed[:5]) + (", ..." if len(missed) > 5 else "")
            summary = f"queuelag: {len(tests) - len(missed)} of the {len(tests)} tests in {self._path} ran"
            terminalreporter.line(summary + (f"; not compared: {shown}" if missed else ""), yellow=bool(missed))
        if failure := terminalreporter.config.stash.get(GATE_FAILURE, ""):
            terminalreporter.line(f"queuelag: FAILED. {failure}", red=True, bold=True)

    @cached_property
    def _gone(self) -> list[str]:
        return [test for test in self._baseline.tests if self._known.is_gone(test)]


class Saver:
    """Saves the tests' measures. They travel on the reports, so that under pytest-xdist one process writes them."""

    def __init__(self, path: Path, *, writes: bool) -> None:
        from ..analysis.baseline import file as baseline_file

        baseline_file.existing(SAVE, path)
        self._path = path
        self._writes = writes
        self._measured: dict[str, str] = {}
        self._failed: set[str] = set()
        self._outcome: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        import msgspec

        report = yield
        if call.when == "call" and RUNNER in item.stash and not report.skipped:
            entry: object = {"measures": {}} if report.failed else _measures(item)
            if entry:
                report.queuelag_measures = msgspec.json.encode(entry).decode()  # type: ignore[attr-defined]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = _test_id(report.nodeid)
        if measures := getattr(report, "queuelag_measures", None):
            self._measured[test] = measures
        if report.failed:
            self._failed.add(test)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        import msgspec

        from ..analysis.baseline.file import Entry, existing, save

        if not self._writes or not self._measured:
            return
        entries = {test: msgspec.json.decode(text, type=Entry) for test, text in self._measured.items()}
        left_out = dict.fromkeys(self._failed & set(entries), "it failed")
        try:
            before = existing(SAVE, self._path).tests
            for test in set(entries) - set(left_out):
                if loss := _why_not_saved(before.get(test), entries[test]):
                    left_out[test] = loss
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            stamped = {test: msgspec.structs.replace(entry, saved=now) for test, entry in entries.items()}
            if sound := {test: entry for test, entry in stamped.items() if test not in left_out}:
                save(SAVE, self._path, sound)
            self._outcome = [f"saved {len(sound)} of {len(entries)} measured tests in {self._path}"]
            self._outcome += [f"{test} was not saved: {why}" for test, why in sorted(left_out.items())]
        except UsageError as error:
            self._outcome = [str(error)]
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._outcome:
            terminalreporter.line(f"queuelag: {line}")


def _why_not_saved(before: Entry | None, now: Entry) -> str:
    """Why `now` must not be saved, or "". A flawed run must not wipe out a figure that later runs are held to."""
    for name, measure in now.measures.items():
        old = before.measures.get(name) if before else None
        if not old or old.value is None or old.load != measure.load:
            continue
        if measure.value is None or (measure.remark and not old.remark and measure.value < old.value):
            lack = f"no {name}" if measure.value is None else f"only a lower bound for {name}"
            return f"it has {lack} ({measure.remark or 'no rate passed'}). If that is meant, remove its entry first"
    flaws = [measure.remark for measure in now.measures.values() if measure.value is None]
    return f"it has no figures ({flaws[0] or 'no rate passed'})" if len(flaws) == len(now.measures) else ""


def _measures(item: pytest.Item) -> Entry | None:
    if _MEASURES not in item.stash and RUNNER in item.stash:
        item.stash[_MEASURES] = item.stash[RUNNER].measures
    entry = item.stash.get(_MEASURES, None)
    return entry if entry and entry.measures else None


def _test_id(nodeid: str) -> str:
    """The test's id, without the group that pytest-xdist's --dist loadgroup appends."""
    name, at, group = nodeid.rpartition("@")
    return name if at and "::" in name and "]" not in group else nodeid


def _path(config: pytest.Config, setting: str) -> Path | None:
    """The file that a setting names: from the rootdir if it is in the ini, or else from where pytest was called."""
    if not (given := getattr(config.stash[SETTINGS], setting)):
        return None
    start = config.rootpath if _is_from_ini(config, setting) else config.invocation_params.dir
    return start / Path(given).expanduser()


def _is_from_ini(config: pytest.Config, setting: str) -> bool:
    name = f"queuelag_{setting}"
    return not (config.getoption(name) or os.environ.get(name.upper()))
