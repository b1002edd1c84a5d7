"""The ids by which witnesses know a run's messages: their numbers, or those that the user's `ids=` makes of them."""

import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ... import arguments
from ...arrays import Integers
from ...errors import UsageError

MAX_OWN_IDS = 5_000_000  # each takes about 150 bytes
UNKNOWN = -1

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
shown = _short.repr


class MessageIds:
    """Finds the message that an id stands for. The run sends `count` messages, numbered from `first`."""

    def __init__(self, count: int, first: int = 0, own: Callable[[int], Hashable] | None = None) -> None:
        self.first, self._count, self._own = first, count, own
        self._places = None if own is None else _places(own, range(first, first + count))

    def name_of(self, number: int) -> Hashable:
        """The id of the message with this number."""
        return self._own(number) if self._own else number

    def raise_any_problem(self) -> None:
        """Raises a UsageError if an id that was learnt during the run cannot be used."""

    def places_of(self, ids: Sequence[Any]) -> Integers:
        """Each id's place in the load, or UNKNOWN if this run did not send it."""
        try:
            if (places := self._places) is not None:
                return np.array([places.get(id, UNKNOWN) for id in ids], dtype=np.int64)
            numbers = np.fromiter(map(int, ids), dtype=np.int64, count=len(ids)) - self.first
        except (TypeError, ValueError, OverflowError) as error:
            wanted = "whole-number ids, unless the run has ids=" if self._places is None else "hashable ids"
            raise UsageError(f"the witness must return {wanted}: {error}") from None
        return np.where((numbers >= 0) & (numbers < self._count), numbers, UNKNOWN)

    def place_of_number(self, number: int) -> int:
        return number - self.first if 0 <= number - self.first < self._count else UNKNOWN

    def require_any_known(self, known: int, unknown: Sequence[object]) -> None:
        """Refuses a witness whose new results all have `unknown` ids. After an earlier run, they may be that one's."""
        if known or not unknown or not self._count or self.first:
            return
        sent = next(iter(self._places)) if self._places else self.first
        raise UsageError(
            f"the witness shows only ids that this run did not send, such as {shown(unknown[0])}, and the run "
            f"sent ids such as {shown(sent)}. Make messages=, ids= and the witness agree on each id and its "
            "type. If they do, no message of the run reached the witness."
        )


def _places(own: Callable[[int], Hashable], numbers: range) -> dict[Hashable, int]:
    if not callable(own):
        raise arguments.refuse("ids", own, "a function of the message's number, such as lambda n: f'ord-{n}'")
    if len(numbers) > MAX_OWN_IDS:
        raise UsageError(f"a run with ids= sends at most {MAX_OWN_IDS:,} messages, not {len(numbers):,}")
    places: dict[Hashable, int] = {}
    for place, number in enumerate(numbers):
        id = own(number)
        try:
            earlier = None if id is None else places.setdefault(id, place)
        except TypeError:
            earlier = None
        if earlier is None:
            raise arguments.refuse(f"the result of ids({number})", id, "a hashable value, such as a text or a tuple")
        if earlier != place:
            raise UsageError(
                f"ids= must give each message an id of its own, and {numbers[earlier]} and {number} "
                f"both get {shown(id)}"
            )
    return places
