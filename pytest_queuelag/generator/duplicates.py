"""Sends some of a load's messages twice, as a producer does that has lost the answer to its first attempt."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..brokers.clients import Outcomes, Outgoing, Publisher, PublishTarget, requests_of
from .renumbered import PublisherWrapper


@dataclass(frozen=True)
class DuplicatingTarget:
    """Both copies have the same id and bytes. The generator gets one outcome, when the broker has answered both."""

    target: PublishTarget
    every: int  # one message in so many, beginning with the first

    @property
    def requests(self) -> dict[str, int]:
        return requests_of(self.target)

    def publisher(self, run: str, outcomes: Outcomes) -> Publisher:
        return _Publisher(self.target.publisher(run, _Outcomes(outcomes, self.every)), self.every)


class _Publisher(PublisherWrapper):
    def __init__(self, publisher: Publisher, every: int) -> None:
        super().__init__(publisher)
        self._every = every

    def send(self, batch: Sequence[Outgoing]) -> None:
        self._publisher.send([*batch, *(outgoing for outgoing in batch if outgoing.id % self._every == 0)])


class _Outcomes:
    def __init__(self, outcomes: Outcomes, every: int) -> None:
        self._outcomes, self._every = outcomes, every
        self._first_answers: dict[int, str] = {}

    def confirmed(self, ids: Sequence[int]) -> None:
        if ids := self._settled(ids, "confirmed"):
            self._outcomes.confirmed(ids)

    def rejected(self, ids: Sequence[int], reason: str) -> None:
        if ids := self._settled(ids, "rejected"):
            self._outcomes.rejected(ids, reason)

    def unknown(self, ids: Sequence[int], reason: str) -> None:
        if ids := self._settled(ids, "unknown"):
            self._outcomes.unknown(ids, reason)

    def throttled(self, seconds: float) -> None:
        self._outcomes.throttled(seconds)

    def note(self, kind: str, detail: str = "") -> None:
        self._outcomes.note(kind, detail)

    def _settled(self, ids: Sequence[int], answer: str) -> list[int]:
        """Returns the ids for which this answer is final. A message whose copies fared differently is unknown."""
        settled = []
        for id in ids:
            if id % self._every == 0 and id not in self._first_answers:
                self._first_answers[id] = answer
            elif self._first_answers.pop(id, answer) == answer:
                settled.append(id)
            else:
                self._outcomes.unknown([id], "its two copies got different answers")
        return settled
