"""Reads a queue's approximate counts, and those of its dead-letter queue."""

import math
import time
from dataclasses import replace

from ...errors import BrokerError
from ..clients import Backlog
from .api import Api

TIMEOUT = 2.0
OLD_COUNTS_INTERVAL = 1.0  # asking more often for counts that are old anyway only costs money
_COUNTS = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible", "ApproximateNumberOfMessagesDelayed"]


class SqsProbe:
    def __init__(self, api: Api, url: str, dead_letters: str | None, count_age: float) -> None:
        self._api = api
        self._url = url
        self._dead_letters = dead_letters
        self._count_age = count_age
        self._written = False
        self._last = Backlog()
        self._asked = -math.inf
        self._same_since = math.inf

    def read(self) -> Backlog:
        now = time.monotonic()
        if not self._count_age or now - self._asked >= OLD_COUNTS_INTERVAL:
            backlog = self._ask()
            if backlog != self._last or now - self._asked > 3 * OLD_COUNTS_INTERVAL:
                self._same_since = now
            self._last, self._asked = backlog, now
        return self._last

    def read_exact(self) -> Backlog:
        """Old counts get their time to catch up, unless they have been still for that long."""
        if self.read().total is not None and time.monotonic() - self._same_since < self._count_age:
            time.sleep(self._count_age)
            return self.read()
        return self._last

    def close(self) -> None:
        self._api.close()

    def _ask(self) -> Backlog:
        try:
            ready, in_flight, delayed = self._counts(self._url)
        except BrokerError as error:
            return Backlog(error=str(error))
        self._written |= ready + in_flight + delayed > 0
        backlog = Backlog(ready + in_flight, ready, in_flight, delayed=delayed, written=self._written)
        try:
            return replace(backlog, dead=sum(self._counts(self._dead_letters))) if self._dead_letters else backlog
        except BrokerError:
            return replace(backlog, loss_cause="a dead-letter queue that could not be read")

    def _counts(self, url: str) -> list[int]:
        found = self._api("GetQueueAttributes", QueueUrl=url, AttributeNames=_COUNTS)["Attributes"]
        return [int(found[name]) for name in _COUNTS]
