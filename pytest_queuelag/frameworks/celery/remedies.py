"""The remedies of findings that name Celery's own settings, on either broker."""

from ...recording.causes import Remedy

POOL_REMEDIES = {
    Remedy.IDLE_POOL: (
        "The worker holds the tasks back. Look at their rate_limit, which counts for each worker, and at what a new "
        "pool process does before its first task."
    ),
    Remedy.NO_RESULT: (
        "Celery acknowledges a task that raises, also when its retries are used up. Look for such errors in the log, "
        "and for one that the task catches. Let the retries outlast an outage, with retry_backoff and max_retries."
    ),
    Remedy.ACK_AFTER_WORK: "Set task_acks_late, so that a task is acknowledged only when it has run.",
    Remedy.RECYCLING: "Raise worker_max_tasks_per_child or worker_max_memory_per_child, or start each process faster.",
}
