"""A consumer with a known bug, or a healthy control, and the diagnosis that it must get."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
RECORDINGS = Path(__file__).with_name("recordings")


@dataclass(frozen=True)
class Scenario:
    name: str
    fixture: str  # of its broker
    client: str  # the library that the consumer uses
    stage: Callable  # takes the cluster, the queuelag fixture and a folder, and gives the recording
    cause: str | None  # the code of the true cause, which follows from how it is built; None if it is healthy
    checks: tuple  # a healthy one passes all of these, and a broken one does not
    says: tuple[str, ...] = ()  # in the first finding
    besides: tuple[str, ...] = ()  # further findings that are true
    unnamed: bool = False  # the evidence cannot show this cause, so no finding may claim another
    follows: str = ""  # the broken scenario whose remedy this healthy one applies
    config: dict | None = None  # of its broker

    @property
    def path(self):
        return RECORDINGS / f"{self.name}.jsonl.gz"

    def mistakes(self, run):
        verdicts, findings = run.judge(*self.checks), run.findings
        wrong = [f"{f.code}: {f.message}" for f in findings if f.code not in (self.cause, *self.besides)]
        if self.cause is None:
            return wrong + [f"{v.check} is {v.status}: {v.message}" for v in verdicts if not v]
        if all(verdicts):
            wrong.append("every check passed")
        if self.unnamed:
            return wrong
        if not findings or findings[0].code != self.cause:
            return [*wrong, f"the first finding is not {self.cause}: {[v.message for v in verdicts]}"]
        return wrong + [
            f"{words!r} not in: {findings[0].message}" for words in self.says if words not in findings[0].message
        ]
