"""Times the members of the run's group in one copy of a program, each as a slot.

A member fetches on other connections than it talks to its group on, so fetches and commits go by their partitions.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from ....recording.causes import Wait
from ....relay.slots import BUSY, DETACHED, IDLE, Commits, Slot, Slots

USUAL_COMMIT_GAP = 5.0  # seconds, as most clients commit by default
MOST_AWAY = 256  # members that have lost their connection


@dataclass
class _Records:
    """The offsets of one partition that the copy has fetched and not committed."""

    position: int
    end: int
    latest: int  # where its latest records began


class MemberSlot:
    def __init__(self, slots: Slots, at: float) -> None:
        self.slot: Slot = slots.take(at)
        self.commits = Commits(slots)
        self.fetches: dict[Hashable, Wait] = {}  # that are under way, by connection
        self.keeps_up = True  # whether its last commit left at most the records of one fetch
        self.owes_since = at  # its last commit, or when it last held nothing
        self.commit_gap = USUAL_COMMIT_GAP

    def update(self, held: int, at: float) -> None:
        """Clients fetch ahead, so a fetch that the broker holds back is a wait only for a member that keeps up."""
        slot = self.slot
        if not slot.held:
            self.owes_since = at
        slot.held = held
        nearly_done = not held or (self.keeps_up and at - self.owes_since < 1.5 * self.commit_gap)
        if not slot.attached:
            slot.enter(DETACHED, at)
        elif nearly_done and Wait.FETCH in self.fetches.values():
            slot.enter(Wait.FETCH, at)
        else:
            slot.enter(BUSY if held else Wait.DELIVERY if self.fetches else IDLE, at)


class MemberSlots:
    """A member is known by its connection to the group. A program that has no member is one slot."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._members: dict[Hashable, MemberSlot] = {}  # by connection, or under None without a group
        self._owners: dict[int, MemberSlot] = {}  # by partition
        self._records: dict[int, _Records] = {}
        self._away: dict[str, tuple[int, ...]] = {}  # by member id, the partitions of one that lost its connection
        self._has_joined = False

    def rebalances(self, connection: Hashable, at: float) -> None:
        member = self._member(connection, at)
        member.slot.attached, member.slot.yet_to_fetch = False, True
        self._update(member, at)

    def joined(self, connection: Hashable, partitions: tuple[int, ...], at: float) -> None:
        self._assign(self._member(connection, at), partitions, at)

    def left(self, connection: Hashable, at: float, member_id: str = "") -> None:
        """Ends a member's slot. With a `member_id` it has only lost its connection, and may go on without joining."""
        if member := self._members.pop(connection, None):
            if member_id and member.slot.attached and len(self._away) < MOST_AWAY:
                self._away[member_id] = member.slot.partitions
            for number in [number for number, owner in self._owners.items() if owner is member]:
                del self._owners[number]
                if member_id not in self._away:
                    self._records.pop(number, None)
            member.slot.yet_to_fetch = False
            self._slots.release(member.slot, at)

    def disconnected(self, at: float) -> None:
        """Notes that the copy has no connection left."""
        self.left(None, at)

    def heard(self, connection: Hashable, member_id: str, at: float) -> None:
        if (partitions := self._away.pop(member_id, None)) is not None and connection not in self._members:
            self.joined(connection, partitions, at)

    def fetching(self, connection: Hashable, partitions: Iterable[int], wait: Wait, at: float) -> None:
        partitions = set(partitions)
        if not self._has_joined and not partitions <= self._owners.keys():
            self._members[None] = alone = self._members.get(None) or MemberSlot(self._slots, at)
            self._assign(alone, tuple(sorted({*partitions, *alone.slot.partitions})), at)
        if member := self._owner(partitions):
            member.fetches[connection] = wait
            member.slot.yet_to_fetch = not member.slot.attached
            self._update(member, at)

    def got(self, partition: int, start: int, end: int, repeated: int) -> None:
        """Notes one partition's part of a fetch's answer. `fetched` must follow."""
        known = self._records.get(partition)
        if not known or start < known.position:
            known = self._records[partition] = _Records(start, end, start)
        elif start > known.end:  # past transactions' markers, or records that it skips or that another member had
            known.position += start - known.end
            known.end = start
        if start < end or start < known.end:
            known.end, known.latest = end, start
        if member := self._owners.get(partition):
            member.slot.repeated += repeated

    def fetched(self, connection: Hashable, partitions: Iterable[int], at: float) -> None:
        owners = {self._owners.get(number) for number in partitions}
        for member in self._members.values():
            if member.fetches.pop(connection, None) or member in owners:
                self._update(member, at)

    def committing(self, offsets: Mapping[int, int], at: float) -> Commits | None:
        """Returns what must be told of the answer."""
        if not (member := self._owner(offsets)):
            return None
        member.commits.sent(member.slot, sum(self._passed(*each) for each in offsets.items()), at)
        return member.commits

    def committed(self, offsets: Mapping[int, int], at: float) -> None:
        for number, offset in offsets.items():
            if passed := self._passed(number, offset):
                self._records[number].position += passed
                if owner := self._owners.get(number):
                    owner.slot.finished += passed
                    owner.commit_gap, owner.owes_since = max(owner.commit_gap, at - owner.owes_since), at
        if member := self._owner(offsets):
            member.keeps_up = all(each.position >= each.latest for each in self._records_of(member))
            self._update(member, at)

    def _passed(self, partition: int, offset: int) -> int:
        known = self._records.get(partition)
        return max(0, min(offset, known.end) - known.position) if known else 0

    def _owner(self, partitions: Iterable[int]) -> MemberSlot | None:
        return next((self._owners[number] for number in partitions if number in self._owners), None)

    def _member(self, connection: Hashable, at: float) -> MemberSlot:
        self._has_joined = True
        self.left(None, at)
        if connection not in self._members:
            self._members[connection] = MemberSlot(self._slots, at)
        return self._members[connection]

    def _assign(self, member: MemberSlot, partitions: tuple[int, ...], at: float) -> None:
        for number in set(member.slot.partitions) - set(partitions):
            if self._owners.get(number) is member:
                del self._owners[number]
                self._records.pop(number, None)
        self._owners |= dict.fromkeys(partitions, member)
        member.slot.attached, member.slot.partitions = True, partitions
        member.slot.yet_to_fetch = bool(partitions)
        self._update(member, at)

    def _records_of(self, member: MemberSlot) -> list[_Records]:
        return [self._records[number] for number in member.slot.partitions if number in self._records]

    def _update(self, member: MemberSlot, at: float) -> None:
        member.update(sum(each.end - each.position for each in self._records_of(member)), at)
