"""What an audit found: a verdict for each scenario, with its cause and remedy."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ...recording.recording import Recording, Row, failure
from .. import wording as say
from ..diagnosis.finding import Finding
from ..verdict import WORST_FIRST, Status

NOT_RUN: Literal["not run"] = "not run"
_WORDS = {"fail": "failed", "inconclusive": "could not be decided", "pass": "passed", NOT_RUN: "not run"}


@dataclass(frozen=True)
class ScenarioResult:
    name: str
    status: Status | Literal["not run"]
    message: str  # the verdict, or why the scenario was not run
    finding: Finding | None = None  # the cause, or for a pass what is wrong all the same
    seconds: float = 0.0
    recordings: tuple[Recording, ...] = field(default=(), repr=False, compare=False)
    description: str = field(default="", repr=False)  # the first line of the scenario's docstring

    @property
    def text(self) -> str:
        return f"{self.message}\n{self.finding.code}: {self.finding.message}" if self.finding else self.message

    def row(self, width: int = 0) -> Row:
        return f"{self.name:{width}}  {self.status.upper()}", self.text


@dataclass(frozen=True)
class Audit:
    """The result of `queuelag.audit`. `audit["deploy"]` gives one scenario's."""

    broker: str
    queue: str
    rate: float
    pace: float | None  # the most messages a second that the consumers finished, if a scenario needed to know
    witnessed: bool
    scenarios: Mapping[str, ScenarioResult]
    other_recordings: tuple[Recording, ...] = field(default=(), repr=False, compare=False)  # that no verdict rests on

    def __getitem__(self, name: str) -> ScenarioResult:
        return self.scenarios[name]

    def __bool__(self) -> bool:
        return self.status == "pass"

    @property
    def status(self) -> Status:
        found = {result.status for result in self.scenarios.values()}
        return next((status for status in WORST_FIRST if status in found), "inconclusive")

    @property
    def seconds(self) -> float:
        return sum(result.seconds for result in self.scenarios.values())

    @property
    def message(self) -> str:
        parts = []
        for status, words in _WORDS.items():
            if names := [name for name, result in self.scenarios.items() if result.status == status]:
                listed = f" ({', '.join(names)})" if status in ("fail", "inconclusive") else ""
                parts.append(f"{len(names)} {words}{listed}")
        pace = f"The consumers can finish at least {say.rate(self.pace)}." if self.pace else ""
        blind = "" if self.witnessed else "Without a witness, work that is acknowledged and not done does not show."
        headline = f"audit of {self.queue} on {self.broker} at {say.rate(self.rate)}: {', '.join(parts)}"
        return "\n".join(filter(None, [headline, f"{pace} {blind}".strip()]))

    def rows(self) -> list[Row]:
        width = max(map(len, self.scenarios))
        return [(self.status.upper(), self.message), *(result.row(width) for result in self.scenarios.values())]

    def require(self) -> None:
        __tracebackhide__ = True
        if not self:
            error = failure(self.status, self.rows())
            error.audit = self  # type: ignore[attr-defined]
            raise error

    def as_json(self) -> dict[str, Any]:
        scenarios = [
            {
                "name": result.name,
                "status": result.status,
                "message": result.message,
                "finding": result.finding and asdict(result.finding),
                "seconds": round(result.seconds, 1),
            }
            for result in self.scenarios.values()
        ]
        where = {"broker": self.broker, "queue": self.queue, "rate": self.rate, "pace": self.pace}
        return {"status": self.status, "message": self.message, **where, "scenarios": scenarios}
