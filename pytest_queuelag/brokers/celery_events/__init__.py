"""The outcomes of Celery's tasks, from its workers' events. Each broker supplies a Transport."""

from .reader import CONTROL_EXCHANGE, EVENT_EXCHANGE, WORKER_ENVIRONMENT, CeleryReader, Received
from .tally import TaskTally, task_id_prefix

__all__ = [
    "CONTROL_EXCHANGE",
    "EVENT_EXCHANGE",
    "WORKER_ENVIRONMENT",
    "CeleryReader",
    "Received",
    "TaskTally",
    "task_id_prefix",
]
