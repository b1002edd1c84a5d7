"""A Celery queue on RabbitMQ."""

from ...brokers.clients import JobReader
from ...brokers.message import Message
from ...brokers.queue import Queue
from ...brokers.rabbitmq.clients.admin import RabbitAdmin
from ...brokers.rabbitmq.clients.job_kind import JobKind
from ...recording.causes import Remedy
from .rabbitmq_transport import RabbitTransport
from .reader import WORKER_ENVIRONMENT, CeleryReader
from .remedies import POOL_REMEDIES
from .tally import TaskTally
from .task import TASK_NAME, Task


class CeleryOnRabbit(JobKind):
    backlog = "ready + unacknowledged + running"
    remedies = {  # noqa: RUF012
        **POOL_REMEDIES,
        Remedy.PLANNED_JOBS: (
            "On RabbitMQ 4 and on quorum queues, Celery cannot raise its prefetch for a task with an ETA or countdown. "
            "Send such tasks to a queue with workers of its own, or raise worker_prefetch_multiplier."
        ),
    }
    needs_task = TASK_NAME
    url_variables = ("CELERY_BROKER_URL",)
    environment = WORKER_ENVIRONMENT
    on_plain_queues = True

    def encode(self, message: Message, run: str, number: int) -> Message:
        headers, body = Task(self.queue, self.task, self.job_options).call(message.body, run, number)
        headers |= message.all_headers
        properties = {"content_type": "application/json", "content_encoding": "utf-8", "correlation_id": headers["id"]}
        properties = {**message.properties, **properties}
        return Message(body, key=message.key, headers=headers, priority=message.priority, properties=properties)

    @staticmethod
    def job_reader(admin: RabbitAdmin, queue: Queue, run: str) -> JobReader:
        """Returns a reader of Celery's events. It gives no outcomes if the consumers are not Celery workers."""
        tally = TaskTally(run, queue.name, ours=queue.ours, dead_letters=queue.dead_letter_copies is not None)
        private = not queue.cluster.shape.foreign
        return CeleryReader(lambda: RabbitTransport(admin), queue.name, tally, private_broker=private)
