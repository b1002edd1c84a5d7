"""Chooses the words of a remedy: the broker's own, which name its settings, or else neutral ones."""

from ...recording.causes import Remedy
from ...recording.entries import Setup

NEUTRAL = {
    Remedy.ACK_TIMEOUT: (
        "A message stayed unacknowledged for longer than the broker allows. Lower the prefetch, or raise that timeout "
        "above the time that a full prefetch takes."
    ),
    Remedy.POLLING: "Subscribe, with a prefetch of {prefetch}.",
    Remedy.POLLING_CALL: "polling",
    Remedy.SLOW_POLLS: "Take fewer records in a poll, or allow more time between polls than one batch takes.",
    Remedy.EVICTED: (
        "Let the client send heartbeats while a handler works, or raise the session timeout above the time that one "
        "batch takes."
    ),
    Remedy.GROUP_NOT_LEFT: "Close the consumer on SIGTERM. Otherwise it keeps its partitions until its session ends.",
    Remedy.OTHER_MEMBERS: (
        "A consumer that ends without leaving its group keeps its partitions until its session ends, "
        "and a running one never gives them up. Stop any other consumer of the group, close yours on SIGTERM, "
        "lower its session timeout, or give the test a group of its own."
    ),
    Remedy.OPEN_TRANSACTION: "The consumer is not at fault. Have the producer commit or abort sooner.",
    Remedy.PARTITION_ADDED: "It was added during the run. Have the client look for new partitions more often.",
    Remedy.COMMIT_PER_MESSAGE: "Take several messages at a time, and acknowledge them with one request.",
    Remedy.FETCH_WAITS: "Have a fetch return as soon as there is a record, or shorten its longest wait.",
    Remedy.STARTED_AT_THE_END: "Have a group without a commit start at the beginning of the log.",
    Remedy.COMMIT_ON_REVOKE: "Commit what is done when partitions are taken away, and before closing the consumer.",
    Remedy.PLANNED_JOBS: "Send such jobs to a queue with workers of its own, or raise the prefetch above their number.",
    Remedy.NOT_ASKING: "Look for a sleep between polls, or for another queue that the same threads serve first.",
    Remedy.NEVER_ADVANCES: "Mark each record as done, so that the next fetch begins after it, and commit.",
    Remedy.IDLE_POOL: "Something in the worker holds the jobs back, such as a rate limit. Raise or remove that.",
    Remedy.RECYCLING: "Let each process run more jobs before it is replaced, or make it start faster.",
    Remedy.STALLED_JOBS: "Let the worker renew its locks while a job runs, or make them outlast the longest job.",
    Remedy.ACK_AFTER_WORK: (
        "Acknowledge each message only when its result is stored, and turn off automatic acknowledgement."
    ),
    Remedy.NEVER_FETCHES: "Look in the client's debug log for what follows the rebalance.",
    Remedy.NO_RESULT: (
        "The consumer acknowledges or commits messages whose work it has not done. Look for an error that it catches, "
        "messages that it polls and throws away, or a buffer that it clears while more arrive."
    ),
    Remedy.PUT_BACK: "Set that timeout above the longest time for which a worker holds a job.",
}


def remedy_for(setup: Setup, code: Remedy) -> str:
    return setup.remedies.get(code) or NEUTRAL[code]
