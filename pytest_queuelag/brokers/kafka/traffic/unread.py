"""What a run loses with a Kafka request that the relay cannot read: only what that kind of request carries."""

from ....recording.causes import ConsumerEventKind
from ....relay.reading import Activity
from ..clients import library
from .offsets import GroupOffsets

STREAMS_HEARTBEAT = 88  # the one request of a member with group.protocol=streams

_COMMITS = {library.OffsetCommitRequest.API_KEY, library.TxnOffsetCommitRequest.API_KEY}
_OFFSETS = {library.FetchRequest.API_KEY, *_COMMITS}
_MEMBERSHIP = {
    library.JoinGroupRequest.API_KEY,
    library.SyncGroupRequest.API_KEY,
    library.HeartbeatRequest.API_KEY,
    library.LeaveGroupRequest.API_KEY,
    library.ConsumerGroupHeartbeatRequest.API_KEY,
    STREAMS_HEARTBEAT,
}


def note_unread(activity: Activity, offsets: GroupOffsets, key: int, what: str, at: float) -> None:
    """Notes a request with this API key, or its response. The run's topic can be followed without any other kind."""
    if key in _OFFSETS:
        offsets.complete = False
        activity.commits += key in _COMMITS
        activity.note_once(ConsumerEventKind.UNREADABLE, at, what)
    elif key in _MEMBERSHIP:
        activity.slots.unread = True
        activity.note_once(ConsumerEventKind.MEMBERSHIP_UNREAD, at, what)
