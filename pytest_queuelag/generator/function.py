"""Publishes through a user's own function, the `publish=` of a run, in place of a broker's client."""

import queue
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast

from ..brokers.clients import DUE_HEADER, ID_HEADER, RUN_HEADER, Delivery, Outcomes, Outgoing
from ..load.response_ids import FromResponse, ResponseId
from ..passwords import summary_of
from ..recording.causes import EventKind, http_reason
from .calls import Calls
from .mistakes import ErrorNotes

DEFAULT_CALLS_IN_FLIGHT = 200
# After one of these HTTP statuses, the message may well be in the queue.
_AMBIGUOUS = (500, 502, 504)


class NotConfirmed(Exception):
    """The broker refused a message, or gave no answer."""

    def __init__(self, outcome: str, reason: str) -> None:
        super().__init__(f"{outcome}: {reason}")
        self.outcome = outcome
        self.reason = reason


class Responses(Protocol):
    """What the generator's Outcomes have beside the methods that a broker's publisher calls."""

    def identified(self, id: int, found: ResponseId) -> None:
        """Takes what from_response() found in the response to a confirmed message."""

    def answered_over_http(self) -> None:
        """Counts a call that ended with an HTTP response."""


def classify(result: object) -> tuple[str, str]:
    """The outcome of a call, and its reason, from what the call returned or raised."""
    if result is None:
        return "confirmed", ""
    if isinstance(result, NotConfirmed):
        return result.outcome, result.reason
    for status in (*_statuses(result), result):
        if isinstance(status, int) and 400 <= status < 600:
            return "unknown" if status in _AMBIGUOUS else "rejected", http_reason(int(status))
    if isinstance(result, BaseException):
        return "unknown", type(result).__name__
    return ("rejected", "False") if result is False else ("confirmed", "")


def _statuses(result: object) -> list[int]:
    """Returns the HTTP status of a response, or those of an error and its response."""
    sources = (getattr(result, "response", None), result) if isinstance(result, BaseException) else (result,)
    found = (getattr(source, "status_code", None) or getattr(source, "status", None) for source in sources)
    return [status for status in found if isinstance(status, int) and 200 <= status < 600]


def record_outcome(outcomes: Outcomes, id: int, outcome: str, reason: str) -> None:
    """Passes what classify() returned for a message to the matching method of `outcomes`."""
    if outcome == "confirmed":
        outcomes.confirmed([id])
    else:
        getattr(outcomes, outcome)([id], reason)


@dataclass(frozen=True)
class FunctionTarget:
    function: Callable[[Delivery], Any]
    ids: FromResponse | None = None

    def publisher(self, run: str, outcomes: Outcomes) -> "FunctionPublisher":
        return FunctionPublisher(self.function, run, outcomes, self.ids)


class FunctionPublisher:
    """Calls the function for each message without waiting for it, so that a slow call holds up no other message."""

    connected = True
    problem = ""

    def __init__(
        self, function: Callable[[Delivery], Any], run: str, outcomes: Outcomes, ids: FromResponse | None = None
    ) -> None:
        self._calls = Calls(function)
        self._ids = ids
        self._run = run
        self._outcomes = outcomes
        self._results: queue.SimpleQueue[tuple[int, object]] = queue.SimpleQueue()
        self._raised: set[type] = set()
        self._errors = ErrorNotes(outcomes)

    def send(self, batch: Sequence[Outgoing]) -> None:
        for id, due_us, message in batch:
            headers = {**message.all_headers, RUN_HEADER: self._run, ID_HEADER: str(id), DUE_HEADER: str(due_us)}
            delivery = Delivery(message.body, message.key, headers, priority=message.priority)
            self._calls.start(delivery, partial(self._done, id))

    def pump(self, timeout: float) -> None:
        time.sleep(0)  # lets the calls run, however little time there is
        with suppress(queue.Empty):
            self._settle(*self._results.get(timeout=max(timeout, 0)))
            while not self._results.empty():
                self._settle(*self._results.get_nowait())

    def close(self) -> None:
        self._calls.close()

    def _done(self, id: int, result: object) -> None:
        self._results.put((id, result))

    def _settle(self, id: int, result: object) -> None:
        outcome, reason = classify(result)
        record_outcome(self._outcomes, id, outcome, reason)
        if _statuses(result):
            cast(Responses, self._outcomes).answered_over_http()
        if self._ids and outcome == "confirmed":
            cast(Responses, self._outcomes).identified(id, self._ids.read(result))
        if not isinstance(result, BaseException):
            return
        if reason == type(result).__name__:  # an error with an HTTP status is the system's answer
            self._errors.add(result)
        if type(result) not in self._raised:
            self._raised.add(type(result))
            self._outcomes.note(EventKind.PUBLISH_RAISED.value, summary_of(result))
