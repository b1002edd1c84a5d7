"""Tells a run's own consumers from the other members of their consumer group."""

import math
import time
from contextlib import suppress

from ..analysis.diagnosis.remedies import NEUTRAL
from ..brokers.clients import Departures, Group, GroupReader, Member
from ..brokers.queue import Queue
from ..errors import BrokerError, HarnessError
from ..recording.causes import Remedy
from ..waiting import wait_for

READ_TIMEOUT = 30.0
SESSION_WAIT = 60.0  # for a dead member to be removed; most clients have a session timeout of 45 s
# Under Kafka's newer protocols the first thread of a program gets every partition at once, and handing some over to the
# next takes up to two heartbeats of 5 s. The Java client may then fetch only at its next poll, 5 s later in Spring.
SETTLING = 2.0  # seconds for which the members and their partitions must have been the same
FIRST_FETCH = 7.0  # the same while a member has yet to fetch, which a paused one never does


class Membership:
    """Tracks which members of a consumer group belong to this run's consumers.

    It is made before those start, so any member that the group has by then is someone else's. The broker does not say
    which process a member belongs to, so when some of the run's consumers end, the same share of their members is taken
    to be dead. A static member that takes over an instance id gets a new member id.
    """

    def __init__(self, queue: Queue, reader: GroupReader) -> None:
        self._queue = queue
        self._reader = reader
        self._advice = queue.traits.remedies.get(Remedy.OTHER_MEMBERS) or NEUTRAL[Remedy.OTHER_MEMBERS]
        self._earlier = {member.id for member in self._first_reading().members}
        self._rebalancing = False  # whether that alone kept the consumers from being attached, at the last reading
        self._departures = Departures(self._earlier)  # of new members, while the consumers are waited for
        self._ours: set[str] = set()  # the members of the consumers that were last attached
        self._attached = 0  # the number of those consumers
        self._members: frozenset[Member] = frozenset()  # at the last reading
        self._changed = -math.inf  # when a reading last showed other members or partitions
        self._alive = 0  # how many of those consumers have not ended
        self._before_more: set[str] | None = None  # the members when more consumers were started beside those

    @classmethod
    def of(cls, queue: Queue) -> "Membership | None":
        """Returns the Membership of the queue's group, or None if the broker does not assign partitions to members."""
        reader = queue.group_reader()
        return None if reader is None else cls(queue, reader)

    @property
    def may_have_dead(self) -> bool:
        return bool(self._earlier) or self._alive < self._attached

    @property
    def had_members(self) -> bool:
        return bool(self._earlier)

    @property
    def unsettled(self) -> bool:
        """Whether the group is rebalancing, or has lost a new member while the consumers were waited for."""
        return self._rebalancing or bool(self._departures.count)

    def await_start_offsets(self) -> None:
        """Waits until the group's start can be committed, which the broker refuses while the group has members."""
        if self._earlier:
            what = f"the members that the group {self._queue.group!r} had before this run to leave it"
            try:
                wait_for(what, self._queue.commit_start, timeout=2 * SESSION_WAIT, interval=0.25)
            except BrokerError as error:
                raise HarnessError(f"{error}. {self._advice}") from None

    def ending(self, count: int) -> None:
        """Notes that `count` consumers are about to be stopped, or have just exited."""
        if count and self._alive and self._alive == self._attached:
            with suppress(BrokerError):  # a consumer may have added members since it attached
                if (group := self._reader.read()).stable:
                    self._ours |= {member.id for member in self._own(group)}
                    self._ours &= {member.id for member in group.members}
                    self._departures = Departures(self._earlier | self._ours)
        self._alive = max(0, self._alive - count)

    def keeping(self, count: int) -> None:
        """Notes that there will be `count` consumers. The newest are stopped, and may never have been attached."""
        if count > self._alive > 0 and self._before_more is None:
            self._before_more = set(self._ours)
            with suppress(BrokerError):
                self._before_more |= {member.id for member in self._reader.read().members}
        self.ending(max(0, self._alive - count))

    def obstacle(
        self, count: int, *, may_stay_out: bool = False, programs: bool = False, fetching: bool = True
    ) -> str | None:
        """Why `count` consumers do not yet hold all the partitions, or None if they do.

        `may_stay_out` allows for programs that assign their own partitions, and so never join the group.
        `programs` may have any number of members each. The wait for them ends if they keep dropping out of the group,
        so that the run can show that. `fetching` is False while a member is known not to have begun on its partitions.
        A group that cannot be read raises a BrokerError.
        """
        group, name = self._reader.read(), f"the group {self._queue.group!r}"
        own, self._rebalancing = self._own(group), False
        self._departures.note(group)
        if self._members != frozenset(group.members):
            self._members, self._changed = frozenset(group.members), time.monotonic()
        earlier = [m for m in group.members if m.id in self._earlier and (m.partitions or not group.stable)]
        if earlier:
            clients = ", ".join(sorted(member.client for member in earlier)[:3])
            return f"{name} still has {len(earlier)} member(s) from before this run ({clients}). {self._advice}"
        old = [member for member in group.members if member.id in self._ours]
        dead = len(old) - math.ceil(len(self._ours) * self._alive / self._attached) if old else 0
        if dead > 0:
            return f"{name} still has {dead} member(s) of consumers that have ended. {self._advice}"
        if not (programs and self._departures.count > count):  # then one of them has dropped out twice
            if not group.stable:
                self._rebalancing = True
                return f"{name} is rebalancing"
            joined = len(own)
            if programs and self._before_more is not None:  # one program's threads do not stand for another program
                joined = self._alive + sum(member.id not in self._before_more for member in own)
            if (joined := min(joined, len(own))) < count and not may_stay_out:
                return f"{name} has {joined} of them as members"
            if own and (free := group.unassigned(self._queue.partitions or 0)):
                return f"no member of {name} holds the partitions {free[:20]}"
            if programs and group.epoch and time.monotonic() - self._changed < (SETTLING if fetching else FIRST_FETCH):
                self._rebalancing = True
                return f"the assignment of {name} has not settled"
        self._ours, self._attached, self._alive = {member.id for member in own}, count, count
        self._departures, self._before_more = Departures(self._earlier | self._ours), None
        return None

    def close(self) -> None:
        self._reader.close()

    def _own(self, group: Group) -> list[Member]:
        return [member for member in group.members if member.subscribed and member.id not in self._earlier]

    def _first_reading(self) -> Group:
        try:
            return wait_for(f"the members of the group {self._queue.group!r}", self._reader.read, timeout=READ_TIMEOUT)
        except BrokerError:
            self.close()
            raise
