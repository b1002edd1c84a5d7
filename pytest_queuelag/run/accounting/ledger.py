"""Notes the facts about every message at one queue, at three bytes each. analysis/ draws the balance from them."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from ...analysis.evidence.sources import Evidence
from ...arrays import Integers
from ...brokers.columns import unpacked
from ...consumers.work import Outcome
from ...consumers.worker import FOREIGN, Attempt, Row
from ...generator.job import Progress
from ...load.schedule import AnySchedule
from ...recording.causes import Fact
from ...recording.entries import Ledger, Setup
from ...recording.id_sets import NO_IDS, IdSet
from .deliveries import DeliveryLedger
from .flags import OrderCheck, chunks, having, mark
from .timings import TimingBook

CONFIRMED, REJECTED, UNKNOWN, SHED, ABANDONED, ELSEWHERE = (1 << bit for bit in range(6))
ACCEPTED = 1 << 6  # confirmed for any queue of the run
TAKEN, FAILED, PROCESSED, DISCARDED, REPEATED = (1 << bit for bit in range(7, 12))
WITNESSED, WITNESSED_AGAIN, TIMED, EXCUSED = (1 << bit for bit in range(12, 16))  # TIMED stays, where results vanish
ANSWERED = CONFIRMED | REJECTED | UNKNOWN | SHED
DUE_TIMES = 200  # that a recording keeps


class MessageLedger:
    def __init__(self, schedule: AnySchedule) -> None:
        self.timings = TimingBook(schedule)
        self.deliveries = DeliveryLedger(self.timings, schedule.total)
        self.every_attempt, self._retried = False, 0  # as in a DeliveryLedger
        self.confirmed = 0
        self.finished = 0  # attempts that succeeded, duplicates and foreign messages included
        self.failed = self.duplicated = 0
        self._schedule = schedule
        self._state = np.zeros(schedule.total, dtype=np.uint16)
        self._foreign = self._witnessed_again = 0
        self._witnessed_below = 0  # the witness has shown no id from this one on
        self._order = OrderCheck()
        self._nameless_discards = self._issued = 0
        self._tapped: list[tuple[int, float]] = []
        self._compacted, self._kept = 0, unpacked([])
        self._fetched = array("q")

    def published(self, progress: Progress, elsewhere: Sequence[int] = (), accepted: Sequence[int] = ()) -> None:
        """`progress` is this queue's part. `elsewhere` are routed past it, and `accepted` confirmed for any queue."""
        if (short := self._schedule.total - len(self._state)) > 0:  # a locustfile's load has no known size
            self._state = np.pad(self._state, (0, short + len(self._state)))
        self.timings.learn(progress.kinds)
        confirmed, moments = unpacked(progress.confirmed), np.array(progress.confirmed_at)
        self._state[confirmed] |= CONFIRMED
        self.confirmed += len(confirmed)
        for flag, ids in (
            (REJECTED, progress.rejected),
            (UNKNOWN, progress.unknown),
            (ACCEPTED, accepted),
            (SHED, progress.shed),
            (ABANDONED, progress.abandoned),
            (ELSEWHERE, elsewhere),
        ):
            if ids:
                self._state[unpacked(ids)] |= flag
        timed = ~np.isnan(moments)
        self.timings.since_due("publish_latency", confirmed[timed], moments[timed])
        if progress.sent:  # for all that is known, these would have taken longer still
            self.timings.since_due("publish_latency", unpacked(progress.unknown), progress.sent.at, open=True)
        self._issued = progress.issued
        self._time_tapped()

    def handled(self, attempts: Sequence[Row], origin: float) -> None:
        table = np.array(attempts, dtype=np.float64).reshape(-1, len(Attempt._fields))
        ids, outcomes, lanes = (table[:, column].astype(np.int64) for column in (0, 3, 4))
        taken, ended = table[:, 1] - origin, table[:, 2] - origin
        ours, processed = (ids != FOREIGN) & (ids < len(self._state)), outcomes == Outcome.PROCESSED
        discarded = (outcomes == Outcome.GIVEN_UP) | (outcomes == Outcome.DROPPED)
        failed = (outcomes == Outcome.FAILED) | (outcomes == Outcome.GIVEN_UP)
        self.finished += int(processed.sum())
        self.failed += int(failed.sum())
        self._foreign += int((~ours & processed).sum())
        self._nameless_discards += int((~ours & discarded).sum())
        self._state[ids[ours & discarded]] |= DISCARDED
        self._state[ids[ours & failed]] |= FAILED

        new = mark(self._state, ids, ours, TAKEN)
        if self.every_attempt:
            self._retried += int(ours.sum()) - len(new)
            new = np.flatnonzero(ours)
        self.timings.since_due("time_lag", ids[new], taken[new])
        done = ours & processed
        self.timings.durations("handling", ids[done], (ended - taken)[done])
        new = mark(self._state, ids, done, PROCESSED)
        self.duplicated += int(done.sum()) - len(new)
        done[new] = False
        self._state[ids[done]] |= REPEATED
        self._order.add(ids[new], lanes[new])

    def witnessed(self, id: int, at: float) -> None:
        """Notes that the witness has seen one message's result."""
        if 0 <= id < len(self._state):
            if self._state[id] & WITNESSED:
                self._witnessed_again += 1
                self._state[id] |= WITNESSED_AGAIN
            else:
                self._tapped.append((id, at))
            self._state[id] |= WITNESSED
            self._witnessed_below = max(self._witnessed_below, id + 1)

    def witnessed_all(self, ids: Integers, at: float) -> None:
        """Notes a function witness's answer: each id that has a result, as often as it has. It replaces the last."""
        known = ids[(ids >= 0) & (ids < len(self._state))]
        times = np.bincount(known)
        self._witnessed_below = max(self._witnessed_below, len(times))
        self._state[: self._witnessed_below] &= ~np.uint16(WITNESSED | WITNESSED_AGAIN)
        state = self._state[: len(times)]
        self.timings.since_due("end_to_end", np.flatnonzero((times > 0) & (state & TIMED == 0)), at)
        state[times > 0] |= WITNESSED | TIMED
        state[times > 1] |= WITNESSED_AGAIN
        self._witnessed_again = len(known) - int(np.count_nonzero(times))

    def seen_earlier(self, results: Sequence[tuple[int, float]]) -> None:
        """Notes when a function witness first showed results whose ids the run did not know yet."""
        self._tapped += [(id, at) for id, at in results if not self._state[id] & TIMED]
        self._time_tapped()

    def witnessed_count(self, *, routed: bool = True) -> int:
        """Returns how many different messages the witness has shown. With `routed`, only those that came here."""
        not_here = UNKNOWN | REJECTED | ELSEWHERE if routed else 0
        parts = (state for _, state in chunks(self._state[: self._witnessed_below]))
        return sum(int(np.count_nonzero((s & (WITNESSED | TIMED) > 0) & (s & not_here == 0))) for s in parts)

    def compacted(self, count: int, kept: Sequence[int]) -> None:
        """Notes how many records compaction removed ahead of the consumers, and the ids that it did not remove."""
        self._compacted, self._kept = count, unpacked(kept)

    def fetched(self, ids: Iterable[int]) -> None:
        """Notes records of a compacted topic that consumers fetched and committed. None of these was superseded."""
        self._fetched.extend(ids)

    def unwitnessed(self, *, routed: bool = True) -> int:
        return len(having(self._state, CONFIRMED if routed else ACCEPTED, lacking=WITNESSED))

    def awaited(self, dead: IdSet) -> int:
        """Returns how many messages lack a result, without those that are `dead`, were rejected or were given up."""
        missing, answers = having(self._state, CONFIRMED, lacking=WITNESSED), self.deliveries.facts()
        given_up = having(self._state, DISCARDED, lacking=PROCESSED)
        return len(missing - dead - given_up - (answers[Fact.REJECTED] - answers[Fact.ACKNOWLEDGED]))

    def all_acknowledged(self) -> bool:
        return not having(self._state, CONFIRMED) - self.deliveries.facts()[Fact.ACKNOWLEDGED]

    def owe_the_whole_load(self) -> None:
        """Makes this the ledger of a later stage, to which any message of the load may be sent on."""
        self._state &= ~np.uint16(ELSEWHERE)
        self._state |= np.where(self._state & ACCEPTED, np.uint16(CONFIRMED), np.uint16(0))
        self.confirmed = len(having(self._state, CONFIRMED))

    def close(
        self, at: float, setup: Setup, *, witnessed: bool = False, dead: IdSet = NO_IDS, still_queued: int | None = None
    ) -> tuple[Ledger, dict[Fact, IdSet]]:
        """Gives the messages that are still on their way their age so far, and returns the counts and the facts.

        `still_queued` is given if the relay read deliveries. Those count if they explain every other message.
        """
        observed = still_queued is not None and self.deliveries.answered > 0
        observed = observed and self.deliveries.answered >= self.confirmed - (still_queued or 0)
        self._time_tapped()
        facts = self._facts(witnessed, dead)
        # The user's own producer or an earlier stage need not pass our headers on. Then messages can be counted,
        # but not told apart.
        known = Evidence.planned(setup)
        passed_on = setup.producer != "harness" or not known.arrivals_known
        anonymous = passed_on and not having(self._state, TAKEN) and not witnessed
        by_count = max(0, self._foreign - (setup.initial_backlog or 0)) if anonymous else 0
        self._state[facts[Fact.SUPERSEDED].numbers()] |= EXCUSED
        self._time_the_rest(at, time_lag=known.workers and known.arrivals_known and not anonymous, observed=observed)
        ledger = Ledger(
            confirmed=len(facts[Fact.CONFIRMED]),
            rejected=len(facts[Fact.REFUSED]),
            unknown=len(facts[Fact.UNANSWERED]),
            shed=len(having(self._state, SHED)),
            processed=len(facts[Fact.WITNESSED if witnessed else Fact.PROCESSED]) + by_count,
            duplicated=self._witnessed_again if witnessed else self.duplicated,
            out_of_order=self._order.late + self.deliveries.order.late,
            foreign=self._foreign - by_count,
            failing=len(facts[Fact.FAILED]) + self.deliveries.refused,
            acknowledged=self.deliveries.acknowledged if observed else None,
            discarded=self._nameless_discards if anonymous else 0,
            retried=self._retried + self.deliveries.retried,
            fetches_read=bool(self._fetched),
            superseded_at_most=0 if len(self._kept) else self._compacted,
            witnessed=witnessed,
            anonymous=anonymous,
            priorities=self.timings.priorities(self._issued),
        )
        return ledger, facts

    def due_times(self) -> tuple[tuple[int, float], ...]:
        """Returns some ids with their due times, among them the first and the last of each phase."""
        ends = np.cumsum([span.messages for span in self._schedule.spans])
        ids = np.unique([*np.linspace(0, self._schedule.total - 1, DUE_TIMES).round(), *ends, *(ends - 1)])
        ids = ids[(ids >= 0) & (ids < self._schedule.total)].astype(np.int64)
        return tuple(zip(ids.tolist(), self._schedule.due(ids).round(4).tolist(), strict=True))

    def _facts(self, witnessed: bool, dead: IdSet) -> dict[Fact, IdSet]:
        flags = {
            Fact.CONFIRMED: CONFIRMED,
            Fact.UNANSWERED: UNKNOWN,
            Fact.REFUSED: REJECTED,
            Fact.PROCESSED: PROCESSED,
            Fact.FAILED: FAILED,
            Fact.DISCARDED: DISCARDED,
            Fact.WITNESSED: WITNESSED,
            Fact.DUPLICATED: WITNESSED_AGAIN if witnessed else REPEATED,
        }
        facts = {fact: having(self._state, flag) for fact, flag in flags.items()} | self.deliveries.facts()
        facts[Fact.VANISHED] = having(self._state, TIMED, lacking=WITNESSED | ELSEWHERE)
        facts[Fact.SUPERSEDED] = self._superseded(dead)
        return facts

    def _superseded(self, dead: IdSet) -> IdSet:
        """Returns the messages that nobody saw again and that compaction may have kept from the consumers.

        Any more than compaction removed ahead of the consumers had been passed over, or were deleted, and are lost.
        """
        if not len(self._kept):
            return NO_IDS
        gone = having(self._state, CONFIRMED, lacking=TIMED | PROCESSED | DISCARDED) - dead
        had = np.append(self._kept, np.array(self._fetched, dtype=np.int64))
        kept = IdSet.of(had[(had >= 0) & (had < len(self._state))])
        return IdSet.of((gone - kept).numbers(self._compacted))

    def _time_tapped(self) -> None:
        ids = unpacked([id for id, _ in self._tapped])
        self.timings.since_due("end_to_end", ids, np.array([at for _, at in self._tapped]))
        self._state[ids] |= TIMED
        self._tapped = []

    def _time_the_rest(self, at: float, *, time_lag: bool, observed: bool) -> None:
        due = self._schedule.due_by(at)
        tapped = any((state & TIMED).any() for _, state in chunks(self._state))
        for first, state in chunks(self._state):
            owed = state[: max(0, due - first)]
            unanswered = owed & (ANSWERED | ELSEWHERE) == 0
            expected = (unanswered | (owed & (CONFIRMED | ABANDONED) > 0)) & (owed & EXCUSED == 0)
            self.timings.since_due("publish_latency", first + np.flatnonzero(unanswered), at, open=True)
            if time_lag:
                self.timings.since_due(
                    "time_lag", first + np.flatnonzero(expected & (owed & TAKEN == 0)), at, open=True
                )
            if observed:
                unanswered_ids = self.deliveries.unanswered(first + np.flatnonzero(expected))
                self.timings.since_due("began", unanswered_ids, at, open=True)
                self.timings.since_due("answered", unanswered_ids, at, open=True)
            if tapped:
                self.timings.since_due(
                    "end_to_end", first + np.flatnonzero(expected & (owed & TIMED == 0)), at, open=True
                )
