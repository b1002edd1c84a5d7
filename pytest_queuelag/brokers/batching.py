"""A Publisher for brokers whose clients block: batches go out on threads, which in locust's workers are greenlets."""

import time
import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..errors import BrokerError
from ..recording.causes import EventKind
from .clients import Outcomes, Outgoing

BACKOFF = 0.1


class NotSent(BrokerError):
    """The request never left, so it can be made again."""


class Blocked(BrokerError):
    """The broker has refused the whole batch because of an alarm."""


@dataclass(frozen=True)
class Batching:
    """How messages are grouped into batches."""

    messages: int  # in a batch, at most
    bytes: int  # of their bodies. A larger message goes alone
    linger: float = 0.0  # how long a batch waits to be filled
    lanes: int = 1  # messages of one key share one
    at_once: int = 1  # batches of one lane on their way. More than one keeps no order


class BatchSender(Protocol):
    """Sends one batch at a time and waits for the answer."""

    def connect(self) -> None: ...

    def deliver(self, batch: Sequence[Outgoing]) -> Mapping[int, str]:
        """Returns why messages were refused, by id. After a plain BrokerError, the broker may have any of them."""

    def close(self) -> None: ...


@dataclass
class _Lane:
    waiting: deque[Outgoing] = field(default_factory=deque)
    since: float = 0.0  # when it was last empty
    sending: int = 0


class BatchPublisher:
    def __init__(self, sender: BatchSender, batching: Batching, outcomes: Outcomes) -> None:
        self.connected = False
        self.problem = ""
        self._sender = sender
        self._batching = batching
        self._outcomes = outcomes
        self._threads = ThreadPoolExecutor(batching.lanes * batching.at_once, "queuelag-publisher")
        self._lanes = [_Lane() for _ in range(batching.lanes)]
        self._calls: dict[Future[Any], tuple[_Lane, list[Outgoing]] | None] = {}  # None is the call to connect
        self._next_attempt = 0.0
        self._blocked = False

    def send(self, batch: Sequence[Outgoing]) -> None:
        now = time.monotonic()
        for outgoing in batch:
            lane = self._lanes[zlib.crc32(outgoing.message.key or b"") % len(self._lanes)]
            if not lane.waiting:
                lane.since = now
            lane.waiting.append(outgoing)

    def pump(self, timeout: float) -> None:
        if self.connected:
            for lane in self._lanes:
                self._dispatch(lane)
        elif not self._calls and time.monotonic() >= self._next_attempt:
            self._calls[self._threads.submit(self._sender.connect)] = None
        if self._calls and timeout > 0:
            wait(self._calls, timeout, FIRST_COMPLETED)
        else:
            time.sleep(max(0, timeout))
        for call in [call for call in self._calls if call.done()]:
            if sent := self._calls.pop(call):
                self._settle(call, *sent)
            else:
                self._note_connection(call)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._sender.close()

    def _dispatch(self, lane: _Lane) -> None:
        rules, waiting = self._batching, lane.waiting
        while waiting and lane.sending < rules.at_once:
            if len(waiting) < rules.messages and time.monotonic() - lane.since < rules.linger:
                return
            batch: list[Outgoing] = []
            room = rules.bytes
            while waiting and len(batch) < rules.messages:
                room -= len(waiting[0].message.body)
                if batch and room < 0:
                    break
                batch.append(waiting.popleft())
            if len(batch) == rules.messages:  # what is left over came last, and may wait for more
                lane.since = time.monotonic()
            lane.sending += 1
            self._calls[self._threads.submit(self._sender.deliver, batch)] = (lane, batch)

    def _settle(self, call: Future[Mapping[int, str]], lane: _Lane, batch: list[Outgoing]) -> None:
        lane.sending -= 1
        ids = [outgoing.id for outgoing in batch]
        try:
            refused = call.result()
        except Blocked as error:
            self._note_blocked(True, str(error))
            self._outcomes.rejected(ids, str(error))
        except BrokerError as error:
            if isinstance(error, NotSent):
                lane.waiting.extendleft(reversed(batch))
            else:
                self._outcomes.unknown(ids, str(error))
            if self.connected:
                self._outcomes.note("publisher_disconnected", str(error))
            self.connected, self.problem = False, str(error)
        else:
            self._note_blocked(False)
            self._outcomes.confirmed([id for id in ids if id not in refused])
            for reason in dict.fromkeys(refused.values()):
                self._outcomes.rejected([id for id in refused if refused[id] == reason], reason)

    def _note_connection(self, call: Future[None]) -> None:
        try:
            call.result()
        except BrokerError as error:
            self.problem, self._next_attempt = str(error), time.monotonic() + BACKOFF
        else:
            self.connected, self.problem = True, ""

    def _note_blocked(self, blocked: bool, reason: str = "") -> None:
        if blocked != self._blocked:
            self._blocked = blocked
            self._outcomes.note(EventKind.BLOCKED if blocked else EventKind.UNBLOCKED, reason)
