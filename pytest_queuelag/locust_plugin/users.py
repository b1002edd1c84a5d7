"""The locust users for people's own locustfiles."""

import os
import time
from argparse import Namespace
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import ClassVar

import gevent
from locust import User

from ..analysis.verdict import Check
from ..brokers.message import Body, Message
from ..load.messages import Messages
from ..load.phases import Phase
from ..load.refusals import RefusalPolicy
from ..load.response_ids import FromResponse
from .shared_publisher import shared_publisher

PUBLISH = "PUBLISH"  # the request type in locust's statistics
Phases = Phase | Sequence[Phase]


def stand_by(_: User) -> None:
    """The only task of a user with a `load`. It sleeps, since the pacer sends the load."""
    gevent.sleep(0.5)


class QueueUser(User):
    """A locust user for whichever broker the host names. Give it either a `load`, or tasks that call `publish`.

    A load is open-loop, and is sent whatever the number of users. Tasks keep locust's own, closed-loop pace.
    """

    abstract = True
    broker: ClassVar[str | None] = None
    load: ClassVar[Phases | Callable[[Namespace], Phases] | None] = None
    messages: ClassVar[Messages | None] = None
    on_refusal: ClassVar[RefusalPolicy | None] = None
    witness: ClassVar[Callable[[], Iterable[Hashable]] | None] = None  # any other user class may have these two too
    ids: ClassVar[Callable[[int], Hashable] | FromResponse | None] = None
    # The defaults of the options with these names:
    queue: ClassVar[str] = ""
    group: ClassVar[str] = ""
    queue_options: ClassVar[str] = ""
    expect: ClassVar[Sequence[Check]] = ()
    confirm_timeout: ClassVar[float] = 30.0

    def __init_subclass__(cls) -> None:
        if cls.load is not None and not cls.tasks:
            cls.tasks = [stand_by]

    @property
    def url(self) -> str:
        """The broker's URL. `host` has it without its password, since locust shows that in its pages."""
        return os.environ.get("QUEUELAG_URL") or self.host or ""

    def publish(self, message: Message | Body, queue: str | None = None) -> bool:
        """Send one message, by default to the run's queue. Returns whether the broker confirmed it."""
        return self._publish(message, queue or os.environ.get("QUEUELAG_QUEUE") or self.queue, None)

    def _publish(self, message: Message | Body, name: str, exchange: str | None) -> bool:
        message = message if isinstance(message, Message) else Message(message)
        began = time.perf_counter()
        problem = shared_publisher(self.url, name, exchange, os.environ.get("QUEUELAG_OPTIONS", "{}")).send(
            message, self.confirm_timeout
        )
        self.environment.events.request.fire(
            request_type=PUBLISH,
            name=exchange or name,
            response_time=(time.perf_counter() - began) * 1000,
            response_length=len(message.body),
            exception=problem,
            context=self.context(),
        )
        return problem is None


class RabbitMQUser(QueueUser):
    """A locust user for amqp:// and amqps:// hosts."""

    abstract = True
    broker = "rabbitmq"

    def publish_to_exchange(self, exchange: str, routing_key: str, message: Message | Body) -> bool:
        """Send one message to an exchange. Returns whether the broker confirmed it."""
        return self._publish(message, routing_key, exchange)


class KafkaUser(QueueUser):
    """A locust user for kafka:// and kafkas:// hosts."""

    abstract = True
    broker = "kafka"
