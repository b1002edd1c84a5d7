"""Checks, and their three kinds of answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal

from msgspec import structs

from .. import arguments
from ..errors import UsageError
from ..passwords import without_passwords
from ..recording.entries import ALARMS, DISK_ALARMS, OVERFLOW, Budget, Figure, PhaseSpan, Setup
from .evidence.needs import EVERYTHING_ON_LAG, Requirement
from .evidence.sources import Level
from .measures.curves import Curves
from .windows import Window, require_known, whole_run

Status = Literal["pass", "fail", "inconclusive"]
WORST_FIRST: tuple[Status, ...] = ("fail", "inconclusive", "pass")
HOST_BUSY = "host_busy"


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    check: str = ""
    budgets: tuple[Budget, ...] = field(default=(), repr=False)  # for a report to draw
    evidence: str = field(
        default="", repr=False
    )  # what it rests on: outcomes, spans, deliveries, counters, depth or none
    stage: str = field(default="", repr=False, compare=False)  # the one that a failure names
    flaw: str = field(default="", repr=False, compare=False)  # the code of the flaw in the evidence, if it has one
    figures: tuple[Figure, ...] = field(default=(), repr=False, compare=False)  # for a report's tiles

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", without_passwords(self.message))  # it may quote a user's exception

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert verdict` cannot pass on a failure."""
        return self.status == "pass"

    def showing(self, name: str, value: str, budget: str) -> "Verdict":
        """Returns this verdict with the figure that decided it."""
        return replace(self, figures=(Figure(status=self.status, name=name, value=value, budget=budget),))


def every_queue(_: Curves) -> bool:
    return True


@dataclass(frozen=True, repr=False)
class Check:
    """`judge` gives a verdict from the measures alone. The gate then holds it against what the check needs.

    A check that declares nothing needs all that the checks on lag do, and every reading.
    """

    name: str
    judge: Callable[[Curves], Verdict]
    _: KW_ONLY
    needs: Requirement = EVERYTHING_ON_LAG  # in order to pass
    needs_to_fail: Requirement = Requirement.LOAD
    question: str = ""  # what an inconclusive verdict cannot tell
    window: Callable[[Curves], Window] = lambda curves: whole_run(curves.history)  # where the evidence is needed
    covers: Callable[[Curves], bool] = every_queue  # the queues of a run that it means something for
    stretches: Mapping[str, str | None] = field(default_factory=dict)  # argument -> the phase that it names
    watch: float = 0.0  # how long after the load the run must go on, for this check to be able to fail
    budgets: Callable[[Curves], Iterable[Budget]] = lambda _: ()
    follows_messages: bool = False  # whether a witness answers for all the stages that it covers
    counts_failures: bool = False  # whether dead letters and other failures fail it, unless the test expects them
    expects_refusals: bool = False  # whether its pass says that the test expects all of the producer's errors
    feature: str | None = None  # one that it needs, and that not every broker has

    def __repr__(self) -> str:
        return f"<check {self.name}>"

    def __bool__(self) -> bool:
        raise UsageError(f"{self.name}() is a check that has not been judged: pass it to run.expect(...)")

    def validate(self, phases: Sequence[PhaseSpan]) -> None:
        for argument, name in self.stretches.items():
            if name is not None:
                require_known(argument, name, phases)

    def require_support(self, setup: Setup) -> None:
        lacks = {*setup.lacks, *(() if setup.has_alarms else (ALARMS, DISK_ALARMS))}
        if setup.producer != "harness":  # it may refuse messages, whatever the broker does
            lacks.discard(OVERFLOW)
        if self.feature in lacks:
            which = f"{setup.broker} ({setup.kind})" if setup.kind else setup.broker
            raise UsageError(f"{self.name}() needs a broker with {self.feature}, and {which} has none")


def as_checks(checks: Check | Iterable[object]) -> tuple[Check, ...]:
    given = list(checks) if isinstance(checks, Iterable) else [checks]
    for check in given:
        if not isinstance(check, Check):
            raise arguments.refuse("each check", check, "the result of a call such as checks.lag_bounded()")
    return tuple(check for check in given if isinstance(check, Check))


def passed(message: str) -> Verdict:
    return Verdict("pass", message)


def failed(curves: Curves, what: str, figures: str, *more: str) -> Verdict:
    return failed_at(curves.setup.broker, curves.setup.queue, what, figures, *more)


def failed_at(broker: str, stage: str, what: str, figures: str, *more: str) -> Verdict:
    return Verdict("fail", "\n".join([f"{what} ({broker}, {stage}): {figures}", *filter(None, more)]), stage=stage)


def as_one(stages: Sequence[Curves]) -> Setup:
    """Returns a set-up that names several stages, for a verdict that is about them all."""
    brokers, names = dict.fromkeys(stage.setup.broker for stage in stages), (stage.setup.queue for stage in stages)
    return structs.replace(stages[-1].setup, broker=" and ".join(brokers), queue=" > ".join(names))


def inconclusive(reason: str) -> Verdict:
    """The gate adds which question could not be answered, and on which queue."""
    return Verdict("inconclusive", reason)


def host_was_busy(explanation: str) -> Verdict:
    """Takes the place of a failure that a busy host explains."""
    return Verdict("inconclusive", explanation, flaw=HOST_BUSY)


def worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: WORST_FIRST.index(verdict.status))


def worst_of(verdicts: Sequence[Verdict]) -> Verdict:
    """One verdict for a check that was judged several times: all of the worst kind."""
    for status in WORST_FIRST:
        if worst := [verdict for verdict in verdicts if verdict.status == status]:
            break
    used = {verdict.evidence for verdict in worst}
    weakest = next((level.name.lower() for level in Level if level.name.lower() in used), "")
    message = "\n".join(verdict.message for verdict in worst)
    # Figures that passed say nothing about a verdict which something else has decided, such as a consumer's exit.
    figures = tuple(figure for verdict in verdicts for figure in verdict.figures if any(v.figures for v in worst))
    return Verdict(
        worst[0].status, message, evidence=weakest, stage=worst[0].stage, flaw=worst[0].flaw, figures=figures
    )
