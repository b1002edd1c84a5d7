"""A result that rests on several runs: a capacity, a scaling curve, or a comparison with a baseline."""

from typing import Any, Protocol

from ..recording.recording import Row
from .verdict import Status


class Conclusion(Protocol):
    @property
    def status(self) -> Status: ...

    def rows(self) -> list[Row]:
        """Labelled lines for a report."""

    def as_json(self) -> dict[str, Any]: ...
