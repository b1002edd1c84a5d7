"""Checks on what became of each message."""

from ... import arguments
from ...recording.entries import DEAD_LETTERS
from .. import wording as say
from ..evidence import flaws as evidence
from ..measures.counts import counts_of, has_witness
from ..measures.curves import Curves
from ..verdict import Check, Verdict, failed, inconclusive, passed
from ..windows import whole_run

DEATHS = ("expired", "maxlen", "rejected", "delivery_limit")


def nothing_lost() -> Check:
    """Every confirmed message was processed, was dead-lettered, or is still queued."""

    def judge(curves: Curves) -> Verdict:
        counts = counts_of(curves)
        ends = {"dead-lettered": counts.dead_lettered, "still queued": counts.queued}
        if counts.lost:
            ends = {"confirmed": counts.confirmed, "processed": counts.processed, **ends}
            figures = ", ".join(f"{count:,} {end}" for end, count in ends.items() if count is not None)
            return failed(curves, f"{say.counted(counts.lost, 'confirmed message')} lost", figures, _how_lost(curves))
        if flaw := evidence.broken_load(curves, whole_run(curves.history)) or _unaccounted(curves):
            return inconclusive(curves, "whether messages were lost", flaw)
        ends |= {"rejected": counts.rejected, "unknown": counts.unknown, "never sent": counts.unsent + counts.shed}
        more = "".join(f", {count:,} {end}" for end, count in ends.items() if count)
        twice = "" if counts.duplicated is None else f", {counts.duplicated:,} duplicated"
        by_count = "; by count alone, as the messages had no ids" if curves.ledger.anonymous else ""
        return passed(f"{counts.confirmed:,} confirmed, 0 lost{twice}{more}{by_count}")

    return Check("nothing_lost", judge)


def no_duplicates(*, at_most: int = 0) -> Check:
    """No message is processed twice, or that happens no more than `at_most` times."""
    allowed = arguments.whole("at_most", at_most)

    def judge(curves: Curves) -> Verdict:
        counts = counts_of(curves)
        figures = f"{counts.duplicated or 0:,} repeats among {say.counted(counts.processed or 0, 'message')}"
        if (counts.duplicated or 0) > allowed:
            advice = "What a consumer has not acknowledged when it or its node goes is delivered again."
            if timeout := curves.setup.limits.visibility_timeout:
                advice = f"What is not deleted within the visibility timeout, {say.span(timeout)}, is delivered again."
            return failed(curves, "messages were processed more than once", f"{figures}, {allowed} allowed", advice)
        if flaw := _unwitnessed(curves, counts.duplicated):
            return inconclusive(curves, "whether messages were duplicated", flaw)
        return passed(figures)

    return Check("no_duplicates", judge)


def in_order() -> Check:
    """Messages of one key are processed in the order of their ids. Without keys: those of one partition or queue."""
    question = "whether messages kept their order"

    def judge(curves: Curves) -> Verdict:
        counts = counts_of(curves)
        if counts.out_of_order and curves.setup.settings.get("processes", 1) != 1:
            return inconclusive(curves, question, "several processes sent them, and those keep no order between them")
        if counts.out_of_order:
            figures = f"{counts.out_of_order:,} of {counts.processed:,} came after a later message of their key"
            advice = "Retries, priorities, and several consumers on one queue or key all change the order."
            return failed(curves, "messages were processed out of order", figures, advice)
        if flaw := _unwitnessed(curves, counts.out_of_order):
            return inconclusive(curves, question, flaw)
        return passed(f"{say.counted(counts.processed or 0, 'message')} processed in order")

    return Check("in_order", judge)


def dead_lettered(count: int | None = None, *, reason: str | None = None) -> Check:
    """Exactly `count` messages reach the dead-letter queue, or by default at least one."""
    wanted = None if count is None else arguments.whole("count", count)
    if reason is not None:
        arguments.choice("reason", reason, DEATHS)
    question = "whether messages were dead-lettered"

    def judge(curves: Curves) -> Verdict:
        if flaw := evidence.broken_load(curves, whole_run(curves.history)):
            return inconclusive(curves, question, flaw)
        deaths = curves.ledger.dead_lettered
        if deaths is None:
            return inconclusive(curves, question, "no dead letters could be read; make the queue with dead_letter=")
        if not curves.ledger.confirmed:
            return inconclusive(curves, question, "the broker confirmed no message")
        seen = sum(number for why, number in deaths.items() if reason in (None, why))
        figures = f"{say.counted(seen, 'message')} dead-lettered{f' as {reason}' if reason else ''}"
        figures += "".join(f"; {why}: {number:,}" for why, number in deaths.items())
        if seen == wanted or (wanted is None and seen):
            return passed(figures)
        return failed(curves, f"expected {'any' if wanted is None else f'{wanted:,}'} dead letters", figures)

    return Check("dead_lettered", judge, needs=DEAD_LETTERS)


def _how_lost(curves: Curves) -> str:
    if curves.ledger.discarded:
        return f"Consumers acknowledged or gave up {curves.ledger.discarded:,} without processing them."
    if removed := curves.ledger.removed:
        return " ".join(f"At least {count:,} went through {cause}." for cause, count in removed.items())
    if curves.ledger.witnessed and not curves.dropped_in_all:
        return "They left the queue, and the witness never saw them. Does the consumer acknowledge what it fails on?"
    if curves.setup.group and any(sample.dropped for sample in curves.samples):
        return "Retention, trimming or a deletion removed records that the group had not reached."
    causes = [*curves.setup.limits.drop_rules, "a consumer that rejects them", "a purge"]
    return f"What can remove messages from this queue: {', '.join(causes)}."


def _unwitnessed(curves: Curves, count: int | None) -> str | None:
    if flaw := evidence.broken_load(curves, whole_run(curves.history)):
        return flaw
    if count is None:
        return "nothing witnessed that, for each message that the consumers processed"
    return None if curves.ledger.processed else "no message was processed"


def _unaccounted(curves: Curves) -> str | None:
    """Why the messages that were not seen again cannot be shown to be the ones still queued."""
    ledger = curves.ledger
    if not ledger.confirmed:
        return "the broker confirmed no message"
    if not curves.setup.fed:
        return "the harness cannot tell which messages reach this queue"
    if ledger.witness_behind:
        return "later stages still held messages that the witness could not have seen; a longer drain= would tell"
    found = ledger.processed + (ledger.final_backlog or 0)
    if ledger.anonymous and ledger.unknown and found < ledger.confirmed + ledger.unknown:
        return f"the messages had no ids, so any of the {ledger.unknown:,} unknown ones could stand in for a lost one"
    if not ledger.unfinished:
        return None
    if ledger.final_backlog is None or curves.setup.initial_backlog is None:
        return f"{ledger.unfinished:,} were not seen again, and the broker did not say how many it holds"
    others = max(0, curves.setup.initial_backlog - ledger.foreign) + ledger.doubtful
    if ledger.final_backlog == ledger.unfinished + others:
        return None
    if not has_witness(curves):
        return "nothing witnessed what the consumers processed; give the run witness=, an output queue or a function"
    return (
        f"{ledger.unfinished:,} were not seen again, and the {ledger.final_backlog:,} still queued may include "
        "others; a longer drain= would tell"
    )
