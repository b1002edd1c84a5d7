"""What a search for the highest sustainable rate found, trial by trial."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from ... import arguments
from ...recording.recording import Row, failure
from .. import wording as say
from ..verdict import Status
from .tracking import Trackable

Limit = Literal["consumers", "broker", "generator", "max_rate", "unknown"]

_LIMITS: dict[Limit, str] = {
    "consumers": "the consumers",
    "broker": "the broker",
    "generator": "the harness itself, so the figure is only a lower bound",
    "max_rate": "the highest rate allowed, so the figure is only a lower bound",
    "unknown": "not found",
}


@dataclass(frozen=True)
class Trial:
    """One run at a steady rate. Rates are per second, times in seconds, and None is unknown."""

    rate: float
    status: Status
    duration: float
    reason: str = ""  # why it did not pass
    limit: Limit = "unknown"  # what held the rate back, if it did not pass
    finish_rate: float | None = None
    saturated: bool = False  # whether messages were always waiting, so that `finish_rate` is the consumers' maximum
    ceiling: float | None = None  # the most that the consumers could finish, measured or from their busy share
    peak_backlog: int | None = None
    time_lag_p99: float | None = None
    kept_up: float = 1.0  # the share of the rate that left no growth in the backlog
    error: float = 0.0  # the share by which `finish_rate` may be off
    needs: float = 0.0  # how long a trial must be for these consumers' commits and handling time
    too_short: bool = False  # whether a longer trial would tell
    stage: str = ""  # the queue that decided a trial which did not pass

    @property
    def proved(self) -> float:
        """The rate that this trial proves. Only the share that was kept up with counts: a slight overload can pass."""
        return self.rate * self.kept_up if self.status == "pass" else 0.0

    @property
    def long_enough(self) -> bool:
        """Whether the trial lasted about as long as these consumers need."""
        return self.duration >= 0.85 * self.needs

    def row(self, number: int) -> Row:
        figures = [
            "" if self.finish_rate is None else f"finished {say.rate(self.finish_rate)}",
            f"counts as {say.rate(self.proved)}" if 0 < self.proved < 0.99 * self.rate else "",
            "" if self.peak_backlog is None else f"peak backlog {self.peak_backlog:,}",
            "" if self.time_lag_p99 is None else f"p99 time lag {say.span(self.time_lag_p99)}",
        ]
        parts = [f"{say.rate(self.rate)} for {say.span(self.duration)}: {self.status}", *filter(None, figures)]
        return f"trial {number}", ", ".join(parts) + (f"\n{self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Capacity(Trackable):
    """The checks held at `low`, and cannot hold above `high`. `high` is None if no such rate was found."""

    low: float
    high: float | None
    limit: Limit
    trials: tuple[Trial, ...]
    converged: bool = True
    note: str = ""  # why the search ended, if it did not converge
    needed: float | None = None  # the rate that the search was asked to prove
    broker: str = ""
    queue: str = ""
    consumers: int | None = None
    checks: tuple[str, ...] = ()
    stage: str = ""  # the queue that is the limit, if a trial failed
    stages: tuple[str, ...] = ()  # all that were watched

    def __repr__(self) -> str:
        return f"<{self._figures()}>"

    def __bool__(self) -> bool:
        """Whether the status is pass, so that `assert capacity` cannot hold on a failure."""
        return self.status == "pass"

    @property
    def rate(self) -> float:
        """The highest rate at which the checks were seen to hold; 0 if there was none."""
        return self.low

    @property
    def status(self) -> Status:
        """Pass, fail or inconclusive. `assert found` holds only for a pass."""
        if self.needed is not None:
            return self.status_at(self.needed)
        if not self.low:
            return "inconclusive" if self.high is None else "fail"
        return "pass" if self.converged or self.limit in ("generator", "max_rate") else "inconclusive"

    @property
    def message(self) -> str:
        if self.needed is None:
            return self._figures()
        words = {"pass": "there is", "fail": "there is no", "inconclusive": "cannot tell if there is"}
        return f"{words[self.status]} room for {say.rate(self.needed)}: {self._figures()}"

    def status_at(self, rate: float) -> Status:
        """Whether the checks hold at `rate`. It is inconclusive for a rate between `low` and `high`."""
        if self.low >= rate:
            return "pass"
        return "fail" if self.high is not None and self.high <= rate else "inconclusive"

    def expect_headroom(self, factor: float, *, peak: float) -> None:
        """Raise an AssertionError unless the checks were seen to hold at `factor` times the peak."""
        __tracebackhide__ = True
        replace(self, needed=needed_rate(peak, factor)).require()

    def require(self) -> None:
        """Raise an AssertionError that shows every trial, unless the status is pass."""
        __tracebackhide__ = True
        require(self.status, self.rows())

    def rows(self) -> list[Row]:
        return [
            (self.status.upper(), self.message),
            *([] if self.needed and self.limit == "unknown" else [("limit", _LIMITS[self.limit] + self._at_its_stage)]),
            *([("note", self.note)] if self.note else []),
            *(trial.row(number) for number, trial in enumerate(self.trials, 1)),
        ]

    def as_json(self) -> dict[str, Any]:
        return {"kind": "capacity", "status": self.status, "message": self.message, "rate": self.rate, **asdict(self)}

    @property
    def _at_its_stage(self) -> str:
        return f" at {self.stage}" if self.stage and len(self.stages) > 1 else ""

    def _figures(self) -> str:
        consumers = "" if self.consumers is None else say.counted(self.consumers, "consumer")
        where = ", ".join(filter(None, [self.broker, self.queue, consumers]))
        if self.high is None:
            figure = f"at least {say.rate(self.low)}" if self.low else "unknown"
        elif self.low:
            figure = f"{say.rate(self.low)}, and at most {say.amount(self.high)}"
        else:
            figure = f"at most {say.rate(self.high)}" + (", and no rate passed" if self.needed is None else "")
        trials = say.counted(len(self.trials), "trial")
        limit = self._at_its_stage and f"; the limit is{self._at_its_stage}"
        return f"capacity is {figure} ({where}), by {' and '.join(self.checks)} in {trials}{limit}"


def needed_rate(peak: float, factor: float) -> float:
    return round(arguments.number("peak", peak, low=0.05) * arguments.number("factor", factor, low=1), 6)


def require(status: Status, rows: list[Row]) -> None:
    __tracebackhide__ = True
    if status != "pass":
        raise failure(status, rows)
