"""Calls to the service: each is counted, and each failure says whether the service may have acted."""

import threading
from collections import Counter
from contextlib import closing
from typing import Any

import botocore
import botocore.exceptions as failures

from ...errors import BrokerError
from ..batching import NotSent
from .service import Service

CHUNK = 64 * 1024  # AWS charges for each of a payload as for a request
EXTRA_CHUNKS = "further 64 KiB chunks"
_counting = threading.Lock()


class Refused(BrokerError):
    """The service has said no, and done nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class NoSuchQueue(Refused):
    CODES = ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")


class Api:
    """A client that any thread may call. It counts its calls in `requests`, which other clients may share."""

    def __init__(self, service: Service, timeout: float, requests: Counter[str] | None = None, connections: int = 2):
        self._requests = Counter() if requests is None else requests
        try:
            self._client = service.client(timeout, connections)
        except failures.BotoCoreError as error:
            raise BrokerError(str(error)) from None

    def __call__(self, action: str, **parameters: Any) -> Any:
        try:
            reply = getattr(self._client, botocore.xform_name(action))(**parameters)
        except (failures.EndpointConnectionError, failures.ConnectTimeoutError, failures.NoCredentialsError) as error:
            raise NotSent(str(error)) from None
        except failures.BotoCoreError as error:
            self._count(action)
            raise BrokerError(str(error)) from None
        except failures.ClientError as error:
            self._count(action)
            if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise BrokerError(str(error)) from None
            code, message = (error.response["Error"].get(field, "") for field in ("Code", "Message"))
            raise (NoSuchQueue if code in NoSuchQueue.CODES else Refused)(code, message) from None
        self._count(action, [*parameters.get("Entries", ()), *reply.get("Messages", ())])
        return reply

    def close(self) -> None:
        self._client.close()

    def _count(self, action: str, messages: list[Any] | None = None) -> None:
        payload = sum(len(message.get("MessageBody") or message.get("Body", "")) for message in messages or ())
        with _counting:
            self._requests[action] += 1
            if payload > CHUNK:
                self._requests[EXTRA_CHUNKS] += (payload - 1) // CHUNK


def ask(service: Service, action: str, **parameters: Any) -> Any:
    """Makes one administrative call, with a client of its own."""
    with closing(Api(service, 15)) as api:
        return api(action, **parameters)
