"""Follows each message through the stages that one witness covers, or through a single stage."""

from collections.abc import Sequence
from typing import NamedTuple

from .....recording.causes import Fact
from .....recording.entries import Jobs
from .....recording.id_sets import NO_IDS, IdSet
from .... import wording as say
from ....evidence.relay import not_observed
from ...timeline import Timeline
from ..load_jobs import last_load_jobs
from ..traced import TracedMessages
from .counters import Counters
from .dead_letters import StageDeadLetters
from .facts import StageFacts
from .wire import PassedRecords

GIVE_A_WITNESS = "give the run witness=, an output queue or a function"


class Stage(NamedTuple):
    """All that the sources say of one stage."""

    timeline: Timeline
    facts: StageFacts
    dead: StageDeadLetters
    counters: Counters
    passed: PassedRecords  # none where a witness or Workers show what became of them

    @property
    def done(self) -> IdSet | None:
        """The messages that have a result by the stage's witness, or else by its Workers. None without either."""
        known = self.timeline.evidence
        if known.witness_complete:
            return self.facts[Fact.WITNESSED]
        return self.facts[Fact.PROCESSED] - self.dead.ids if known.workers else None


class Fates:
    """Takes from the messages that the stages owe a result all those that have a known fate. None is unknown."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages, last = stages, stages[-1]
        self._last, self._ledger, self._known = last, last.timeline.ledger, last.timeline.evidence
        owed = last.facts[Fact.CONFIRMED]
        fed = IdSet.union(s.facts[Fact.CONFIRMED] for s in stages if s.timeline.evidence.arrivals_known)
        # Whether each owed message is known to have entered the stages. Otherwise an earlier one may have kept it.
        self.entered = self._known.arrivals_known or (bool(fed) and (last.facts.by_id or fed == owed))
        self.owed = owed & fed if self.entered else owed

        done, dead_ids = last.done or NO_IDS, IdSet.union(stage.dead.ids for stage in stages)
        self._dead_unidentified = sum(stage.dead.unidentified for stage in stages)
        self.dead = len(dead_ids - done) + self._dead_unidentified
        superseded = IdSet.union(stage.facts[Fact.SUPERSEDED] for stage in stages if stage.facts.by_id or stage is last)
        self.without_fate = self.owed - done - dead_ids - superseded
        self.doubtful = len(last.facts[Fact.UNANSWERED] - done - dead_ids - last.facts[Fact.DISCARDED])
        self.discarded, self.unseen = self._discarded_and_unseen()

        backlogs = [stage.timeline.ledger.final_backlog for stage in stages]
        self.waiting = None if None in backlogs else sum(filter(None, backlogs))
        # One message in a later stage may stand for any number of the load's.
        self._holding = [s.timeline for s in stages[1:] if not s.timeline.evidence.arrivals_known]
        self._holding = [stage for stage in self._holding if stage.ledger.final_backlog]
        # A follow-up job that waits for its time is in no backlog, and may yet give a witness its result.
        self._planned = sum(s.timeline.samples[-1].planned for s in stages if s.timeline.samples)
        open_ended = self._holding or (self._planned and self._known.tracks_messages)
        beyond_the_backlog = None if self.waiting is None or open_ended else max(0, self.unseen - self.waiting)
        missing = beyond_the_backlog if self.unseen else 0
        self._compacted = sum(stage.timeline.ledger.superseded_at_most for stage in stages)
        self.superseded_unidentified = min(missing or 0, self._compacted)
        self.superseded = len(superseded & self.owed - done) + self.superseded_unidentified
        self.maybe_swallowed = self.superseded if self._known.witness_complete and any(map(_hides, stages)) else 0
        self.missing = missing and missing - self.superseded_unidentified  # the fewest that are gone
        initial = stages[0].timeline.setup.initial_backlog or 0
        self.others = max(0, initial - self._ledger.foreign) + self.doubtful  # that may be in the backlog

    def gone(self) -> int | None:
        """Returns how many of the unseen messages are proven to be gone. None if none is, and some may be."""
        last, missing = self._last, self.missing
        if self._known.tracks_messages and missing is not None and (self.entered or not missing):
            return missing
        initial = last.timeline.setup.initial_backlog or 0
        by_count = max(0, (last.counters.dropped or 0) - last.dead.total - initial)
        if self._known.arrivals_known:
            return min(missing or 0, by_count) or (0 if missing == 0 or self._framework_accounts_for_all() else None)
        return min(missing or 0, max(by_count, self._taken_and_not_witnessed())) or None

    def lost_ids(self, lost: int | None) -> IdSet | None:
        """Returns the ids of the lost messages, if the facts single out just so many."""
        facts = self._last.facts
        refused = IdSet.union(
            s.facts[Fact.REJECTED] - s.facts[Fact.ACKNOWLEDGED] | s.facts[Fact.GIVEN_UP] for s in self._stages
        )
        if not self._known.tracks_messages:  # then an acknowledged message may well have been processed
            return refused - self._last.dead.ids if len(refused - self._last.dead.ids) == lost else None
        taken = facts[Fact.ACKNOWLEDGED] | facts[Fact.DISCARDED] | facts[Fact.PROCESSED] | facts[Fact.VANISHED]
        candidates = (self.without_fate, self.without_fate & (refused | taken), self.without_fate & refused, NO_IDS)
        return next((ids for ids in candidates if len(ids) == lost and (facts.by_id or not lost)), None)

    def doubt(self) -> str | None:
        """Returns why more messages may be lost than are proven to be."""
        ledger, known, unseen, waiting = self._ledger, self._known, self.unseen, self.waiting
        if not self.owed:
            return "the broker confirmed no message"
        if ledger.witness_behind:
            return "later stages still held messages that the witness could not have seen; a longer drain= would tell"
        if not known.ids and ledger.unknown and ledger.processed + (waiting or 0) < ledger.confirmed + ledger.unknown:
            return (
                f"the messages had no ids, so any of the {ledger.unknown:,} unknown ones could stand in for a lost one"
            )
        if self.without_fate and (copies := sum(stage.dead.published_unidentified for stage in self._stages)):
            return (
                f"{say.counted(copies, 'dead letter')} had neither the queuelag-id header nor a body that the run "
                "sent, so repeats among them could hide a loss; have the consumer pass on either"
            )
        if known.tracks_messages and 0 < len(self.without_fate) < self._dead_unidentified:
            return (
                f"{say.counted(len(self.without_fate), 'message')} had no result, and nothing shows that those are "
                f"among the {self._dead_unidentified:,} dead letters, which have no ids"
            )
        if not unseen or self._framework_accounts_for_all():
            return self.hidden_by_compaction()
        if waiting is None or self._stages[0].timeline.setup.initial_backlog is None:
            return f"{unseen:,} were not seen again, and the broker did not say how many it holds"
        if waiting and self._last.timeline.setup.duplicates_every:
            return f"{unseen:,} were not seen again, and the {waiting:,} in the queue may be copies of others"
        if self._planned and known.tracks_messages:
            planned = say.counted(self._planned, "follow-up job")
            return (
                f"{unseen:,} had no result, which {planned} planned for later may yet give; a longer drain= would tell"
            )
        for stage in reversed(self._holding):
            held = say.counted(stage.ledger.final_backlog or 0, "message")
            return f"{stage.setup.queue} still held {held} at the end; a longer drain= would tell"
        if known.tracks_messages and 0 < self.superseded_unidentified < self._compacted:
            return (
                f"{self.superseded_unidentified:,} were not seen again, and without the queuelag-run and queuelag-id "
                "headers the log does not show whether compaction removed just those"
            )
        if waiting == unseen - self.superseded_unidentified + self.others and not self._taken_without_a_result():
            return self.hidden_by_compaction()
        if not known.tracks_messages:
            how = GIVE_A_WITNESS if known.arrivals_known else cover_it(self._last.timeline)
            return f"nothing witnessed what the consumers processed; {how}"
        if not self.entered:
            return (
                f"{unseen:,} of the load's {ledger.confirmed:,} messages were not seen here, and the harness "
                "cannot tell whether they were to be sent on; to leave this queue out, judge run[queue] for the others"
            )
        return (
            f"{unseen:,} were not seen again, and the {waiting:,} still queued may include "
            "others. An empty queue would tell, which may take a longer drain="
        )

    def hidden_by_compaction(self) -> str | None:
        """Returns why the messages that count as superseded may have been swallowed."""
        if not self.maybe_swallowed:
            return None
        return (
            f"compaction removed {say.counted(self.maybe_swallowed, 'record')} that the witness never saw, and nothing "
            "shows whether a consumer had fetched and swallowed them; the relay would tell, for a Command or Container "
            "with observe=True and messages with the queuelag-run and queuelag-id headers"
        )

    def _discarded_and_unseen(self) -> tuple[int, int]:
        """Returns how many of those without a fate Workers ended without a result, and how many nobody saw again.

        Dead letters without an id stand first for those that Workers gave up. At a stage with retry queues, a message
        that an attempt left without a result may be waiting for the next, so only the counts can show it to be lost.
        """
        stages, last, facts = self._stages, self._last, self._last.facts
        final = [stage for stage in stages if not stage.timeline.setup.retry_queues]
        is_final = not last.timeline.setup.retry_queues
        unwitnessed = facts[Fact.PROCESSED] if self._known.witness_complete and is_final else NO_IDS
        dropped = IdSet.union(stage.facts[Fact.DISCARDED] - stage.facts[Fact.FAILED] for stage in stages)
        ended = self.without_fate & IdSet.union([dropped, unwitnessed, *(s.facts[Fact.DISCARDED] for s in final)])
        discarded = len(ended) - min(self._dead_unidentified, len(ended - dropped))
        # Workers that get no ids have only counted those whose dead letters are known by their bodies.
        moved = max(0, len(last.dead.failed) - last.dead.published)
        discarded += max(0, facts.discarded_unidentified - self._dead_unidentified - moved) if is_final else 0
        explained = discarded + self._dead_unidentified + max(0, facts.processed_unidentified - last.dead.published)
        return discarded, max(0, len(self.without_fate) - explained)

    def _taken_without_a_result(self) -> bool:
        """Whether the backlog, although of the right size, cannot be just the messages that have no result."""
        if not self._known.tracks_messages and (spans := TracedMessages.of(self._last.timeline)) and spans.handled:
            return True  # their group has yet to commit them
        acknowledged = self.without_fate & self._last.facts[Fact.ACKNOWLEDGED]
        return self._known.tracks_messages and len(acknowledged) > self._dead_unidentified + self._ledger.deferred

    def _taken_and_not_witnessed(self) -> int:
        ledger, arrived = self._ledger, self._stages[0].counters.arrived
        if not self._known.witness_complete or arrived is None or self.waiting is None:
            return 0
        ended = self.dead + self.superseded - self.superseded_unidentified + self._compacted
        return max(0, arrived - self.waiting - ended - ledger.processed - ledger.duplicated)

    def _framework_accounts_for_all(self) -> bool:
        ledger, initial = self._ledger, self._last.timeline.setup.initial_backlog
        if not self._known.framework or self.waiting is None or initial is None or len(self._stages) > 1:
            return False
        jobs = self._last.timeline.history.all(Jobs)[-1]
        if (load := last_load_jobs(self._last.timeline)) and load.succeeded >= ledger.confirmed + ledger.unknown:
            return True
        ended = jobs.succeeded + self.dead + self.waiting
        return not jobs.shared and ended == initial + ledger.confirmed + ledger.unknown


def _hides(stage: Stage) -> bool:
    """Whether compaction removed records at a stage, and nothing shows which records its consumers had."""
    timeline, ledger = stage.timeline, stage.timeline.ledger
    seen = timeline.evidence.workers or (ledger.fetches_read and not not_observed(timeline))
    return bool(stage.facts[Fact.SUPERSEDED] or ledger.superseded_at_most) and not seen


def cover_it(stage: Timeline) -> str:
    """Returns the advice for a later stage that no witness covers."""
    rule = "witness={stage: ...} covers that stage and those listed before it"
    return f"{rule}, so name {stage.setup.queue} or a later one"
