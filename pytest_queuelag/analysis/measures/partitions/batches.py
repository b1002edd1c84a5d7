"""The pauses between a group's commits in which it works through a batch of records.

A client that commits once for each poll takes all that waits in its next poll. Under overload its commits are therefore
ever further apart, although its pace is even.
"""

from dataclasses import dataclass

import numpy as np

from ...windows import Window
from ..timeline import Marks, Series, Timeline
from .commits import SMALLEST_BATCH

SLOWEST = 3.0  # a batch may take this many times as long as its partition's pace gives
OVERDUE = 1.5  # the same for a batch that has not ended
RECENT = 3  # batches that give the pace of one that has not ended


@dataclass(frozen=True)
class Batches:
    """The tables have a column for each partition, and the rows of `Timeline.partition_offsets`."""

    times: Series
    at_work: Marks  # for each step between two readings, whether a batch explains the lack of a commit
    done: Series  # the records that are estimated to be finished and not committed
    longest: float  # seconds

    def cover(self, window: Window) -> Marks:
        """Whether each partition was in a batch throughout a window."""
        steps = (self.times[:-1] >= window.start) & (self.times[1:] <= window.end)
        return np.asarray(self.at_work[steps].all(axis=0) & steps.any())


def batches_of(timeline: Timeline) -> Batches:
    times, ends, positions = timeline.partition_offsets
    at_work, done = np.zeros(np.diff(positions, axis=0).shape, dtype=np.bool_), np.zeros(positions.shape)
    longest = 0.0
    for number in range(positions.shape[1]):
        skipped = timeline.skipped_offsets[:, number] if timeline.has_skipped else 0
        for first, last, pace in _batches(times, ends[:, number] - skipped, positions[:, number] - skipped):
            at_work[first:last, number] = True
            rows = first + np.flatnonzero(positions[first : last + 1, number] == positions[first, number])
            waited = ends[first, number] - positions[first, number]
            done[rows, number] = np.minimum(waited, pace * (times[rows] - times[first]))
            longest = max(longest, float(times[last] - times[first]))
    return Batches(times, at_work, done, longest)


def _batches(times: Series, ends: Series, positions: Series) -> list[tuple[int, int, float]]:
    """Returns the first and last reading and the pace of each batch in one partition.

    A batch has only records that waited when it began. That tells it from a hang after which the consumer catches up.
    """
    edges = np.append(0, np.flatnonzero(np.diff(positions) > 0) + 1)
    waited, counts, seconds = (ends - positions)[edges], np.diff(positions[edges]), np.diff(times[edges])
    busy = np.flatnonzero((counts > 0) & (counts <= waited[:-1]) & (seconds > 0))  # a commit may go backwards
    if not len(busy):
        return []
    paces = counts[busy] / seconds[busy]
    usual = np.quantile(np.repeat(paces, np.ceil(100 * counts[busy] / counts[busy].sum()).astype(int)), 0.5)
    large = (counts[busy] >= SMALLEST_BATCH) & (SLOWEST * paces >= usual) & (np.diff(edges)[busy] > 1)
    found = [(int(edges[n]), int(edges[n + 1]), float(pace)) for n, pace in zip(busy[large], paces[large], strict=True)]
    # It is at least as quick as it has lately been, also where it had time to spare.
    pace = max(counts[each].sum() / seconds[each].sum() for each in (busy[-RECENT:], slice(-RECENT, None)))
    # Clients fetch one poll ahead. One that has left older records behind has a limit on its polls.
    takes_all = len(edges) >= 3 and positions[-1] >= ends[edges[-3]] - 1 and counts[-2:].sum() >= SMALLEST_BATCH
    in_hand = waited[-1] if takes_all else min(waited[-1], 2 * counts[busy[-RECENT:]].max())
    if in_hand >= SMALLEST_BATCH and times[-1] - times[edges[-1]] <= OVERDUE * in_hand / pace:
        found.append((int(edges[-1]), len(times) - 1, float(pace)))
    return found
