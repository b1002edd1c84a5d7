"""Judges a check on each queue of a run, and lets no verdict through without the evidence that the check needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from ...recording.causes import EventKind
from ...recording.entries import Event
from .. import wording as say
from ..diagnosis.early_acks import acks_before_work
from ..diagnosis.finding import Finding
from ..diagnosis.own_producer import enqueue_failed
from ..diagnosis.rules import cause_of, cause_of_loss
from ..evidence.consumption import commit_not_due
from ..evidence.flaw import FlawKind
from ..evidence.needs import Requirement, first_flaw
from ..evidence.other_queues import note_on_other_queues
from ..evidence.own_producer import failed_to_enqueue, holder
from ..evidence.relay_failures import broken_relay
from ..evidence.sources import Level
from ..evidence.spans import spans_show_failures
from ..evidence.summary import source
from ..measures.curves import Curves
from ..measures.messages.account.fates import cover_it
from ..measures.messages.account.places import lost_at
from ..measures.messages.disagreement import acknowledged_early
from ..verdict import HOST_BUSY, Check, Verdict, as_one, failed, inconclusive, worst_of
from ..windows import whole_run
from .failures import dead_lettered_by_the_broker, unexpected_failures

ABOUT_OUTCOMES = Requirement.OUTCOMES | Requirement.ACCOUNTS | Requirement.IDS | Requirement.DELIVERIES


def judge_together(checks: Sequence[Check], queues: Sequence[Curves]) -> list[Verdict]:
    """Judges each check. Refusals that one of them asks for do not keep the others from passing."""
    if any(check.expects_refusals and judge_all(check, queues) for check in checks):
        checks = [replace(check, needs=check.needs & ~Requirement.ENQUEUED) for check in checks]
    return [judge_all(check, queues) for check in checks]


def judge_all(check: Check, queues: Sequence[Curves]) -> Verdict:
    """Judge each queue on its own: a sum would hide the one that grows."""
    verdicts, budgets = [], []
    for curves in _stages_to_judge(check, queues):
        check.require_support(curves.setup)
        if missed := set(curves.setup.unreached).intersection(check.stretches.values()):
            verdicts.append(_cannot_tell(check, curves, f"the load ended before {min(missed)}"))
            continue
        verdict = _with_its_basis(check, curves, _gated(check, curves))
        if _left_to_the_witness(check, curves, queues) and not _adds_to_the_witness(check, verdict, curves):
            continue
        verdict = _with_what_the_witness_covers(check, curves, verdict)
        if verdict.status != "inconclusive" and check.needs & (Requirement.CONSUMPTION | Requirement.ACCOUNTS):
            note = note_on_other_queues(curves, check.window(curves))
            verdict = replace(verdict, message=f"{verdict.message}\n{note}") if note else verdict
        budgets += [structs.replace(budget, queue=curves.setup.queue) for budget in check.budgets(curves)]
        where = as_one(curves.covered if check.follows_messages else [curves]).queue
        if len(queues) > 1 and verdict:
            verdict = replace(verdict, message=f"{where}: {verdict.message}")
        verdicts.append(replace(verdict, figures=tuple(structs.replace(f, queue=where) for f in verdict.figures)))
    # Whatever the check, a run in which the user's consumer crashed must not pass.
    for curves in queues:
        if reason := broken_relay(curves):  # it can cause a crash, a loss or a duplicate, on any queue
            verdicts = [_cannot_tell(check, curves, reason)]
            break
        if event := curves.first_event(EventKind.CONSUMER_EXITED):
            verdicts.insert(0, _exited(curves, event))
    # The same for its service. Other failures would only follow from the load that it did not take.
    if exits := [(curves, event) for curves in queues for event in curves.events(EventKind.SERVICE_EXITED)]:
        verdicts = [_exited(curves, event) for curves, event in exits]
    return replace(worst_of(verdicts), check=check.name, budgets=tuple(budgets))


def _exited(curves: Curves, event: Event) -> Verdict:
    how, _, log = event.detail.partition("\n")
    return failed(curves, how, f"at {say.span(event.at)}, before the run was over", log)


def _stages_to_judge(check: Check, queues: Sequence[Curves]) -> list[Curves]:
    """Leaves out a queue that the test did not list and that got nothing. Adds the stage of a witness that answers."""
    used = [c for c in queues if c.setup.listed or c.arrived or np.nan_to_num(c.depth).any()] or queues
    chosen = [curves for curves in used if check.covers(curves)] or used
    witnesses = [curves.last_covered for curves in chosen if _left_to_the_witness(check, curves, queues)]
    return list(dict.fromkeys([*chosen, *witnesses]))


def _left_to_the_witness(check: Check, curves: Curves, queues: Sequence[Curves]) -> bool:
    """Whether a later stage's witness answers for this one. Workers that are judged apart from it answer themselves."""
    last = curves.last_covered
    return check.follows_messages and last is not curves and (last in queues or not curves.evidence.workers)


def _adds_to_the_witness(check: Check, verdict: Verdict, curves: Curves) -> bool:
    """Whether a covered stage's own verdict says more than the witness's: a broken experiment, or another failure."""
    if verdict.status == "fail":
        same_loss = Requirement.ACCOUNTS in check.needs and curves.last_covered.balance.lost
        same_witness = curves.ledger.witnessed and Requirement.OUTCOMES not in check.needs  # errors include publishes
        return not same_loss and not same_witness
    return not verdict and first_flaw(curves, whole_run(curves.history), Requirement.LOAD) is not None


def _with_what_the_witness_covers(check: Check, curves: Curves, verdict: Verdict) -> Verdict:
    """Says that a failure by a witness may be an earlier stage's, or that the witness was not given a later one."""
    by_the_witness = curves.evidence.witness and check.needs & (Requirement.CONSUMPTION | Requirement.ACCOUNTS)
    if verdict.status != "fail" or not by_the_witness or not (curves.balance.lost or acknowledged_early(curves).any()):
        return verdict
    notes = []
    if len(curves.covered) > 1 and not check.follows_messages:
        where = f"messages vanished at {at}" if (at := lost_at(curves)) else "the cause may be in any of them"
        notes.append(f"The witness covers {as_one(curves.covered).queue}, and {where}.")
    later = [*curves.run][[*curves.run].index(curves) + 1 :]
    if uncovered := [s for s in later if not s.evidence.arrivals_known and not s.last_covered.evidence.witness]:
        notes.append(
            f"The witness does not cover {uncovered[-1].setup.queue}. If it should: {cover_it(uncovered[-1])}."
        )
    return replace(verdict, message="\n".join([verdict.message, *notes]))


def _gated(check: Check, curves: Curves) -> Verdict:
    window = check.window(curves)
    # Where a broken load voids a failure too, the check need not cope with the recording of one.
    voiding = Requirement.LOAD if curves.events(EventKind.REROUTED) else check.needs_to_fail & Requirement.LOAD
    if flaw := first_flaw(curves, window, voiding):
        return replace(_cannot_tell(check, curves, flaw.text), flaw=flaw.code)
    # A check that leaves out the earlier stages of a witness judges their failures here.
    stages = [s for s in curves.covered if s is curves or not check.covers(s)] if check.counts_failures else []
    if failures := [found for stage in stages if (found := unexpected_failures(stage, window)) is not None]:
        return worst_of(failures)
    verdict = check.judge(curves)
    for stage in stages if verdict.status != "fail" else ():
        if (found := dead_lettered_by_the_broker(stage, window)) is not None:
            return found
    if verdict.flaw == HOST_BUSY:
        return replace(_cannot_tell(check, curves, verdict.message), flaw=verdict.flaw)
    if not verdict and Requirement.CONSUMPTION in check.needs and (flaw := commit_not_due(curves)):
        return replace(_cannot_tell(check, curves, flaw.text, cause_of(curves)), flaw=commit_not_due.__name__)
    flaw = first_flaw(
        curves, window, check.needs_to_fail if verdict.status == "fail" else check.needs | Requirement.LOAD
    )
    if flaw and flaw.kind is FlawKind.NOTHING_CONFIRMED:
        return failed(curves, f"{holder(curves)} let nothing in{window.during}", flaw.text)
    if flaw and flaw.code == failed_to_enqueue.__name__:
        return replace(_cannot_tell(check, curves, flaw.text, enqueue_failed(curves)), flaw=flaw.code)
    if flaw:  # a consumer's bug may be why the evidence is weak, as when it leaves the queue undrained
        cause = _cause_of_weak_evidence(curves) if flaw.kind is FlawKind.WEAK_EVIDENCE else None
        return replace(_cannot_tell(check, curves, flaw.text, cause), flaw=flaw.code)
    if verdict.status == "inconclusive":
        cause = cause_of(curves) or (cause_of_loss(curves) if check.counts_failures else None)
        return _cannot_tell(check, curves, verdict.message, cause)
    if verdict and (event := curves.first_event(EventKind.STOPPED_EARLY)):
        why = f"the run was stopped at {say.span(event.at)}, when {event.detail} had failed"
        return Verdict("inconclusive", f"{check.name} held so far, but {why}")
    return verdict


def _cause_of_weak_evidence(curves: Curves) -> Finding | None:
    """A loss explains why a witness has too little to show. It does not explain why a run has no witness."""
    return cause_of(curves) or acks_before_work(curves) or (cause_of_loss(curves) if curves.evidence.witness else None)


def _cannot_tell(check: Check, curves: Curves, reason: str, cause: Finding | None = None) -> Verdict:
    question = check.question or f"whether {check.name} holds"
    blame = "The experiment is at fault. This says nothing about the consumers or the broker."
    if cause:
        blame = f"Whatever the answer, the run shows {cause.code}. Fix that first."
    where = as_one(curves.covered if check.follows_messages else [curves])
    return inconclusive(f"cannot tell {question} ({where.broker}, {where.queue}): {reason}\n{blame}")


def _with_its_basis(check: Check, curves: Curves, verdict: Verdict) -> Verdict:
    """Notes what evidence of the consumers the verdict used. A pass says so too, unless that is our own workers'."""
    known = curves.evidence
    if not check.needs & (ABOUT_OUTCOMES | Requirement.CONSUMPTION):
        return verdict
    level = known.outcome_level if check.needs & ABOUT_OUTCOMES else curves.progress.level
    if known.deliveries and (Requirement.DELIVERIES in check.needs or verdict.evidence == "deliveries"):
        level = Level.DELIVERIES
    failures_by_spans = Requirement.OUTCOMES in check.needs and level < Level.SPANS and spans_show_failures(curves)
    if verdict.evidence == "spans" or failures_by_spans:
        level = Level.SPANS
    first, newline, rest = verdict.message.partition("\n")
    note = f" (by {source(curves, level)})" if verdict and (known.witness or not known.workers) else ""
    return replace(verdict, message=f"{first}{note}{newline}{rest}", evidence=level.name.lower())
