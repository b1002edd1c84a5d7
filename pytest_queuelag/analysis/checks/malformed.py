"""The check that consumers get past malformed messages, which also says where those went."""

from collections.abc import Sequence

from ... import arguments
from ...recording.causes import Fact
from ...recording.entries import Facts
from ...recording.id_sets import IdSet
from .. import wording as say
from ..evidence.needs import LAG, Requirement
from ..measures.curves import Curves
from ..measures.messages.account.ids import first_ids
from ..measures.messages.account.wire import wire_counts
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import whole_run
from .failures import unexpected_failures


def gets_past(numbers: Sequence[int]) -> Check:
    """All other messages are processed, and these leave the queue. Give the run the same numbers as `may_fail=`."""
    given = [arguments.whole("each of numbers", number) for number in numbers]

    def judge(curves: Curves) -> Verdict:
        first = next((facts.first_id for facts in curves.history.all(Facts)), 0)
        fates, chosen = curves.balance.fates, IdSet.of([number - first for number in given if number >= first])
        if not (bad := chosen & fates.owed):
            return inconclusive("the broker confirmed none of the malformed messages")
        if fates.waiting is None:
            return inconclusive("the broker did not say how many messages it holds")
        where = f"Of {say.counted(len(bad), 'malformed message')}, {_where(curves, bad)}"
        others = fates.without_fate - bad if curves.evidence.tracks_messages else IdSet()
        # One that waits for a planned retry holds nothing up.
        if waiting := (curves.balance.queued or 0) - curves.ledger.deferred:
            figures = f"{say.counted(waiting, 'message')} still in the queue at the end"
            verdict = failed(curves, "consumers did not get past the malformed messages", figures, f"{where}.")
            return verdict.showing("Left behind malformed messages", f"{waiting:,}", "none allowed")
        if others and curves.ledger.deferred > len(bad):
            return inconclusive(f"{len(others):,} others had no result, and may be waiting for a retry")
        what, name = "good messages were lost with the malformed", "Good messages lost"
        figure = name, f"{len(others):,} of {len(fates.owed - bad):,}", "none allowed"
        if others:
            return failed(curves, what, f"{len(others):,} had no result", first_ids(curves, others)).showing(*figure)
        if (collateral := unexpected_failures(curves, whole_run(curves.history))) is not None:
            return collateral
        if not curves.evidence.tracks_messages and (dropped := curves.balance.dropped or 0) > len(bad):
            verdict = failed(curves, what, f"{dropped:,} in all")
            return verdict.showing(name, f"at least {dropped - len(bad):,}", "none allowed")
        return passed(f"{len(fates.owed - bad):,} good messages went through. {where}").showing(*figure)

    question = "whether consumers get past malformed messages"
    return Check(
        "gets_past", judge, needs=LAG, needs_to_fail=Requirement.LOAD, question=question, follows_messages=True
    )


def _where(curves: Curves, bad: IdSet) -> str:
    """Says what became of the messages, each by the first fact that holds for it."""
    facts, known = curves.covered[0].balance.facts, curves.evidence
    dead = IdSet.union(stage.balance.dead_letters.ids for stage in curves.covered)
    no_result = " with no result" if known.witness_complete else ""
    places = {
        "got a result as if they were valid": curves.balance.facts[Fact.WITNESSED],
        "went to the dead-letter queue": dead | facts[Fact.DEAD],
        "failed, and were given up": facts[Fact.GIVEN_UP] | facts[Fact.DISCARDED],
        "were rejected, and the broker dropped them": facts[Fact.REJECTED],
        f"were acknowledged{no_result}": facts[Fact.ACKNOWLEDGED] | facts[Fact.PROCESSED],
    }
    found = []
    for place, ids in places.items():
        if here := bad & ids:
            found.append(f"{len(here):,} {place}")
            bad -= here
    if bad:
        found.append(f"{len(bad):,} {_rest(curves, no_result)}")
    return ", and ".join(found)


def _rest(curves: Curves, no_result: str) -> str:
    if curves.balance.queued:
        return "had not been given up when the run ended"
    if any(stage.balance.dead_letters.unidentified for stage in curves.covered):
        return "may be among the dead letters, which have no ids"
    if curves.setup.commits_offsets:
        return f"were committed past{no_result}"
    if wire_counts(curves.covered[0]).requeued:
        return "were handed back until the broker dropped them"
    return f"left the queue{no_result}"
