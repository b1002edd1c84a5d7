"""One pipelined publisher that all the users of a process share, each waiting for its own confirm."""

import itertools
import json
from collections.abc import Sequence
from functools import cache

import gevent
from gevent.event import AsyncResult, Event

from ..brokers import broker_at, cluster_class
from ..brokers.clients import Outgoing, PublishTarget
from ..brokers.message import Message
from ..generator.function import NotConfirmed
from ..generator.pacer import TICK

RUN = "locust"  # in the header: no run's own, since these messages have no ids that a harness knows
IDLE = 0.2


class SharedPublisher:
    def __init__(self, publish_target: PublishTarget) -> None:
        self._publisher = publish_target.publisher(RUN, self)
        self._ids = itertools.count()
        self._unsent: dict[int, Outgoing] = {}
        self._answers: dict[int, AsyncResult] = {}
        self._wanted = Event()
        self._pump = gevent.spawn(self._run)

    def send(self, message: Message, timeout: float) -> NotConfirmed | None:
        id = next(self._ids)
        self._unsent[id], self._answers[id] = Outgoing(id, 0, message), (answer := AsyncResult())
        self._wanted.set()
        try:
            gevent.wait([answer, self._pump], timeout, count=1)
            if self._pump.ready():
                self._pump.get()
            if answer.ready():
                problem: NotConfirmed | None = answer.get()
                return problem
            return NotConfirmed("unknown", self._publisher.problem or f"no confirm came for {timeout:g} s")
        finally:
            self._unsent.pop(id, None)
            del self._answers[id]

    def confirmed(self, ids: Sequence[int]) -> None:
        self._answer(ids, None)

    def rejected(self, ids: Sequence[int], reason: str) -> None:
        self._answer(ids, NotConfirmed("rejected", reason))

    def unknown(self, ids: Sequence[int], reason: str) -> None:
        self._answer(ids, NotConfirmed("unknown", reason))

    def throttled(self, seconds: float) -> None:
        """Ignores throttling, which shows in the users' response times."""

    def note(self, kind: str, detail: str = "") -> None:
        """Ignores notes such as a blocked connection, which shows in the response times too."""

    def _answer(self, ids: Sequence[int], problem: NotConfirmed | None) -> None:
        for id in ids:
            if id in self._answers:
                self._answers[id].set(problem)

    def _run(self) -> None:
        while True:
            self._wanted.clear()
            if self._unsent and self._publisher.connected:
                batch, self._unsent = list(self._unsent.values()), {}
                self._publisher.send(batch)
            self._publisher.pump(TICK if self._answers else 0)
            gevent.sleep(0)
            if not self._answers:
                self._wanted.wait(IDLE)


@cache
def shared_publisher(url: str, name: str, exchange: str | None, options: str) -> SharedPublisher:
    return SharedPublisher(cluster_class(broker_at(url)).publish_target(url, name, exchange, json.loads(options)))
