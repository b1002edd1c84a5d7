"""Follows one member of a consumer group by its traffic, and notes each change of its state as an event."""

from collections.abc import Iterable

from ....recording.causes import ConsumerEventKind
from ....relay.reading import Activity
from ..clients.client import error_name
from ..clients.library import errors
from .fetches import Fetches

_NOT_A_MEMBER = {
    error.errno for error in (errors.UnknownMemberIdError, errors.FencedMemberEpochError, errors.FencedInstanceIdError)
}


class WireMember:
    def __init__(self, activity: Activity, fetches: Fetches) -> None:
        self._activity, self._fetches = activity, fetches
        self.subscribed = True  # to the run's topic. Any member's joins rebalance the group, but only such are slots
        self._id = ""
        self._state: tuple[ConsumerEventKind, tuple[int, ...]] | None = None
        self._held: set[int] = set()
        self._target: set[int] | None = None

    def heard(self, member_id: str, at: float) -> None:
        """Notes a request that names the member, which may have joined on an earlier connection."""
        self._id = member_id
        self._fetches.slots.heard(self, member_id, at)

    def disconnected(self, at: float) -> None:
        self._fetches.slots.left(self, at, self._id)

    def joining(self, at: float) -> None:
        self._held, self._target = set(), None
        self._enter(ConsumerEventKind.REBALANCING, at)

    def joined(self, partitions: Iterable[int], at: float) -> None:
        self._enter(ConsumerEventKind.JOINED, at, partitions=tuple(sorted(partitions)))

    def left(self, at: float, reason: str = "") -> None:
        self._enter(ConsumerEventKind.LEFT, at, reason)

    def refused(self, code: int, at: float) -> None:
        """Notes the error code of a response. A member that has left is unknown to the group too."""
        if code in _NOT_A_MEMBER and self._state != (ConsumerEventKind.LEFT, ()):
            self._enter(ConsumerEventKind.EVICTED, at, error_name(code))

    def is_to_hold(self, partitions: Iterable[int], at: float) -> None:
        """Under the newer protocol the broker names a target, and the member rebalances until it holds just that."""
        self._target = set(partitions)
        self._reconcile(at)

    def holds(self, partitions: Iterable[int], at: float) -> None:
        self._held = set(partitions)
        self._reconcile(at)

    def _reconcile(self, at: float) -> None:
        if self._target in (None, self._held):  # on a new connection, no target has been seen
            self.joined(self._held, at)
        else:
            self._enter(ConsumerEventKind.REBALANCING, at)

    def _enter(self, kind: ConsumerEventKind, at: float, detail: str = "", partitions: tuple[int, ...] = ()) -> None:
        if self._state != (kind, partitions):
            self._state = (kind, partitions)
            self._fetches.group.rebalances += 1
            self._activity.note(kind, at, detail, partitions)
            if kind == ConsumerEventKind.JOINED and (self.subscribed or partitions):
                self._fetches.slots.joined(self, partitions, at)
            elif kind == ConsumerEventKind.REBALANCING and self.subscribed:
                self._fetches.slots.rebalances(self, at)
            else:
                self._fetches.slots.left(self, at)
