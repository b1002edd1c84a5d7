"""Makes, finds and removes SQS queues."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ... import arguments
from ...errors import BrokerError, UsageError
from ...waiting import wait_for
from ..node import BaseCluster
from ..shape import config_texts
from ..topology import Topology, name_taken, nothing_to_attach
from .api import NoSuchQueue, Refused, ask
from .queue import SqsQueue
from .service import Service

MAX_RECEIVE_COUNT = 3
NAME_FREE_AGAIN = 70.0  # AWS keeps the name of a deleted queue for a minute
_deleted: dict[str, float] = {}  # when this process deleted each queue, by its URL


class SqsTopology(Topology):
    """SQS does not show whether anyone consumes a queue, so none can be borrowed."""

    def __init__(self, cluster: BaseCluster, service: Service) -> None:
        self._cluster = cluster
        self._service = service

    def create(
        self,
        name: str,
        *,
        fifo: bool | None = None,
        visibility_timeout: arguments.Duration = 30,
        delay: arguments.Duration = 0,
        dead_letter: bool | str | SqsQueue = False,
        max_receive_count: int | None = None,
        attributes: Mapping[str, object] | None = None,
    ) -> SqsQueue:
        stem = checked_name(name).removesuffix(".fifo")
        if fifo not in (None, stem != name):
            raise UsageError(f"fifo={fifo!r} does not fit {name!r}: a queue is FIFO exactly if its name ends in .fifo")
        if not isinstance(dead_letter, bool | str | SqsQueue):
            raise arguments.refuse("dead_letter", dead_letter, "True, a name for a new queue, or an SQS queue")
        if max_receive_count is not None and not dead_letter:
            raise UsageError("max_receive_count= needs dead_letter=")
        receives = MAX_RECEIVE_COUNT if max_receive_count is None else max_receive_count
        receives = arguments.whole("max_receive_count", receives, low=1, high=1000)
        wanted = {
            "VisibilityTimeout": _whole_seconds("visibility_timeout", visibility_timeout, 43_200),
            "DelaySeconds": _whole_seconds("delay", delay, 900),
            **({"FifoQueue": "true"} if stem != name else {}),
            **config_texts("attributes", attributes),
        }
        if self.exists(name):
            linger = ". If it was deleted less than a minute ago, try again" if self._service.aws_region else ""
            raise UsageError(f"{name_taken(name)}{linger}")
        if dead_letter is True:
            dead_letter = f"{stem}-dead{name.removeprefix(stem)}"
        target = self.create(dead_letter) if isinstance(dead_letter, str) and dead_letter else dead_letter
        if isinstance(target, SqsQueue):
            wanted["RedrivePolicy"] = json.dumps({"deadLetterTargetArn": target.arn, "maxReceiveCount": receives})
        queue = SqsQueue(self._cluster, self._service, name, self._declare(name, wanted), ours=True)
        queue.dead_letter = target if isinstance(target, SqsQueue) else None
        return queue

    def _declare(self, name: str, attributes: Mapping[str, str]) -> Mapping[str, str]:
        def made() -> Any:
            try:
                return ask(self._service, "CreateQueue", QueueName=name, Attributes=attributes)
            except Refused as error:
                if error.code.endswith("QueueDeletedRecently"):
                    raise
                raise UsageError(f"SQS refuses to make {name!r}: {error}") from None

        url = wait_for(f"{name} to be made", made, timeout=NAME_FREE_AGAIN, interval=2)["QueueUrl"]
        self._cluster.cleanup.callback(self._remove, url if self._service.aws_region else self._service.queue_url(name))
        return wait_for(f"{name} to be readable", lambda: self._attributes(name), timeout=30)

    def _remove(self, url: str) -> None:
        _deleted[self._service.queue_url(url.rpartition("/")[2])] = time.monotonic()
        with suppress(NoSuchQueue):
            ask(self._service, "DeleteQueue", QueueUrl=url)

    def attach(self, name: str) -> SqsQueue:
        if not self.exists(name) or (attributes := self._attributes(name)) is None:
            raise nothing_to_attach(name)
        return SqsQueue(self._cluster, self._service, name, attributes, ours=False)

    def exists(self, name: str) -> bool:
        """AWS may go on showing a deleted queue for a minute. One that an earlier test deleted is waited out."""
        if (deleted := _deleted.pop(self._service.queue_url(name), None)) is not None:
            with suppress(BrokerError):
                left = max(0.0, deleted + NAME_FREE_AGAIN - time.monotonic())
                wait_for(f"{name} to go", lambda: self._attributes(name) is None, timeout=left, interval=2)
        return self._attributes(name) is not None

    def _attributes(self, name: str) -> Mapping[str, str] | None:
        url = self._service.queue_url(checked_name(name))
        with suppress(NoSuchQueue):
            return dict(ask(self._service, "GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])["Attributes"])
        return None


def checked_name(name: str) -> str:
    if len(name) > 80 or not re.fullmatch(r"[A-Za-z0-9_-]+(\.fifo)?", name):
        allowed = "at most 80 letters, digits, '_' and '-', and then perhaps .fifo"
        raise arguments.refuse("the queue's name", name, allowed)
    return name


def _whole_seconds(name: str, value: object, most: int) -> str:
    seconds = arguments.seconds(name, value, zero=True)
    if not seconds.is_integer() or seconds > most:
        raise arguments.refuse(name, value, f"whole seconds, at most {most:,}")
    return str(int(seconds))
