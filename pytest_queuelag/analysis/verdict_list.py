"""The list of verdicts that judging a run returns."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .verdict import Verdict


class Verdicts(list[Verdict]):
    """A list that is true only if it has a verdict and all its verdicts passed.

    `on_read` is called when a verdict or the list's truth is read, so that a result which is discarded can be noticed.
    """

    def __init__(self, verdicts: Iterable[Verdict] = (), on_read: Callable[[], None] | None = None) -> None:
        super().__init__(verdicts)
        self._on_read = on_read

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def __iter__(self) -> Iterator[Verdict]:
        if self._on_read:
            self._on_read()
        return super().__iter__()

    def __getitem__(self, index: Any) -> Any:
        found = list(self)[index]
        return Verdicts(found) if isinstance(index, slice) else found

    def __add__(self, other: Any) -> Any:
        return Verdicts([*self, *other])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and list(self) == list(other)

    __hash__ = None

    def pop(self, index: Any = -1) -> Verdict:
        found: Verdict = self[index]
        del self[index]
        return found
