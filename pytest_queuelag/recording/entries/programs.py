"""What the run saw of each copy of a user's program."""

from .base import Tagged
from .jobs import JobError


class Relayed(Tagged, frozen=True, kw_only=True):
    """A report of the relay itself."""

    at: float
    cpu: float  # seconds used
    waited: float = 0.0  # seconds for which it was ready to forward, and had no core
    stood_still: float | None = None  # seconds by which its own timer was late. Earlier releases did not record it


class Traffic(Tagged, frozen=True, kw_only=True):
    """What the relay has seen of one copy of a program. There is a new entry only when something has changed."""

    at: float = 0.0
    consumer: int  # its number, from 1, as in the name of its log
    connects: int = 0
    channels: int = 0  # that it has opened
    # At this moment:
    connections: int = 0
    subscriptions: int = 0  # to this queue
    prefetch: int = 0  # over all of those; 0 is no limit
    held: int = 0  # delivered, and not yet answered
    passed_over: int = 0  # held for long, while later ones have been answered
    # Messages:
    delivered: int = 0
    redelivered: int = 0
    auto_acked: int = 0
    acknowledged: int = 0
    requeued: int = 0
    rejected: int = 0
    published: int = 0
    came_back: int = 0  # that it got after a consumer of this queue had had them, and had published them again
    most_returns: int = 0  # of one of those
    most_returned: int | None = None  # that message's id
    # Each of these two has the first 64 names at most:
    other_queues: dict[str, str] = {}  # the other queues or topics that it has read, each with its group, or else ""
    published_to: dict[str, int] = {}  # messages by topic, by exchange, or by queue for the default exchange
    # Seconds:
    busy: float = 0.0  # in which it held any message
    held_seconds: float = 0.0  # for which it held messages, summed over those
    work: float = 0.0  # the same from when it began each, as estimated
    rejected_work: float = 0.0  # the part of that on messages which it then rejected
    # In a consumer group:
    fetched: dict[int, int] = {}  # by partition, the offset that it last asked for
    reread: dict[int, tuple[int, int]] = {}  # by partition, the offset that it last went back to, and how often
    commits: int = 0  # that it sent for the run's group
    default_commit_interval: float = 0.0  # seconds, if its client id names a framework that commits rarely
    fetch_min_bytes: int = 0  # of its latest fetch that asked for more than one
    fetch_max_wait: float = 0.0  # seconds, of the same fetch
    skipped_at_start: int = (
        0  # unread records of the run before the end of the log, where it began for lack of a commit
    )
    rewound: dict[int, int] = {}  # records that it went back over after a rebalance, by the copy that had fetched them
    other_group: str = ""  # another group with which it reads this topic
    # Offsets that its commits have passed:
    skipped: int = 0  # after a seek, without their records having reached the program's code
    maybe_skipped: int = 0  # that it had fetched before such a seek. The wire does not show which it had processed
    retried: int = 0  # to which it had rewound twice or more. The wire does not show how the last attempt ended
    retried_at: tuple[tuple[int, int], ...] = ()  # the partitions and offsets of the first of those


class Usage(Tagged, frozen=True, kw_only=True):
    """One copy of a program, with the processes that it started. Consumer 0 is the threads of Workers(handler=)."""

    at: float
    consumer: int
    cpu: float  # seconds used
    memory: int  # resident bytes at this moment
    # Whether these processes have been seen to hold a connection to the broker. If they never do, they are only a
    # client of whatever does the work, as `docker run` is.
    connected: bool = True
    # Seconds for which its threads were ready to run and had no core, where the kernel tells:
    waited: float = 0.0  # summed over the threads
    waited_most: float = 0.0  # of only the thread that waited most between each two readings
    throttled: float = 0.0  # seconds in periods in which it used up a CPU quota of its own


class ConsumerEvent(Tagged, frozen=True, kw_only=True):
    at: float
    consumer: int
    kind: str
    detail: str = ""
    partitions: tuple[int, ...] = ()  # that it was assigned on joining its group
    timeout: float | None = None  # the seconds that the broker allowed, if it names them for an `ack_timeout`


class SlotTraffic(Tagged, frozen=True, kw_only=True):
    """What the relay has seen of one slot: a channel's consumer, a group's member or a connection that polls.

    There is a new entry only when something has changed. A slot that attaches again takes the lowest free number.
    A copy with over 4 slots reports them less often. A slot is detached for the seconds that are not counted here.
    """

    at: float = 0.0
    consumer: int  # the number of its copy
    slot: int  # from 1, within that copy
    stands_for: int = 1  # slots. The 64th has the sums of the further ones' counts, and the means of their seconds
    # At this moment:
    attached: bool = True  # False without a subscription or a connection, and during a rebalance
    unread: bool = False  # whether the relay has stopped reading one of its copy's connections to the queue
    held: int = 0  # messages that it has got, and has not answered or committed
    partitions: tuple[int, ...] = ()  # that it is assigned
    yet_to_fetch: bool = False  # whether a rebalance is under way, or has given it partitions that it has not asked for
    # Messages:
    finished: int = 0  # that it has acknowledged, rejected for good, committed past or deleted
    repeated: int = 0  # that it got after some slot had had them: redelivered, fetched again or republished
    # Requests:
    commits: int = 0  # of offsets or transactions, or deletions or acknowledgements that have a reply
    polls: int = 0  # by a slot that has no subscription and no group
    empty_polls: int = 0
    # Seconds:
    idle: float = (
        0.0  # in which it was attached, and the wire shows neither work nor a wait: a sleep, or an automatic ack
    )
    busy: float = 0.0  # in which it held any message, and was not in one of these waits
    waits: dict[str, float] = {}  # in which it could not work, because it waited for the broker. By Wait


class LoggedErrors(Tagged, frozen=True, kw_only=True):
    """The most frequent lines in a copy's log that name an exception, up to when it was stopped."""

    at: float
    consumer: int
    errors: tuple[JobError, ...]
