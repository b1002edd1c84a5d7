"""A plain SQS consumer: it receives a batch, deletes what is finished, and never extends a visibility timeout."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from ...errors import BrokerError
from ..clients import Delivery
from .api import Api
from .entries import delivery_of

BATCH = 10
LONG_POLL = 1  # seconds; a worker that leaves has to wait for the answer
TIMEOUT = 5.0
DELETE_INTERVAL = 0.1  # messages that are finished quicker than this share one request
WAITED_MS = 100  # a message that waited for longer is taken to have others behind it
FETCH_PATIENCE = 0.5
BACKOFF = 0.1
_RELEASE = "ChangeMessageVisibilityBatch"


class SqsReceiver:
    attached = True

    def __init__(self, api: Api, url: str, dead_letters: str | None, prefetch: int) -> None:
        self._api = api
        self._url = url
        self._dead_letters = dead_letters
        self._batch = min(BATCH, prefetch)
        self._threads = ThreadPoolExecutor(1, "queuelag-receiver")
        self._fetch: Future[list[Any]] | None = None
        self._behind = True
        self._inbox: deque[Delivery] = deque()
        self._held: list[Delivery] = []
        self._finished: list[Delivery] = []
        self._deleted = 0.0

    def take(self, timeout: float) -> Delivery | None:
        if not self._inbox or time.monotonic() - self._deleted >= DELETE_INTERVAL:
            self.keep_alive()
        if not self._inbox:
            at_once = self._behind and not self._fetch
            if not self._fetch and (at_once or timeout):
                self._fetch = self._threads.submit(self._receive, 0 if at_once else LONG_POLL)
            self._collect(max(timeout, FETCH_PATIENCE) if at_once else timeout)
        return self._inbox.popleft() if self._inbox else None

    def idle(self, timeout: float) -> None:
        self.keep_alive()
        time.sleep(timeout)

    def keep_alive(self) -> None:
        finished, self._finished, self._deleted = self._finished, [], time.monotonic()
        self._settle("DeleteMessageBatch", finished)

    def ack(self, delivery: Delivery) -> None:
        self._held.remove(delivery)
        self._finished.append(delivery)

    def retry(self, delivery: Delivery) -> None:
        """In a FIFO queue, what has been received behind it in its group goes back too, or it would overtake."""
        behind = [d for d in self._inbox if self._url.endswith(".fifo") and d.key == delivery.key]
        for each in behind:
            self._inbox.remove(each)
        for each in (delivery, *behind):
            self._held.remove(each)
        self.keep_alive()
        self._settle(_RELEASE, [delivery, *behind], VisibilityTimeout=0)

    def give_up(self, delivery: Delivery) -> None:
        """SQS has no refusal, so a consumer that wants one sends the message on itself."""
        message = delivery.receipt
        copy = {"MessageBody": message["Body"], "MessageAttributes": message.get("MessageAttributes", {})}
        if group := message["Attributes"].get("MessageGroupId"):
            copy |= {"MessageGroupId": group, "MessageDeduplicationId": message["MessageId"]}
        with suppress(BrokerError):
            if self._dead_letters:
                self._api("SendMessage", QueueUrl=self._dead_letters, **copy)
            self.ack(delivery)

    def close(self) -> None:
        self.keep_alive()
        self._collect(LONG_POLL + 1)
        self._settle(_RELEASE, self._held, VisibilityTimeout=0)
        self.abandon()

    def abandon(self) -> None:
        self._threads.shutdown(wait=False)
        self._api.close()

    def _settle(self, action: str, those: Sequence[Delivery], **more: int) -> None:
        """Deletes or releases messages. If that fails, they come back when their visibility timeout ends."""
        entries = [{"Id": str(n), "ReceiptHandle": d.receipt["ReceiptHandle"], **more} for n, d in enumerate(those)]
        with suppress(BrokerError):
            for first in range(0, len(entries), BATCH):
                self._api(action, QueueUrl=self._url, Entries=entries[first : first + BATCH])

    def _receive(self, seconds: int) -> list[Any]:
        wanted = {"MessageAttributeNames": ["All"], "AttributeNames": ["All"], "MaxNumberOfMessages": self._batch}
        try:
            reply = self._api("ReceiveMessage", QueueUrl=self._url, WaitTimeSeconds=seconds, **wanted)
            return list(reply.get("Messages", ()))
        except BrokerError:
            time.sleep(BACKOFF)
            return []

    def _collect(self, timeout: float) -> None:
        if self._fetch and wait([self._fetch], timeout).done:
            messages, self._fetch = self._fetch.result(), None
            self._behind = len(messages) == self._batch and _waited(messages[-1]["Attributes"])
            deliveries = list(map(delivery_of, messages))
            self._inbox += deliveries
            self._held += deliveries


def _waited(attributes: dict[str, str]) -> bool:
    first_received, sent = (int(attributes[name]) for name in ("ApproximateFirstReceiveTimestamp", "SentTimestamp"))
    return first_received - sent > WAITED_MS or attributes["ApproximateReceiveCount"] != "1"
