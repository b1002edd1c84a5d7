"""Sends a batch, of which SQS may refuse any part."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..batching import Batching
from ..clients import Outgoing
from .api import Api, Refused
from .entries import entry_of

AT_ONCE = 8
TIMEOUT = 60.0
# The wait for a full batch spares requests, which are what SQS charges for.
STANDARD = Batching(messages=10, bytes=128 * 1024, linger=0.04, at_once=AT_ONCE)
FIFO = replace(STANDARD, lanes=AT_ONCE, at_once=1)


class SqsSender:
    def __init__(self, api: Api, url: str, run: str) -> None:
        self._api = api
        self._url = url
        self._run = run
        self._fifo_token = secrets.token_hex(8) if url.endswith(".fifo") else None

    def connect(self) -> None:
        self._api("GetQueueAttributes", QueueUrl=self._url, AttributeNames=["QueueArn"])

    def deliver(self, batch: Sequence[Outgoing]) -> Mapping[int, str]:
        entries = [entry_of(outgoing, self._run, self._fifo_token) for outgoing in batch]
        try:
            reply = self._api("SendMessageBatch", QueueUrl=self._url, Entries=entries)
        except Refused as error:
            return {outgoing.id: error.code for outgoing in batch}
        return {int(failure["Id"]): failure["Code"] for failure in reply.get("Failed", ())}

    def close(self) -> None:
        self._api.close()
