"""An ElasticMQ server, or an account of the real service."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from ... import arguments
from ...errors import BrokerError, UsageError
from ...recording.entries import OVERFLOW, Health
from ...runtime.nodes.base import LOOPBACK, NodeSpec
from ...waiting import wait_for
from ..cluster import Cluster
from ..shape import Blueprint, config_texts
from ..traits import Traits
from . import config
from .api import Api, Refused
from .queue import SqsEndpoint, SqsQueue
from .service import Service

MAX_RECEIVE_COUNT = 3
NAME_FREE_AGAIN = 70.0  # AWS keeps the name of a deleted queue for a minute
_MISSING = ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")


class _NoNodes:
    def read(self) -> Health:
        return Health()

    def close(self) -> None:
        pass


class SqsCluster(Cluster):
    broker = "sqs"
    title = "SQS"
    clients = ("boto3",)
    kinds = {  # noqa: RUF012
        "": Traits("visible + in flight; delayed apart", (OVERFLOW,), counts_consumers=False, delays_load=True)
    }
    fault_kinds = ("frozen",)  # ElasticMQ keeps its queues in memory, and AWS's nodes are out of reach
    clustered = False
    peer_port = config.PORT
    local_needs = staticmethod(config.needs)

    service: Service

    @staticmethod
    def publish_target(url: str, name: str, exchange: str | None = None, options: object = None) -> SqsEndpoint:
        service = Service.given(url)
        return SqsEndpoint(service, service.queue_url(_checked_name(name)))

    @property
    def url(self) -> str:
        return self.shape.url if self.service.aws_region else f"{self.service.endpoint}/{self.service.account}"

    @property
    def endpoint_url(self) -> str:
        return self.service.endpoint

    @property
    def inner_service(self) -> Service:
        return Service(f"http://{config.NODE}:{config.PORT}") if self.shape.runtime == "docker" else self.service

    @property
    def inner_url(self) -> str:
        return self.inner_service.queue_url("")

    @cached_property
    def api(self) -> Api:
        return Api(self.service, 15)

    def node_url(self, index: int) -> str:
        return self.url

    def monitor(self) -> _NoNodes:
        return _NoNodes()

    def serves(self, index: int) -> bool:
        return self.healthy()

    def healthy(self) -> bool:
        return bool(self.api("ListQueues"))

    def close(self) -> None:
        self._hang_up()
        super().close()

    def reset(self) -> None:
        with ExitStack() as afterwards:
            afterwards.callback(self._hang_up)
            super().reset()

    def _hang_up(self) -> None:
        if api := self.__dict__.pop("api", None):
            api.close()

    def _plan(self, blueprint: Blueprint) -> list[NodeSpec]:
        self.service = Service(f"http://{LOOPBACK}:{blueprint.ports[0]}")
        return [config.spec(blueprint.ports[0], self.shape)]

    def _join(self) -> list[str]:
        self.service = Service.given(self.shape.url)
        if not self.service.aws_region:
            self.healthy()
        elif self._attributes(name := self.shape.url.rpartition("/")[2]) is None:
            raise BrokerError(f"there is no queue {name!r}")
        return ["sqs"]

    def _warm_up(self) -> None:
        """The first messages through a JVM take seconds, which must not be a test's."""
        found = re.search(r"ElasticMQ server \((\S+)\)", self.nodes[0].logs())
        self.version = f"ElasticMQ {found[1]}" if found else "ElasticMQ"
        url = self._create("queuelag-readiness").url
        self.api("SendMessageBatch", QueueUrl=url, Entries=[{"Id": "0", "MessageBody": "ready"}])
        self.api("ReceiveMessage", QueueUrl=url)
        self.reset()

    def _create(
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
        stem = _checked_name(name).removesuffix(".fifo")
        if fifo not in (None, stem != name):
            raise UsageError(
                f"a queue is FIFO exactly if its name ends in .fifo, so fifo={fifo!r} does not fit {name!r}"
            )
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
        if self._exists(name):
            raise UsageError(f"the queue {name!r} exists already: use attach(), or another name")
        if dead_letter is True:
            dead_letter = f"{stem}-dead{name.removeprefix(stem)}"
        target = self._create(dead_letter) if isinstance(dead_letter, str) and dead_letter else dead_letter
        if isinstance(target, SqsQueue):
            wanted["RedrivePolicy"] = json.dumps({"deadLetterTargetArn": target.arn, "maxReceiveCount": receives})
        queue = SqsQueue(self, name, self._declare(name, wanted), ours=True)
        queue.dead_letter = target if isinstance(target, SqsQueue) else None
        return queue

    def _declare(self, name: str, attributes: Mapping[str, str]) -> Mapping[str, str]:
        def made() -> Any:
            try:
                return self.api("CreateQueue", QueueName=name, Attributes=attributes)
            except Refused as error:
                if error.code.endswith("QueueDeletedRecently"):
                    raise
                raise UsageError(f"SQS refuses to make {name!r}: {error}") from None

        url = wait_for(f"{name} to be made", made, timeout=NAME_FREE_AGAIN, interval=2)["QueueUrl"]
        self._test.callback(self._remove, url if self.service.aws_region else self.service.queue_url(name))
        return wait_for(f"{name} to be readable", lambda: self._attributes(name), timeout=30)

    def _remove(self, url: str) -> None:
        try:
            self.api("DeleteQueue", QueueUrl=url)
        except Refused as error:
            if error.code not in _MISSING:
                raise

    def _attach(self, name: str) -> SqsQueue:
        if (attributes := self._attributes(name)) is None:
            raise UsageError(f"there is no queue {name!r} to attach to: queue() or --simulate makes one")
        return SqsQueue(self, name, attributes, ours=False)

    def _exists(self, name: str) -> bool:
        return self._attributes(name) is not None

    def _borrow(self, name: str) -> SqsQueue:
        raise UsageError(
            f"{name!r} exists, and SQS does not show whether anyone consumes it. Simulated consumers could take their "
            "messages: leave --simulate out, or name a new queue"
        )

    def _attributes(self, name: str) -> Mapping[str, str] | None:
        url = self.service.queue_url(_checked_name(name))
        try:
            return dict(self.api("GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])["Attributes"])
        except Refused as error:
            if error.code in _MISSING:
                return None
            raise


def _checked_name(name: str) -> str:
    if len(name) > 80 or not re.fullmatch(r"[A-Za-z0-9_-]+(\.fifo)?", name):
        raise arguments.refuse(
            "the queue's name", name, "at most 80 letters, digits, '_' and '-', and then perhaps .fifo"
        )
    return name


def _whole_seconds(name: str, value: object, most: int) -> str:
    seconds = arguments.seconds(name, value, zero=True)
    if not seconds.is_integer() or seconds > most:
        raise arguments.refuse(name, value, f"whole seconds, at most {most:,}")
    return str(int(seconds))
