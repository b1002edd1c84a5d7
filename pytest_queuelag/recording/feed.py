"""One queue's entries while its run is still going."""

from collections.abc import Sequence
from typing import Protocol

from .entries import Entry, Setup


class Feed(Protocol):
    """One queue's set-up and entries so far. Any thread may read it."""

    @property
    def setup(self) -> Setup: ...

    def since(self, count: int) -> Sequence[Entry]:
        """The entries that came after the first `count`."""
