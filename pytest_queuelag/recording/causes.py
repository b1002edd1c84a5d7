"""The kinds of event, fault, drop, refusal and remedy that code acts on. Their values are what a recording holds."""

from enum import StrEnum

from .entries import Setup


class EventKind(StrEnum):
    GENERATOR_DIED = "generator_died"
    WORKERS_DIED = "workers_died"
    RELAY_DIED = "relay_died"
    CONSUMER_EXITED = "consumer_exited"
    SERVICE_EXITED = "service_exited"  # a process of queuelag.service()
    INTERRUPTED = "interrupted"
    STOPPED_EARLY = "stopped_early"
    SCALED = "scaled"
    AUTOSCALING = "autoscaling"  # from here on, a policy sets the number of consumers
    # A deploy or a scale-down asked a consumer to stop, and:
    CONSUMER_STOPPED = "consumer_stopped"  # it ended in time
    STOP_TIMED_OUT = "stop_timed_out"  # it was killed after its stop_timeout
    MONITOR_FAILED = "monitor_failed"
    ATTEMPT_FAILED = "attempt_failed"
    PUBLISH_RAISED = "publish_raised"
    WITNESS_RAISED = "witness_raised"
    REROUTED = "rerouted"  # a change of bindings sent messages of the load to this queue, or past it
    REFUSED = "refused"
    UNKNOWN = "unknown"
    BLOCKED = "blocked"
    UNBLOCKED = "unblocked"


class ConsumerEventKind(StrEnum):
    """What happens to one copy of a user's program."""

    STARTED = "started"
    STOPPED = "stopped"  # by the run, or by itself
    UNREADABLE = "unreadable"  # the relay forwards a connection, a fetch or a commit that it cannot read
    JOINED = "joined"  # it subscribed to the queue, or a rebalance of its group ended for it
    PURGED = "purged"  # it asked the broker to purge or to delete the queue
    # It lost a subscription:
    CUT = "cut"  # by a fault of the test
    CLOSED_BY_CONSUMER = "closed_by_consumer"
    CLOSED_BY_BROKER = "closed_by_broker"
    MISSED_HEARTBEATS = "missed_heartbeats"
    ACK_TIMEOUT = "ack_timeout"
    UNKNOWN_ACK = "unknown_ack"
    CANCELLED = "cancelled"
    # The broker stopped reading its consuming connection, and went on:
    BLOCKED = "blocked"
    UNBLOCKED = "unblocked"
    # In a consumer group:
    REBALANCING = "rebalancing"
    LEFT = "left"
    EVICTED = "evicted"
    COMMIT_FAILED = "commit_failed"
    MEMBERSHIP_UNREAD = "membership_unread"  # the relay cannot read the requests with which it joins and leaves


_K = ConsumerEventKind
DROPS_BY_BROKER = (_K.CLOSED_BY_BROKER, _K.MISSED_HEARTBEATS, _K.ACK_TIMEOUT, _K.UNKNOWN_ACK, _K.CANCELLED)
DEPARTURES = (*DROPS_BY_BROKER, _K.CUT, _K.CLOSED_BY_CONSUMER, _K.LEFT, _K.EVICTED)


class Wait(StrEnum):
    """What a slot waits for while it has nothing to work on."""

    DELIVERY = "delivery"  # the next message, in a subscription, a poll or a blocking read
    FETCH = "fetch"  # a fetch that the broker holds back although it has records, until there are enough bytes
    COMMIT = "commit"  # the answer to a commit, a transaction or a deletion, before it goes on
    CONNECTION = "connection"  # a connection or a channel that it is opening or closing


class Fact(StrEnum):
    """What a recording can say of one message at one stage."""

    # From the publisher:
    CONFIRMED = "confirmed"
    UNANSWERED = "unanswered"
    REFUSED = "refused"  # in its last attempt
    # From Workers:
    PROCESSED = "processed"
    FAILED = "failed"  # in any attempt
    DISCARDED = "discarded"  # acknowledged or given up without being processed
    # From a program's traffic:
    ACKNOWLEDGED = "acknowledged"
    REJECTED = "rejected"  # and not handed back to the queue
    REDELIVERED = "redelivered"  # the broker flagged a delivery of it so
    # From a job framework:
    GIVEN_UP = "given_up"  # failed for good, and not kept
    DEAD = "dead"  # failed for good, and kept by the framework
    # From a witness:
    WITNESSED = "witnessed"  # in its last answer
    VANISHED = "vanished"  # in an earlier answer, and not in the last
    # From others:
    DUPLICATED = "duplicated"  # by the witness, or else by Workers
    SUPERSEDED = "superseded"  # removed by compaction before a consumer had it
    MAY_FAIL = "may_fail"  # the test says so


class FaultKind(StrEnum):
    MEMORY_ALARM = "memory_alarm"
    DISK_ALARM = "disk_alarm"
    QUOTA = "quota"
    KILLED = "killed"
    STOPPED = "stopped"
    FROZEN = "frozen"
    ISOLATED = "isolated"
    ROLLING_RESTART = "rolling_restart"
    CONSUMERS_KILLED = "consumers_killed"
    CONSUMERS_PAUSED = "consumers_paused"
    DEPLOY = "deploy"
    NETWORK_DELAY = "network_delay"
    CONNECTIONS_CUT = "connections_cut"
    DEPENDENCY_DELAYED = "dependency_delayed"
    DEPENDENCY_DOWN = "dependency_down"
    LINK_CUT = "link_cut"
    LINK_DELAYED = "link_delayed"


LINK_FAULTS = (FaultKind.LINK_CUT, FaultKind.LINK_DELAYED)
ALARM_FAULTS = (FaultKind.MEMORY_ALARM, FaultKind.DISK_ALARM)
OUTAGES = (FaultKind.KILLED, FaultKind.STOPPED, FaultKind.FROZEN, FaultKind.ISOLATED, FaultKind.ROLLING_RESTART)
# The faults that take consumers' connections away, or may:
DISCONNECTING = (
    *OUTAGES,
    FaultKind.CONSUMERS_KILLED,
    FaultKind.CONSUMERS_PAUSED,
    FaultKind.CONNECTIONS_CUT,
    FaultKind.DEPLOY,
)


class DropCause(StrEnum):
    """Ways in which messages leave a queue unprocessed. A broker may name others, which are only shown."""

    TTL = "a TTL"
    DROP_HEAD = "drop-head"
    DELIVERY_LIMIT = "a delivery limit"
    CONSUMER_KILLED = "the killing of a consumer"
    FAILED_JOBS = "failures that the job framework reported"
    LOGGED_FAILURES = "failures in the consumer's log"  # only in recordings of 0.2.0


class JobErrorKind(StrEnum):
    """The errors that a job framework knows, and has advice for."""

    WORKER_LOST = "worker_lost"  # the process that ran the job died
    TIME_LIMIT = "time_limit"
    UNKNOWN_JOB = "unknown_job"  # no worker knows its name
    EXPIRED = "expired"
    RETRIES_EXHAUSTED = "retries_exhausted"
    POOL_TIMEOUT = "pool_timeout"  # no connection came free in a pool that the worker's threads share
    STALLED = "stalled"  # its lock ran out while it was running


class Remedy(StrEnum):
    """The advice that a broker may give in its own words, so as to name its settings."""

    ACK_TIMEOUT = "ack_timeout"
    POLLING = "polling"  # "{prefetch}" stands for the prefetch to subscribe with
    POLLING_CALL = "polling_call"  # only the name of the call that fetches one message
    SLOW_POLLS = "slow_polls"
    EVICTED = "evicted"
    GROUP_NOT_LEFT = "group_not_left"
    OTHER_MEMBERS = "other_members"  # for a run that cannot start, because they hold the group's partitions
    OPEN_TRANSACTION = "open_transaction"
    PARTITION_ADDED = "partition_added"
    COMMIT_PER_MESSAGE = "commit_per_message"
    FETCH_WAITS = "fetch_waits"
    STARTED_AT_THE_END = "started_at_the_end"
    COMMIT_ON_REVOKE = "commit_on_revoke"
    PLANNED_JOBS = "planned_jobs"  # jobs that wait for their time fill a consumer's prefetch
    NOT_ASKING = "not_asking"  # a consumer has no message, and does not ask for one
    NEVER_ADVANCES = "never_advances"  # it fetches the same records for ever
    IDLE_POOL = "idle_pool"  # workers have taken jobs, and do not start them
    RECYCLING = "recycling"  # a pool keeps replacing its processes
    STALLED_JOBS = "stalled_jobs"  # workers do not renew the locks of the jobs that they run
    ACK_AFTER_WORK = "ack_after_work"  # a killed consumer took messages along
    NEVER_FETCHES = "never_fetches"  # a member was given partitions, and has not asked for their records
    NO_RESULT = "no_result"  # messages were taken, and the witness has no result for them
    PUT_BACK = "put_back"  # consumers put back the jobs that another has held for too long


def http_reason(status: int) -> str:
    """The reason that is recorded when the user's own producer answers with this status."""
    return f"HTTP {status}"


def is_back_pressure(reason: str, setup: Setup) -> bool:
    """Whether a refusal means that no more is taken for now, and not that an empty queue would have refused too."""
    return reason not in setup.bad_requests and reason not in _BAD_HTTP_REQUESTS


_BAD_HTTP_REQUESTS = {http_reason(status) for status in range(400, 600) if status not in (429, 503, 507)}
