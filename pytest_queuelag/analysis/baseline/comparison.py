"""How measures compare with those of a baseline."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .. import wording as say
from ..recording import Row
from ..verdict import WORST_FIRST, Status
from .file import Entry, Measure, Unit


@dataclass(frozen=True)
class Change:
    """One measure of one test. None is a figure that is missing, and `remark` says why."""

    test: str
    measure: str
    unit: Unit
    status: Status
    baseline: float | None
    current: float | None
    allowed: float | None  # the worst figure that passes
    remark: str = ""

    @property
    def message(self) -> str:
        show = say.rate if self.unit == "msg/s" else say.span
        now, then = ("missing" if value is None else show(value) for value in (self.current, self.baseline))
        parts = [f"{self.measure} is {now}, and was {then}"]
        if self.baseline and self.current is not None and (self.unit == "msg/s" or self.baseline >= 0.5):
            parts[0] += f" ({self.current / self.baseline - 1:+.1%})"
        if self.allowed is not None:
            parts.append(f"{'down' if self.unit == 'msg/s' else 'up'} to {show(self.allowed)} allowed")
        return "; ".join(filter(None, [*parts, self.remark]))


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    new: tuple[str, ...] = ()  # tests and measures that the baseline lacks
    differences: tuple[str, ...] = ()  # between the machines and versions

    @property
    def status(self) -> Status:
        """With nothing compared and nothing new, there is no evidence."""
        if not self.changes and not self.new:
            return "inconclusive"
        statuses = {change.status for change in self.changes}
        return "fail" if "fail" in statuses else "inconclusive" if "inconclusive" in statuses else "pass"

    def rows(self) -> list[Row]:
        several = len({change.test for change in self.changes}) > 1
        worst_first = sorted(self.changes, key=lambda change: WORST_FIRST.index(change.status))
        return [
            *((c.status.upper(), f"{c.test}: " * several + c.message) for c in worst_first),
            *(("new", f"{name} is not in the baseline, so it was not compared") for name in self.new),
            *(("differs", difference) for difference in self.differences),
        ]

    def as_json(self) -> dict[str, Any]:
        changes = [{**asdict(change), "message": change.message} for change in self.changes]
        return {"kind": "comparison", "status": self.status, **asdict(self), "changes": changes}


def compare(baseline: Mapping[str, Entry], current: Mapping[str, Entry], tolerance: float) -> Comparison:
    """Every figure of the baseline is accounted for. Both map tests to their measures."""
    changes, new, differences = [], [test for test in current if test not in baseline], []
    for test, then in baseline.items():
        now = current.get(test, Entry(measures={}))
        known = {name: measure for name, measure in then.measures.items() if measure.value is not None}
        changes += [_change(test, name, measure, now.measures.get(name), tolerance) for name, measure in known.items()]
        fresh = [name for name, measure in now.measures.items() if name not in known and measure.value is not None]
        new += [f"{test}: " * (len(baseline) > 1) + name for name in fresh] if known or fresh else [test]
        differences += [
            f"{name} is {value}, and was {then.environment[name]}"
            for name, value in now.environment.items()
            if then.environment.get(name, value) != value
        ]
    return Comparison(tuple(changes), tuple(new), tuple(dict.fromkeys(differences)))


def _change(test: str, name: str, then: Measure, now: Measure | None, tolerance: float) -> Change:
    assert then.value is not None
    if now is None:
        return Change(test, name, then.unit, "inconclusive", then.value, None, None, "it was not measured this time")
    if now.load != then.load:
        remark = f"the load is {now.load}, and was {then.load}: save the baseline again"
        return Change(test, name, then.unit, "inconclusive", then.value, now.value, None, remark)
    # The baseline's own noise counts: consumers that have taken to committing rarely do not earn more room by that.
    room = max(tolerance * then.value, then.noise)
    if then.unit == "msg/s":
        allowed = then.value - room
        good = now.value is not None and now.value >= allowed
        proven = now.bound is not None and (now.bound < allowed or not now.remark)
    else:
        allowed = then.value + room
        good = now.value is not None and now.value <= allowed
        proven = now.value is not None or (now.bound is not None and now.bound > allowed)
    status: Status = "pass" if good else "fail" if proven else "inconclusive"
    remarks = [now.remark, then.remark and f"the baseline is only a lower bound, as {then.remark}"]
    return Change(test, name, then.unit, status, then.value, now.value, allowed, "; ".join(filter(None, remarks)))
