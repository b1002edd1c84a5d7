"""`from_response`: ids that the user's API makes, and tells in its responses."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from .. import arguments
from ..passwords import summary_of


@dataclass(frozen=True)
class FromResponse:
    function: Callable[[Any], Hashable]

    def read(self, response: object) -> "ResponseId":
        """Returns the id in a response as plain data, which can go from one process to another."""
        try:
            id = self.function(response)
        except Exception as error:
            return {"problem": f"raised {summary_of(error)}"}
        try:
            return _packed(id)
        except TypeError:
            what = "None" if id is None else f"a {type(id).__name__}"
            return {"problem": f"returned {what}, where an id is a text, a whole number, a UUID or a tuple of those"}


def from_response(function: Callable[[Any], Hashable]) -> FromResponse:
    """For `ids=`, where your API makes the ids. `function` finds the id in the response to an accepted request."""
    if not callable(function):
        raise arguments.refuse("function", function, "a function of the response, such as lambda r: r.json()['id']")
    return FromResponse(function)


ResponseId = Any  # a text, a list of these for a tuple, or a dict with the key "int", "uuid", "bytes" or "problem"


def _packed(id: object) -> ResponseId:
    if isinstance(id, str):
        return str(id)
    if isinstance(id, bytes):
        return {"bytes": id.hex()}
    if isinstance(id, UUID):
        return {"uuid": id.hex}
    if isinstance(id, int) and not isinstance(id, bool):
        return {"int": f"{id:d}"}  # as text, since it may have more than 64 bits
    if isinstance(id, tuple):
        return [_packed(part) for part in id]
    raise TypeError


def unpacked_id(id: ResponseId) -> Hashable:
    """Returns the id that `FromResponse.read` found. Raises a LookupError with the reason if it found none."""
    if not isinstance(id, dict):
        return tuple(map(unpacked_id, id)) if isinstance(id, list) else str(id)
    ((kind, text),) = id.items()
    if kind == "problem":
        raise LookupError(text)
    return int(text) if kind == "int" else UUID(text) if kind == "uuid" else bytes.fromhex(text)
