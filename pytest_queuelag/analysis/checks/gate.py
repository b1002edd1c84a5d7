"""Judges a check on each queue of a run."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from ...recording.entries import Budget
from .. import wording as say
from ..measures.curves import Curves
from ..verdict import Check, Verdict, failed, inconclusive, worst_of


def judge_all(check: Check, queues: Sequence[Curves]) -> Verdict:
    """Judge each queue on its own: a sum would hide the one that grows."""
    verdicts = []
    budgets: list[Budget] = []
    for curves in [curves for curves in queues if check.downstream or curves.setup.fed] or queues:
        check.require_support(curves.setup)
        if missed := set(curves.setup.unreached).intersection(check.stretches.values()):
            verdicts.append(inconclusive(curves, f"whether {check.name} holds", f"the load ended before {min(missed)}"))
            continue
        verdict = check.judge(curves)
        budgets += [structs.replace(budget, queue=curves.setup.queue) for budget in check.budgets(curves)]
        for event in curves.events("stopped_early")[:1] if verdict else ():
            why = f"the run was stopped at {say.span(event.at)}, when {event.detail} had failed"
            verdict = Verdict("inconclusive", f"{check.name} held so far, but {why}")
        if verdict and curves.events("interrupted"):
            verdict = inconclusive(curves, f"whether {check.name} holds", "the run was cut short")
        if len(queues) > 1 and verdict:
            verdict = replace(verdict, message=f"{curves.setup.queue}: {verdict.message}")
        verdicts.append(verdict)
    # Whatever the check, a run in which the user's consumer crashed must not pass.
    for curves in queues:
        for event in curves.events("consumer_exited")[:1]:
            how, _, log = event.detail.partition("\n")
            verdicts.insert(0, failed(curves, how, f"at {say.span(event.at)}, before the run was over", log))
    return replace(worst_of(verdicts), check=check.name, budgets=tuple(budgets))
