"""The ids that the user's API makes. A run learns each from its response, perhaps after the witness has shown it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence

from ...errors import UsageError
from ...load.response_ids import ResponseId, unpacked_id
from .ids import MAX_OWN_IDS, UNKNOWN, MessageIds, shown

MOST_EARLY = 100_000  # results that wait for their response. The oldest are forgotten, as another producer's


class ResponseIds(MessageIds):
    def __init__(self, count: int, first: int) -> None:
        """`count` is 0 for a locustfile, whose number of requests is not known."""
        super().__init__(count, first)
        self._places: dict[Hashable, int] = {}
        self._names: dict[int, Hashable] = {}  # by place
        self.old: set[Hashable] = set()  # those that a witness showed before the load
        self._problem = ""

    def name_of(self, number: int) -> Hashable:
        return self._names.get(number - self.first, f"request {number}")  # one that was not accepted has no id

    def learn(self, found: Sequence[tuple[int, ResponseId]]) -> None:
        for place, id in found:
            self._problem = self._problem or self._add(place, id)

    def raise_any_problem(self) -> None:
        __tracebackhide__ = True
        if self._problem:
            raise UsageError(self._problem)

    def require_any_known(self, known: int, unknown: Sequence[object]) -> None:
        self.raise_any_problem()
        if self._places:
            super().require_any_known(known, unknown)

    def _add(self, place: int, packed: ResponseId) -> str:
        """Returns what is wrong with the id, if anything."""
        request = self.first + place
        try:
            id = unpacked_id(packed)
        except LookupError as error:
            return f"from_response() found no id in the response to request {request}: its function {error}"
        if id in self.old:
            return (
                f"the response to request {request} has the id {shown(id)}, which the witness showed before the load. "
                "That would hide a loss: start the witness empty, or make each request create something new"
            )
        if id in self._places:
            return (
                f"the responses to requests {self.first + self._places[id]} and {request} both have the id "
                f"{shown(id)}, so one result would count for both. Either your API gave out an id twice, or it took "
                "the second request for a repeat, or from_response() reads the wrong field"
            )
        if len(self._places) >= MAX_OWN_IDS:
            return f"a run with ids= sends at most {MAX_OWN_IDS:,} messages"
        self._places[id], self._names[place] = place, id
        self._count = max(self._count, place + 1)
        return ""


class EarlyResults:
    """Keeps the results that a witness has shown under ids which no response has had yet, with their times."""

    def __init__(self, ids: MessageIds) -> None:
        self._ids = ids
        self._times: OrderedDict[Hashable, list[float]] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, id: Hashable, at: float, *, again: bool) -> None:
        """With `again`, an id that is here already stands for a second result, and not for the same one."""
        with self._lock:
            if again or id not in self._times:
                self._times.setdefault(id, []).append(at)
            if len(self._times) > MOST_EARLY:
                self._times.popitem(last=False)

    def take_known(self) -> list[tuple[int, float]]:
        """Removes the results whose responses have come, and returns each one's place in the load and its time."""
        with self._lock:
            ids = list(self._times)
            pairs = zip(ids, self._ids.places_of(ids).tolist(), strict=True)
            return [(place, at) for id, place in pairs if place != UNKNOWN for at in self._times.pop(id)]
