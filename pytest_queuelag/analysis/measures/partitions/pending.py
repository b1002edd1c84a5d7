"""Whether a group that shows no progress may only be waiting for the timer of its next commit."""

import numpy as np

from ...windows import Window
from ..timeline import Timeline
from .dropouts import dropouts, keeps_dropping_out

LONGEST_COMMIT_INTERVAL = 60.0  # among the defaults: Kafka Connect's
LATE = 1.25  # a commit that has not come after this many intervals is overdue


def first_commit_pending(timeline: Timeline) -> bool:
    """Whether the group's members go on reading, and have not yet had to make their first commit."""
    times, ends, positions = timeline.partition_offsets
    if timeline.evidence.workers or not len(times) or (positions != positions[0]).any():
        return False
    if (ends[-1] == positions[-1]).all() or times[-1] > LATE * LONGEST_COMMIT_INTERVAL:
        return False
    if any(program.last.commits or program.last.other_group for program in timeline.programs):
        return False
    _, members = timeline.known(timeline.sampled("consumers"), Window(0, np.inf))
    stays = bool(members[-1:].any()) and not dropouts(timeline) and not keeps_dropping_out(timeline)
    return stays and keeps_fetching(timeline)


def default_commit_interval(timeline: Timeline) -> float:
    """The default of the framework that the programs' client ids name, or else 0."""
    return max((program.last.default_commit_interval for program in timeline.programs), default=0.0)


def keeps_fetching(timeline: Timeline) -> bool:
    """Whether the relay saw the programs fetch further in the run's later half, or fetch all that there was."""
    _, ends, positions = timeline.partition_offsets
    end = timeline.history.end
    count = fetched(timeline, end)
    return count > 0 and (count > fetched(timeline, end / 2) or count >= (ends[-1] - positions[0]).sum())


def fetched(timeline: Timeline, moment: float) -> int:
    """How far the consumers had fetched beyond the group's first offsets, over all partitions."""
    traffic = [program.at(moment) for program in timeline.programs]
    starts = enumerate(timeline.partition_offsets[2][0])
    return round(sum(max([0, *(each.fetched.get(number, 0) - start for each in traffic)]) for number, start in starts))
