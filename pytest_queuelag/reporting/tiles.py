"""The tiles at the top of a report: each figure that the test gated on, with its budget."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..analysis import wording as say
from ..analysis.baseline.comparison import Change, Comparison
from ..analysis.capacity.result import Capacity
from ..analysis.capacity.scaling import Scaling
from ..analysis.conclusion import Conclusion
from ..analysis.verdict import WORST_FIRST, Status, Verdict
from ..recording.entries import Budget
from .chart import shown
from .parts import capitalized

_WITHOUT_A_FIGURE = {"pass": "passed", "fail": "failed", "inconclusive": "unknown"}


class Tile(NamedTuple):
    status: Status
    name: str
    value: str
    budget: str = ""
    change: str = ""  # from the baseline
    queue: str = ""


def tiles_of(verdicts: Sequence[Verdict], conclusions: Sequence[Conclusion]) -> list[Tile]:
    """Returns the tiles, worst first. There are none if nothing has a figure, as with verdicts of 0.3.0."""
    concluded = [tile for conclusion in conclusions for tile in _of_conclusion(conclusion)]
    if not concluded and not any(verdict.figures for verdict in verdicts):
        return []
    # One figure can decide several checks, as dead letters do all those on lag.
    tiles = [*dict.fromkeys(tile for verdict in verdicts for tile in _of_verdict(verdict)), *concluded]
    return sorted(tiles, key=lambda tile: WORST_FIRST.index(tile.status))


def _of_verdict(verdict: Verdict) -> list[Tile]:
    tiles = [Tile(each.status, each.name, each.value, each.budget, queue=each.queue) for each in verdict.figures]
    budget = "".join(map(_in_words, verdict.budgets[:1]))
    return tiles or [Tile(verdict.status, verdict.check, _WITHOUT_A_FIGURE[verdict.status], budget)]


def _in_words(budget: Budget) -> str:
    if budget.kind == "backlog":
        return f"must stay below {say.amount(budget.limit)}"
    return f"{say.rate(budget.limit)} needed" if budget.kind == "throughput" else f"{say.span(budget.limit)} allowed"


def _of_conclusion(result: Conclusion) -> Iterator[Tile]:
    if isinstance(result, Comparison):
        yield from map(_of_change, result.changes)
    elif isinstance(result, Capacity):
        yield _of_capacity("Capacity", result)
    elif isinstance(result, Scaling) and result.target is not None:
        count = result.needed_for(result.target)
        name, tried = f"Consumers for {say.rate(result.target)}", f"up to {max(result.points)} tried"
        yield Tile(result.status, name, "not found" if count is None else str(count), tried)
    elif isinstance(result, Scaling):
        yield from (_of_capacity(f"Capacity of {say.counted(n, 'consumer')}", p) for n, p in result.points.items())


def _of_capacity(name: str, found: Capacity) -> Tile:
    value = f"{'at least ' if found.high is None else ''}{say.rate(found.rate)}" if found.rate else "not found"
    return Tile(found.status, name, value, "" if found.needed is None else f"{say.rate(found.needed)} needed")


def _of_change(change: Change) -> Tile:
    then, now, allowed = change.figures("unknown")
    budget = "" if change.allowed is None else f"{allowed} {'needed' if change.unit == 'msg/s' else 'allowed'}"
    difference = f"the baseline has {then}"
    if change.baseline is not None and change.current is not None and change.allowed is not None:
        by = change.current - change.baseline
        amount = shown(abs(by), change.unit) if change.relative is None else f"{abs(change.relative):.1%}"
        difference = f"{'-' if by < 0 else '+'}{amount} on the baseline's {then}"
    elif change.status == "fail":  # by a bound, such as a backlog that never drained
        now = "too low" if change.unit == "msg/s" else "too long"
    name = change.measure if change.measure[1:2].isdigit() else capitalized(change.measure)
    return Tile(change.status, name, now, budget, difference)
