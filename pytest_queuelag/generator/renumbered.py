"""Gives a load's messages numbers that begin above 0, for a run that follows others with the same witness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from ..brokers.clients import Outcomes, Outgoing, Publisher, PublishTarget, requests_of
from ..brokers.columns import Columns, packed, unpacked
from ..load.response_ids import ResponseId
from .function import Responses


@dataclass(frozen=True)
class RenumberedTarget:
    """The broker gets each message with `first` added to its id, and the generator its outcome without."""

    target: PublishTarget
    first: int

    @property
    def requests(self) -> dict[str, int]:
        return requests_of(self.target)

    def publisher(self, run: str, outcomes: Outcomes) -> Publisher:
        return _Publisher(self.target.publisher(run, _Outcomes(outcomes, self.first)), self.first)


class PublisherWrapper:
    """Passes everything but `send` on to another publisher."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    @property
    def connected(self) -> bool:
        return self._publisher.connected

    @property
    def problem(self) -> str:
        return self._publisher.problem

    def pump(self, timeout: float) -> None:
        self._publisher.pump(timeout)

    def close(self) -> None:
        self._publisher.close()


class _Publisher(PublisherWrapper):
    def __init__(self, publisher: Publisher, first: int) -> None:
        super().__init__(publisher)
        self._first = first

    def send(self, batch: Sequence[Outgoing]) -> None:
        columns = Columns.of(batch)
        self._publisher.send(replace(columns, ids=packed(unpacked(columns.ids) + self._first)))


class _Outcomes:
    def __init__(self, outcomes: Outcomes, first: int) -> None:
        self._outcomes, self._first = outcomes, first

    def confirmed(self, ids: Sequence[int]) -> None:
        self._outcomes.confirmed(self._from_zero(ids))

    def answered_over_http(self) -> None:
        cast(Responses, self._outcomes).answered_over_http()

    def identified(self, id: int, found: ResponseId) -> None:
        cast(Responses, self._outcomes).identified(id - self._first, found)

    def rejected(self, ids: Sequence[int], reason: str) -> None:
        self._outcomes.rejected(self._from_zero(ids), reason)

    def unknown(self, ids: Sequence[int], reason: str) -> None:
        self._outcomes.unknown(self._from_zero(ids), reason)

    def throttled(self, seconds: float) -> None:
        self._outcomes.throttled(seconds)

    def note(self, kind: str, detail: str = "") -> None:
        self._outcomes.note(kind, detail)

    def _from_zero(self, ids: Sequence[int]) -> Sequence[int]:
        return packed(unpacked(ids) - self._first)
