"""The handlers' stacks as a flame graph, with the outermost frames at the top."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.measures.curves import Curves
from ..analysis.measures.time.stacks.stack import Stack
from ..analysis.windows import under_load

NARROWEST = 0.005  # of the handlers' time
DEEPEST = 24

Label = tuple[str, str, bool]  # a function, its place, and whether it is the user's


class Bar(NamedTuple):
    depth: int
    left: float  # from 0 to 1, as is the share
    share: float
    name: str
    place: str
    own: bool


def flame_graph(curves: Curves) -> list[Bar]:
    """Returns the bars of the load's time, or none without stacks."""
    seconds: defaultdict[tuple[Label, ...], float] = defaultdict(float)
    for each in curves.activity.handling.totals(under_load(curves.history)):
        seconds[_labels(each.stack)] += each.seconds
    total = sum(seconds.values())
    return list(_bars({path: part / total for path, part in seconds.items()}, 0, 0.0))


def _labels(stack: Stack) -> tuple[Label, ...]:
    """Begins at the user's first frame. The user's frames are told apart by line, and a library's by function."""
    frames = stack.frames[stack.frames.index(stack.own[0]) if stack.own else 0 :]
    labels = [
        (f.function, f"{f.file}:{f.line}", True) if f.source == "user" else (f.name or f.function, f.file, False)
        for f in frames
    ]
    return (*labels, *([(frames[-1].call, "", False)] if frames[-1].call else []))[:DEEPEST]


def _bars(shares: dict[tuple[Label, ...], float], depth: int, left: float) -> Iterator[Bar]:
    below: dict[Label, dict[tuple[Label, ...], float]] = {}
    for path, share in shares.items():
        if len(path) > depth:
            below.setdefault(path[depth], {})[path] = share
    for label, paths in sorted(below.items(), key=lambda item: -sum(item[1].values())):
        if (share := sum(paths.values())) >= NARROWEST:
            yield Bar(depth, left, share, *label)
            yield from _bars(paths, depth + 1, left)
            left += share
