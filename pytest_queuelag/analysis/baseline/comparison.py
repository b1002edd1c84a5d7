"""Compares a run's measures with those of a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ...recording.recording import Row
from .. import wording as say
from ..verdict import WORST_FIRST, Status
from .explanation import explanation
from .file import Entry, Measure, Unit


@dataclass(frozen=True)
class Change:
    """One measure of one test, then and now. A figure is None if it is missing, and `remark` says why."""

    test: str
    measure: str
    unit: Unit
    status: Status
    baseline: float | None
    current: float | None
    allowed: float | None  # the worst figure that passes
    remark: str = ""

    def figures(self, missing: str) -> list[str]:
        """The baseline, the current and the allowed figure in words, with enough digits to differ."""
        values = (self.baseline, self.current, self.allowed)
        texts = iter(say.apart([value for value in values if value is not None], self.unit))
        return [missing if value is None else next(texts) for value in values]

    @property
    def relative(self) -> float | None:
        """The change as a share of the baseline. None if that is a time too short for a share to mean much."""
        if self.baseline and self.current is not None and (self.unit == "msg/s" or self.baseline >= 0.5):
            return self.current / self.baseline - 1
        return None

    @property
    def message(self) -> str:
        then, now, allowed = self.figures("missing")
        parts = [f"{self.measure} is {now}, and was {then}"]
        if self.relative is not None:
            parts[0] += f" ({self.relative:+.1%})"
        if self.allowed is not None:
            parts.append(f"{'down' if self.unit == 'msg/s' else 'up'} to {allowed} allowed")
        return "; ".join(filter(None, [*parts, self.remark]))


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    new: tuple[str, ...] = ()  # tests and measures that the baseline lacks
    differences: tuple[str, ...] = ()  # between the machines and versions
    new_tests: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()  # tests that only the baseline has
    changed: tuple[str, ...] = ()  # the largest differences in where the time goes, behind the measures that failed

    def __bool__(self) -> bool:
        return self.status == "pass"

    @property
    def renamed(self) -> bool:
        """Whether a new test may be a renamed test of the baseline, which would then go uncompared."""
        return bool(self.new_tests and self.gone)

    @property
    def status(self) -> Status:
        """The worst status of any measure. It is inconclusive if nothing was compared."""
        if self.renamed:
            return "fail"
        return min((change.status for change in self.changes), key=WORST_FIRST.index, default="inconclusive")

    def rows(self) -> list[Row]:
        several = len({change.test for change in self.changes}) > 1
        worst_first = sorted(self.changes, key=lambda change: WORST_FIRST.index(change.status))
        return [
            *([("FAIL", self._renaming())] if self.renamed else []),
            *((c.status.upper(), f"{c.test}: {c.message}" if several else c.message) for c in worst_first),
            *(("changed", text) for text in self.changed),
            *(("new", f"{name} is not in the baseline, so it was not compared") for name in self.new),
            *(("differs", difference) for difference in self.differences),
        ]

    def as_json(self) -> dict[str, Any]:
        changes = [{**asdict(change), "message": change.message} for change in self.changes]
        return {"kind": "comparison", "status": self.status, **asdict(self), "changes": changes}

    def _renaming(self) -> str:
        return (
            f"a renamed or moved test is not compared. New: {listed(self.new_tests)}. "
            f"Only in the baseline: {listed(self.gone)}\n"
            "In the baseline file, give the entry its test's new id, or delete the entry if its test was removed."
        )


def listed(tests: Sequence[str]) -> str:
    """The first few of these tests, for a message."""
    more = f" and {len(tests) - 5} more" if len(tests) > 5 else ""
    return ", ".join(tests[:5]) + more


def compare(
    baseline: Mapping[str, Entry], current: Mapping[str, Entry], tolerance: float, gone: Sequence[str] = ()
) -> Comparison:
    """Compares every figure of `baseline` with `current`. Both map tests to their measures.

    `gone` names further tests of the baseline that no longer exist. An entry of `current` that was saved together with
    the baseline's is a copy of it, and counts as missing.
    """
    copies = {test for test, then in baseline.items() if then.saved and test in current and current[test] == then}
    current = {test: entry for test, entry in current.items() if test not in copies}
    new_tests = tuple(test for test in current if test not in baseline)
    missing = (*gone, *(test for test in baseline if test not in current))
    changes, new, differences = [], list(new_tests), []
    changed: list[str] = []
    for test, then in baseline.items():
        now = current.get(test, Entry(measures={}))
        known = {name: measure for name, measure in then.measures.items() if measure.value is not None}
        own = [_change(test, name, measure, now.measures.get(name), tolerance) for name, measure in known.items()]
        changes += own
        fresh = [name for name, measure in now.measures.items() if name not in known and measure.value is not None]
        prefix = f"{test}: " if len(baseline) > 1 else ""
        changed += [prefix + text for text in _explained([c.measure for c in own if c.status == "fail"], then, now)]
        new += [prefix + name for name in fresh] if known or fresh else [test]
        differences += [
            f"{name} is {value}, and was {then.environment[name]}"
            for name, value in now.environment.items()
            if then.environment.get(name, value) != value
        ]
    return Comparison(tuple(changes), tuple(new), tuple(dict.fromkeys(differences)), new_tests, missing, tuple(changed))


def _explained(failed: Sequence[str], then: Entry, now: Entry) -> list[str]:
    """Explains each run or search behind the failed measures once. It names the measure if the test has several."""
    by_run = {now.measures[name].breakdowns_in or name: name for name in reversed(failed)}
    several = sum(bool(measure.breakdowns) for measure in now.measures.values()) > 1
    return [
        f"for {name}, {text}" if several else text
        for name in sorted(by_run.values(), key=failed.index)
        for text in explanation(then.breakdowns(name), now.breakdowns(name))
    ]


def _change(test: str, name: str, then: Measure, now: Measure | None, tolerance: float) -> Change:
    assert then.value is not None
    if now is None:
        return Change(test, name, then.unit, "inconclusive", then.value, None, None, "it was not measured this time")
    if now.load != then.load:
        remark = f"the load is {now.load}, and was {then.load}: save the baseline again"
        return Change(test, name, then.unit, "inconclusive", then.value, now.value, None, remark)
    # The noise is the baseline's, not this run's: otherwise committing less often would widen the allowance.
    room = max(tolerance * then.value, then.noise)
    if then.unit == "msg/s":
        allowed = then.value - room
        good = now.value is not None and now.value >= allowed
        proven = now.bound is not None and (now.bound < allowed or not now.remark)
    else:
        allowed = then.value + room
        good = now.value is not None and now.value <= allowed
        proven = now.value is not None or (now.bound is not None and now.bound > allowed)
    status: Status = "fail" if proven else "inconclusive"
    if good:
        status = "pass"
    remarks = [now.remark, f"the baseline is only a lower bound, as {then.remark}" if then.remark else ""]
    return Change(test, name, then.unit, status, then.value, now.value, allowed, "; ".join(filter(None, remarks)))
