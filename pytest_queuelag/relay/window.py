"""The messages that a consumer holds on one channel, and the limits on when it began work on each."""

import math
from collections import OrderedDict
from collections.abc import Mapping
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from .handling_times import Delivered, HandlingTimes
from .reading import UNKNOWN_ID, Activity, Answer

PATIENCE = 2.0  # seconds after which a message that later ones have overtaken counts as passed over
MARGIN = 2  # no message is taken to need more than this many times the longest handling time so far


class Handled(NamedTuple):
    """One delivery of a message of the load, and the consumer's answer. Moments are on the monotonic clock."""

    id: int
    earliest: float  # work on it began between these two
    latest: float
    handling: float  # seconds, as estimated
    answer: int
    lane: int  # a hash of its key


class HeldMessages:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._held: OrderedDict[int, Delivered] = OrderedDict()  # by delivery tag, which rises
        self._times = HandlingTimes()
        self._delivered = 0
        self._last_answer = -math.inf
        self._longest = 0.0  # handling time
        self._highest_tag = 0  # that has been answered
        self._slowest_overtaken = 0.0

    def __len__(self) -> int:
        return len(self._held)

    def add(self, tag: int, id: int, lane: int, at: float) -> None:
        self._held[tag] = Delivered(id, lane, at, self._delivered, len(self._held))
        self._delivered += 1
        self._activity.hold(1, at)

    def up_to(self, tag: int) -> list[int]:
        return list(takewhile(lambda held: held <= tag, self._held))

    def answer(self, answers: Mapping[int, Answer], at: float, *, batch: bool = False) -> None:
        """Notes answers, by delivery tag, that the consumer sent together. In a `batch`, one frame covered several."""
        free_since, self._last_answer = self._last_answer, at  # also if they are for another queue's messages
        found = {tag: self._held.pop(tag) for tag in sorted(answers) if tag in self._held}
        if not found:
            return
        handling = [self._times.estimate(delivery, at, in_a_batch=batch) for delivery in found.values()]
        self._longest = max(self._longest, *handling)
        if not all(handling):  # they were finished one after another, at moments that the wire does not show
            handling = [fmean(handling)] * len(found)
        for (tag, delivery), seconds in zip(found.items(), handling, strict=True):
            # A consumer begins a message when it gets it, or when it has finished another.
            in_turn = len(answers) == 1 and not (delivery.ahead and self._times.concurrent)
            earliest = max(delivery.at, at - MARGIN * self._longest)
            latest = max(delivery.at, free_since) if in_turn else at
            if tag < self._highest_tag:
                self._slowest_overtaken = max(self._slowest_overtaken, at - delivery.at)
            self._activity.answers[answers[tag]] += 1
            self._activity.work += seconds
            self._activity.rejected_work += seconds * (answers[tag] == Answer.REJECTED)
            if delivery.id != UNKNOWN_ID:
                row = Handled(delivery.id, earliest, latest, seconds, int(answers[tag]), delivery.lane)
                self._activity.answered.append(row)
        self._highest_tag = max(self._highest_tag, *found)
        self._activity.hold(-len(found), at)

    def passed_over(self, now: float) -> int:
        before = now - max(PATIENCE, 2 * self._slowest_overtaken)
        return sum(self._held[tag].at < before for tag in self.up_to(self._highest_tag))

    def release(self, at: float) -> int:
        """Forgets all messages, as the broker does when a channel closes, and returns how many there were."""
        count = len(self._held)
        self._activity.hold(-count, at)
        self._held.clear()
        self._times.skip(count)
        return count
