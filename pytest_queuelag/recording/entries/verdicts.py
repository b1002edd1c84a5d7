"""The verdicts that are saved with a run."""

from typing import Literal

from .base import Record, Tagged

BudgetKind = Literal["backlog", "drain", "throughput", "time_lag", "publish_latency", "end_to_end"]


class Budget(Record, frozen=True, kw_only=True):
    """What a check allowed, and over which stretch. For a drain, that is the time which it was given."""

    kind: BudgetKind
    limit: float
    percentile: float | None = None
    start: float = 0.0
    end: float = 0.0
    queue: str = ""


class Figure(Record, frozen=True, kw_only=True):
    """What a check measured on one queue and what it allowed, in words for a report."""

    status: Literal["pass", "fail", "inconclusive"]
    name: str
    value: str
    budget: str = ""
    queue: str = ""


class Judgement(Tagged, frozen=True, kw_only=True):
    """A verdict that the run was given. These follow the last queue, and are no part of its timeline."""

    status: Literal["pass", "fail", "inconclusive"]
    message: str
    check: str = ""
    budgets: tuple[Budget, ...] = ()
    evidence: str = ""
    figures: tuple[Figure, ...] = ()
