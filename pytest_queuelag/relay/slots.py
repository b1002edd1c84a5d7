"""Times the slots of one copy of a program. At each moment a slot is busy, in one wait, idle or detached."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from ..recording.causes import Wait
from ..recording.entries import SlotTraffic

MOST_SLOTS = 64  # that are reported for one copy. The last stands for all further ones
RETURNS_WITHIN = 1.0  # seconds after a slot's end in which a new connection is taken to be that slot's
IN_A_ROW = 3  # commits, one after another, that show that the client waits for each
FEW = 10  # the most messages for each of those commits

BUSY, IDLE, DETACHED = "busy", "idle", "detached"
_COUNTS = ("held", "finished", "repeated", "commits", "polls", "empty_polls")


class Slot:
    """One slot's clock and counts. The counts are those of `SlotTraffic`."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.held = self.finished = self.repeated = self.commits = self.polls = self.empty_polls = 0
        self.partitions: tuple[int, ...] = ()
        self.yet_to_fetch = False
        self.attached = False
        self.state = DETACHED
        self.released: float | None = None  # once its number is free, when it was last seen
        self.blocked: tuple[Hashable, Wait] | None = None  # a request that it waits for. This overrules its state
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._since = 0.0

    def enter(self, state: str, at: float) -> None:
        self.advance(at)
        self.state = state

    def advance(self, at: float) -> None:
        if at > self._since:
            self.seconds[self.blocked[1] if self.blocked else self.state] += at - self._since
            self._since = at


class Slots:
    def __init__(self, consumer: int) -> None:
        self.unread = False
        self._consumer = consumer
        self._slots: list[Slot] = []
        self._waiting: dict[Hashable, Slot] = {}  # by request
        self._guessed: set[Hashable] = set()  # the requests whose slot the wire does not show
        self._folded: defaultdict[str, float] = defaultdict(float)  # the mean seconds of the slots from MOST_SLOTS on

    def __len__(self) -> int:
        return min(MOST_SLOTS, len(self._slots))

    def take(self, at: float) -> Slot:
        """Returns the free slot with the lowest number, or a new one."""
        free = [slot for slot in self._slots if slot.released is not None]
        if not (slot := min(free, key=lambda slot: slot.blocked is not None, default=None)):
            self._slots.append(slot := Slot(len(self._slots) + 1))
        slot.enter(IDLE, at)
        slot.attached, slot.released = True, None
        return slot

    def release(self, slot: Slot, at: float) -> None:
        slot.enter(DETACHED, at)
        slot.attached, slot.released, slot.held, slot.partitions = False, at, 0, ()

    def begin_wait(self, request: Hashable, wait: Wait, at: float, slot: Slot | None = None) -> Slot | None:
        """Notes that a slot waits for the answer to a request, and returns it. By default it is the likeliest."""
        if request in self._waiting:
            return self._waiting[request]
        if slot and slot.blocked:
            self.end_wait(slot.blocked[0], at)
        if chosen := slot or self._likeliest(at):
            chosen.advance(at)
            chosen.blocked, self._waiting[request] = (request, wait), chosen
            if not slot:
                self._guessed.add(request)
        return chosen

    def end_wait(self, request: Hashable, at: float) -> None:
        if slot := self._waiting.pop(request, None):
            slot.advance(at)
            slot.blocked, slot.released = None, None if slot.released is None else at
            self._guessed.discard(request)

    def went_on(self, slot: Slot, at: float) -> None:
        """Notes that a slot has acted. A wait that was only guessed to be its own is then another's, or nobody's."""
        if slot.blocked and slot.blocked[0] in self._guessed:
            (request, wait), other = slot.blocked, self._likeliest(at)
            self.end_wait(request, at)
            if other:
                self.begin_wait(request, wait, at, other)
                self._guessed.add(request)

    def totals(self, now: float) -> list[SlotTraffic]:
        """The totals so far, with `at` left at 0."""
        for slot in self._slots:
            slot.advance(now)
        found = [self._entry([slot], slot.seconds) for slot in self._slots[: MOST_SLOTS - 1]]
        if further := self._slots[MOST_SLOTS - 1 :]:
            for slot in further:
                for state, seconds in slot.seconds.items():
                    self._folded[state] += seconds / len(further)
                slot.seconds.clear()
            found.append(self._entry(further, self._folded))
        return found

    def _likeliest(self, at: float) -> Slot | None:
        """The slot that opens or closes a connection: one that has just let go of its own, or else one at work."""
        free = [slot for slot in self._slots if not slot.blocked]
        last = max(free, key=lambda slot: -math.inf if slot.released is None else slot.released, default=None)
        if last and last.released is not None and at - last.released < RETURNS_WITHIN:
            return last
        return next((slot for state in (BUSY, IDLE) for slot in free if slot.state == state), None)

    def _entry(self, slots: Sequence[Slot], seconds: defaultdict[str, float]) -> SlotTraffic:
        counts: dict[str, Any] = Counter()
        for slot in slots:
            for name in _COUNTS:
                counts[name] += getattr(slot, name)
        return SlotTraffic(
            consumer=self._consumer,
            slot=slots[0].number,
            stands_for=len(slots),
            unread=self.unread,
            attached=any(slot.attached for slot in slots),
            partitions=tuple(sorted(number for slot in slots for number in slot.partitions)),
            yet_to_fetch=any(slot.yet_to_fetch for slot in slots),
            busy=round(seconds[BUSY], 3),
            idle=round(seconds[IDLE], 3),
            waits={wait.value: spent for wait in Wait if (spent := round(seconds[wait], 3))},
            **counts,
        )


class Commits:
    """Times a slot's commits as waits, once the wire shows that it sends each only when the last is answered."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._unanswered = self._in_a_row = 0
        self._sent = self._answered = 0.0  # the latest of each

    def sent(self, slot: Slot, messages: int, at: float) -> None:
        """A timer also commits a few messages at a time, but leaves longer between commits than each takes."""
        slot.commits += 1
        close = messages <= 1 or (messages <= FEW and at - self._answered <= self._answered - self._sent)
        self._in_a_row = self._in_a_row + 1 if close and not self._unanswered else 0
        self._unanswered, self._sent = self._unanswered + 1, at
        if self._in_a_row >= IN_A_ROW and slot.state != DETACHED:
            self._slots.begin_wait(self, Wait.COMMIT, at, slot)
        else:
            self._slots.end_wait(self, at)

    def answered(self, at: float) -> None:
        self._unanswered, self._answered = max(0, self._unanswered - 1), at
        self._slots.end_wait(self, at)

    def overtaken(self, at: float) -> None:
        """Notes that the slot asks for more messages. If a commit is unanswered, it does not wait for those."""
        if self._unanswered:
            self._in_a_row = 0
            self._slots.end_wait(self, at)
