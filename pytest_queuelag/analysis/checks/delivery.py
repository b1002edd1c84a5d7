"""Checks on what became of each message."""

from collections.abc import Callable

from ... import arguments
from ...recording.causes import Fact
from ...recording.entries import DEAD_LETTERS
from .. import wording as say
from ..diagnosis.jobs import jobs_stalled
from ..diagnosis.links import link_loses_messages
from ..evidence.needs import Requirement
from ..measures.curves import Curves
from ..measures.messages.account.ids import duplicated_ids, first_ids, lost_ids
from ..measures.messages.account.places import arrivals_in_words, places_of_change
from ..measures.messages.account.wire import passed_records
from ..measures.messages.counts import counts_of
from ..verdict import Check, Verdict, as_one, failed, failed_at, inconclusive, passed

DEATHS = ("expired", "maxlen", "rejected", "delivery_limit")


def nothing_lost() -> Check:
    """Every confirmed message was processed, was dead-lettered, was superseded by compaction, or is still queued."""

    def judge(curves: Curves) -> Verdict:
        counts = counts_of(curves)
        fates = curves.balance.fates
        queued = counts.queued if len(curves.covered) == 1 else fates.waiting
        ends = {"dead-lettered": fates.dead, "still queued": queued}
        if counts.superseded is not None and fates.superseded:
            ends["superseded by compaction"] = fates.superseded
        figure = "Lost", f"{counts.lost or 0:,} of {len(fates.owed):,}", "none allowed"
        if counts.lost:
            ends = {"confirmed": len(fates.owed), "processed": counts.processed, **ends}
            figures = ", ".join(f"{count:,} {end}" for end, count in ends.items() if count is not None)
            what, ids = f"{say.counted(counts.lost, 'confirmed message')} lost", first_ids(curves, lost_ids(curves))
            return _failed_where(curves, -counts.lost, what, figures, ids, _how_lost(curves)).showing(*figure)
        ends |= {"rejected": counts.rejected, "unknown": counts.unknown, "never sent": counts.unsent + counts.shed}
        more = "".join(f", {count:,} {end}" for end, count in ends.items() if count)
        twice = "" if counts.duplicated is None else f", {counts.duplicated:,} duplicated"
        by_count = "; by count alone, as the messages had no ids" if not curves.evidence.ids else ""
        return passed(f"{len(fates.owed):,} confirmed, 0 lost{twice}{more}{by_count}").showing(*figure)

    return _by_message("nothing_lost", "whether messages were lost", judge, Requirement.ACCOUNTS, follows_messages=True)


def no_duplicates(*, at_most: int = 0) -> Check:
    """No message is processed twice, or that happens no more than `at_most` times."""
    allowed = arguments.whole("at_most", at_most)

    def judge(curves: Curves) -> Verdict:
        counts = counts_of(curves)
        figures = (
            f"{say.counted(counts.duplicated or 0, 'repeat')} among {say.counted(counts.processed or 0, 'message')}"
        )
        figure = "Duplicates", f"{counts.duplicated or 0:,}", f"{allowed or 'none'} allowed"
        if (counts.duplicated or 0) > allowed:
            advice = "What a consumer has not acknowledged when it or its node goes is delivered again."
            if curves.setup.limits.consumers_redeliver:
                advice = "A worker puts back any job that another has held for longer than its visibility timeout."
            if timeout := curves.setup.limits.visibility_timeout:
                advice = f"What is not deleted within the visibility timeout, {say.span(timeout)}, is delivered again."
            if stalled := jobs_stalled(curves):
                advice = stalled.cause
            what, ids = "messages were processed more than once", first_ids(curves, duplicated_ids(curves))
            verdict = _failed_where(curves, counts.duplicated or 0, what, f"{figures}, {allowed} allowed", ids, advice)
            return verdict.showing(*figure)
        return passed(figures).showing(*figure)

    return _by_message(
        "no_duplicates", "whether messages were duplicated", judge, Requirement.IDS, follows_messages=True
    )


def in_order() -> Check:
    """Messages of one key are processed in the order of their ids. Without keys: those of one partition or queue."""
    question = "whether messages kept their order"

    def judge(curves: Curves) -> Verdict:
        counts, verb = counts_of(curves), "processed" if curves.evidence.workers else "acknowledged"
        finished = counts.processed if curves.evidence.workers else curves.ledger.acknowledged
        figure = "Out of order", f"{counts.out_of_order or 0:,}", "none allowed"
        if counts.out_of_order and curves.setup.settings.get("processes", 1) != 1:
            return inconclusive("several processes sent them, and those keep no order between them")
        if counts.out_of_order:
            figures = f"{counts.out_of_order:,} of {finished:,} came after a later message of their key"
            advice = "Retries, priorities, and several consumers on one queue or key all change the order."
            return failed(curves, f"messages were {verb} out of order", figures, advice).showing(*figure)
        return passed(f"{say.counted(finished or 0, 'message')} {verb} in order").showing(*figure)

    return _by_message("in_order", question, judge, Requirement.DELIVERIES)


def dead_lettered(count: int | None = None, *, reason: str | None = None) -> Check:
    """Exactly `count` messages reach the dead-letter queue, or by default at least one."""
    wanted = None if count is None else arguments.whole("count", count)
    if reason is not None:
        arguments.choice("reason", reason, DEATHS)
    question = "whether messages were dead-lettered"

    def judge(curves: Curves) -> Verdict:
        deaths = +curves.balance.dead_letters.reasons
        seen = sum(number for why, number in deaths.items() if reason in (None, why))
        figures = f"{say.counted(seen, 'message')} dead-lettered{f' as {reason}' if reason else ''}"
        figures += "".join(f"; {why}: {number:,}" for why, number in deaths.items())
        expected = f"expected {'any' if wanted is None else f'{wanted:,}'}"
        holds = seen == wanted or (wanted is None and seen)
        verdict = passed(figures) if holds else failed(curves, f"{expected} dead letters", figures)
        return verdict.showing("Dead letters", f"{seen:,}", expected)

    def may_have_dead_letters(curves: Curves) -> bool:
        return curves.ledger.dead_lettered is not None or curves.ledger.final_backlog is None

    needs = Requirement.LOAD | Requirement.DEAD_LETTERS
    return Check(
        "dead_lettered",
        judge,
        needs=needs,
        needs_to_fail=needs,
        question=question,
        covers=may_have_dead_letters,
        feature=DEAD_LETTERS,
    )


def _by_message(
    name: str,
    question: str,
    judge: Callable[[Curves], Verdict],
    needs: Requirement,
    *,
    follows_messages: bool = False,
) -> Check:
    """Makes a check that one lost, repeated or late message fails, whatever else went wrong with the run."""

    def covers(curves: Curves) -> bool:
        """What a link repeats or reorders shows at its destination."""
        return needs is Requirement.ACCOUNTS or not curves.setup.link or curves.evidence.witness

    return Check(
        name,
        judge,
        needs=needs | Requirement.ENQUEUED,
        needs_to_fail=Requirement.NOTHING,
        question=question,
        covers=covers,
        follows_messages=follows_messages,
    )


def _failed_where(curves: Curves, change: int, what: str, figures: str, *more: str) -> Verdict:
    """A failure that names the stages at which the number of messages changed by `change`, if their counts show it."""
    if len(curves.covered) == 1:
        return failed(curves, what, figures, *more)
    if not (places := places_of_change(curves, change)):
        whole, counts = as_one(curves.covered), f"The counts do not show at which stage: {arrivals_in_words(curves)}."
        return failed_at(whole.broker, whole.queue, what, figures, counts, *more)
    brokers, stages = dict.fromkeys(place.broker for place in places), (place.stage for place in places)
    return failed_at(" and ".join(brokers), " and ".join(stages), what, figures, *(p.figures for p in places), *more)


def _how_lost(curves: Curves) -> str:
    if vanished := curves.balance.facts[Fact.VANISHED]:
        return f"The witness had shown {len(vanished):,} of them, and its last answer lacks those."
    if links := [stage for stage in curves.covered[:-1] if stage.setup.link and link_loses_messages(stage)]:
        return _how_lost(links[0])
    if len(curves.covered) > 1:
        return "A stage that filters by design needs a witness of its own."
    if curves.setup.link and (finding := link_loses_messages(curves)):
        return f"The cause is {finding.code}."
    if curves.balance.fates.discarded:
        return f"Consumers acknowledged or gave up {curves.balance.fates.discarded:,} without processing them."
    if skipped := passed_records(curves).skipped:
        return f"Consumers passed over at least {skipped:,} with a seek."
    if removed := curves.ledger.removed:
        return " ".join(f"At least {count:,} went through {cause}." for cause, count in removed.items())
    if curves.evidence.witness_complete and not curves.balance.by_the_broker:
        return "They left the queue, and the witness never saw them. Does the consumer acknowledge what it fails on?"
    if curves.setup.keeps_position and any(sample.dropped for sample in curves.samples):
        return "Retention, trimming or a deletion removed records that the group had not reached."
    causes = [*curves.setup.limits.drop_rules, "a consumer that rejects them", "a purge"]
    return f"What can remove messages from this queue: {', '.join(causes)}."
