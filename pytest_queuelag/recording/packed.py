"""Holds the offsets and histograms of an opened recording as arrays, since a long run has millions of those numbers."""

from array import array
from collections.abc import Sequence

from msgspec.structs import replace

from .entries import Entry, Sample, Timings

_FIELDS: dict[type, tuple[str, ...]] = {
    Sample: ("ends", "positions", "skipped", "stable"),
    Timings: ("buckets", "counts"),
}
FEWEST = 16  # a shorter tuple takes little more memory than an array


class PackedInts(array):  # type: ignore[type-arg]
    """Whole numbers in 4 or 8 bytes each, where a tuple takes 40. It equals the tuple of the same numbers."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | array) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


def packed(entry: Entry) -> Entry:
    """Returns an equal entry, with its long sequences of numbers packed."""
    long = {
        name: _packed(numbers)
        for name in _FIELDS.get(type(entry), ())
        if len(numbers := getattr(entry, name)) >= FEWEST
    }
    return replace(entry, **long) if long else entry


def _packed(numbers: Sequence[int]) -> Sequence[int]:
    for typecode in "Iq":
        try:
            return PackedInts(typecode, numbers)
        except OverflowError:
            continue
    return numbers
