"""Progress that shows in steps: Kafka commits, and acknowledgements or a witness's results that come in batches."""

import numpy as np

from ...windows import Window
from ..timeline import Marks, Series, Timeline, lowest_from_then_on
from .dropouts import keeps_dropping_out
from .pending import default_commit_interval, keeps_fetching

USUAL_COMMIT_INTERVAL = 5.0  # Kafka clients' default
COMMIT_SLACK = 0.5  # seconds by which a commit may show later than its interval
REREADS = 3  # rewinds to one offset that show a retry
SMALLEST_BATCH = 5
IN_BATCHES = 0.8  # the share of all progress that must come in batches


def partition_commit_interval(timeline: Timeline) -> float:
    """How far apart a Kafka group's commits are; 0 where progress shows at once.

    A partition that gets a message only now and then has long pauses between commits, however quick the consumer.
    A message waits half an interval on average, so a pause counts for at most twice the wait that it ended.
    """
    times, ends, positions = timeline.partition_offsets
    moved = positions[1:] > positions[:-1]
    pauses: list[float] = []
    first_waits: list[float] = []
    for number in range(ends.shape[1]):
        commits = np.flatnonzero(moved[:, number]) + 1
        arrivals = np.searchsorted(np.maximum.accumulate(ends[:, number]), positions[commits - 1, number], side="right")
        waits = 2 * (times[commits] - times[np.minimum(arrivals, commits)])
        pauses += np.minimum(np.diff(times[commits]), waits[1:]).tolist()
        first_waits += np.minimum(waits[:1], np.maximum(USUAL_COMMIT_INTERVAL, waits[:1] / 2)).tolist()
    if len(first_waits) > len(pauses) and moved.any(axis=1).sum() >= 3:
        pauses += first_waits
    if not pauses:  # a first commit may be on its way, unless members lose their work by dropping out
        attached = len(times) and any(sample.consumers for sample in timeline.samples)
        if not attached or keeps_dropping_out(timeline):
            return 0.0
        by_default = default_commit_interval(timeline) if moved.any() and keeps_fetching(timeline) else 0.0
        return max(USUAL_COMMIT_INTERVAL, by_default, *first_waits)
    typical = float(np.median(pauses))
    return typical if typical > 2.5 * timeline.setup.sample_interval else 0.0


def skipped_in_time(timeline: Timeline, interval: float) -> Series:
    """The skipped offsets, up to each sample, that were committed as soon as a healthy consumer commits any.

    Compaction may remove records between a consumer's reading and its next commit, which looks like a skip.
    """
    if not timeline.has_skipped:
        return np.zeros(len(timeline.times))
    times, ends, positions = timeline.partition_offsets
    earlier = np.searchsorted(times, times[1:] - interval - COMMIT_SLACK)
    steps, overdue = np.diff(timeline.skipped_offsets, axis=0), np.maximum(0, ends[earlier] - positions[:-1])
    return np.asarray(np.interp(timeline.times, times, [0, *np.maximum(0, steps - overdue).sum(axis=1).cumsum()]))


def batch_interval(times: Series, finished: Series, in_hand: Series | None = None) -> float:
    """How far apart the batches are, if nearly all progress comes in large steps at a regular pace; otherwise 0.

    With `in_hand`, a step counts only if the consumer had those messages already, and so was not just catching up.
    """
    good = ~np.isnan(finished)
    times, steps = times[good], np.diff(lowest_from_then_on(finished[good]))
    if steps.sum() < SMALLEST_BATCH:
        return 0.0
    large = steps >= max(SMALLEST_BATCH, 3 * steps[: np.flatnonzero(steps)[-1] + 1].mean())
    if in_hand is not None:
        large &= in_hand[good][:-1] >= steps / 2
    moments = times[1:][large]
    if len(moments) < 2 or steps[large].sum() < IN_BATCHES * steps.sum():
        return 0.0
    pauses = np.diff(moments[_last_of_each_round(moments, _longer_pause(np.diff(moments)))])
    typical = _longer_pause(pauses) if len(pauses) else 0.0
    return typical if pauses.max(initial=0) <= 2.5 * typical else 0.0


def rate_between_commits(times: Series, positions: Series, window: Window, interval: float) -> float | None:
    """A rate that does not depend on where between two commits the window falls. A column is a partition.

    None if the commits do not span the window.
    """
    rate, slack = 0.0, 1.5 * interval
    for column in positions.T:
        steps = np.diff(column)
        # Readings of a count that stands still can jitter by a fraction of a batch.
        commits = np.flatnonzero(steps > 0.1 * steps.max(initial=0)) + 1
        commits = commits[_last_of_each_round(times[commits], interval)]
        if len(commits := commits[(times[commits] >= window.start) & (times[commits] <= window.end)]):
            first, last = commits[0], commits[-1]
            spanned = times[last] - times[first]
            if spanned < interval / 2 or times[first] - window.start > slack or window.end - times[last] > slack:
                return None
            rate += float((column[last] - column[first]) / spanned)
    return rate or None


def _last_of_each_round(moments: Series, interval: float) -> Marks:
    """Which steps end a round, in which several consumers commit one soon after the other."""
    return np.diff(moments, append=np.inf) > interval / 4


def _longer_pause(pauses: Series) -> float:
    """The upper quartile. Several consumers leave short and long pauses in turn, and one standstill must not count."""
    return float(np.quantile(pauses, 0.75, method="lower"))
