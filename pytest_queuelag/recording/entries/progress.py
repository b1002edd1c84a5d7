"""The running totals of the generator, the workers, a witness and a job framework, and the messages' timings."""

from typing import Literal

from .base import Record, Tagged
from .jobs import JobSlots

OUTCOMES = ("confirmed", "rejected", "unknown", "shed")  # a message that was due ends as one of these


class Sent(Tagged, frozen=True, kw_only=True):
    """The load generator's progress."""

    at: float
    due: int
    sent: int
    confirmed: int
    rejected: int = 0
    unknown: int = 0
    shed: int = 0  # given up unsent, by the producer's own policy
    refusals: int = 0  # unlike `rejected`, this includes attempts that were made again
    reasons: dict[str, int] = {}  # of refusals, and of messages without an answer
    requests: dict[str, int] = {}  # by action, where a broker charges for them
    http_responses: int = 0  # calls of publish= that ended with an HTTP response
    most_in_flight: int = 0
    throttled: float = 0.0  # seconds for which brokers told us to pause
    yielded: float = 0.0  # seconds in which due messages waited by the producer's own policy
    bytes: int = 0  # of the bodies sent
    late: int = 0  # sent late although the broker had room
    held: float = 0.0  # seconds in which due messages waited for the broker
    cpu: float = 0.0  # CPU seconds used
    stall: float = 0.0  # the longest pause since the previous entry


class Worked(Tagged, frozen=True, kw_only=True):
    """The progress of consumers that the harness runs itself."""

    at: float
    workers: int
    processed: int
    repeated: int = 0  # times that a message was processed again, which `processed` leaves out
    failed: int = 0  # attempts
    busy: float = 0.0  # worker-seconds spent on messages
    slip: float = 0.0  # worker-seconds that simulated workers lost for want of CPU


class Witnessed(Tagged, frozen=True, kw_only=True):
    """One reading of a witness."""

    at: float
    processed: int  # different messages of the load
    polled: bool = False  # whether the witness is asked now and then, so that a result is seen only at a reading


class LoadJobs(Record, frozen=True, kw_only=True):
    """The load's own jobs, told by id from the others on their queue, such as the follow-ups that they send."""

    started: int = 0
    ended: int = 0  # succeeded, or failed for good
    succeeded: int = 0
    failed: int = 0  # attempts
    follow_ups: int = 0  # the other jobs that their workers have finished


class Jobs(Tagged, frozen=True, kw_only=True):
    """What a job framework has reported since the run began."""

    at: float
    succeeded: int
    failed: int = 0  # attempts
    stalled: int = 0  # times that the framework took a running job from its worker, which had not renewed its lock
    shared: bool = False  # whether the counts may include other jobs than those of the load
    load: LoadJobs | None = None
    slots: JobSlots | None = None


# A program's time lag lies between two waits: until the earliest and the latest moment at which work can have begun.
TIME_LAG_BOUNDS = ("began", "answered")
# A job framework also times its failed attempts, and the jobs that may have come from its workers' other queues.
TimingKind = Literal[
    "time_lag",
    "publish_latency",
    "handling",
    "end_to_end",
    "began",
    "answered",
    "failed_attempt",
    "other_job",
    "span_lag",
    "span_handling",
]


class Timings(Tagged, frozen=True, kw_only=True):
    """A sparse histogram over messages of one phase that were due from `due` to `due + width`."""

    kind: TimingKind
    phase: int
    due: float
    width: float
    buckets: tuple[int, ...]
    counts: tuple[int, ...]
    open: bool = False  # these had not ended when the run did: the values are ages so far
    type: str | None = None
    priority: int | None = None
    by_framework: bool = False  # then `type` is the name of the task, and `due` is when the attempts began
