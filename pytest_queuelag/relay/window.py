"""The messages that a consumer holds on one channel, and an estimate of when it began work on each.

The wire shows only a delivery and its answer. A consumer is taken to begin messages in the order of their delivery,
and to work on as many at once as it has been seen to. A message then begins when enough earlier ones are answered.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from .reading import UNKNOWN_ID, Activity, Answer, Answered

MOST_AT_ONCE = 1000
PATIENCE = 2.0  # seconds after which a message that later ones have overtaken counts as passed over


class _Held(NamedTuple):
    id: int
    lane: int
    delivered: float
    number: int  # how many were delivered before it


class HeldMessages:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._held: OrderedDict[int, _Held] = OrderedDict()  # by delivery tag, which rises
        self._answer_times: deque[float] = deque(maxlen=2 * MOST_AT_ONCE)
        self._delivered = self._answered = 0
        self._at_once = 1
        self._quickest = math.inf  # the shortest time from a delivery to its answer
        self._highest_tag = 0  # that has been answered
        self._slowest_overtaken = 0.0

    def __len__(self) -> int:
        return len(self._held)

    def add(self, tag: int, id: int, lane: int, at: float) -> None:
        self._held[tag] = _Held(id, lane, at, self._delivered)
        self._delivered += 1
        self._activity.hold(1, at)

    def up_to(self, tag: int) -> list[int]:
        return list(takewhile(lambda held: held <= tag, self._held))

    def answer(self, answers: Sequence[tuple[int, Answer]], at: float) -> None:
        """Notes answers, by delivery tag, that the consumer sent together. It may have worked on all at once."""
        found = [(tag, held, answer) for tag, answer in answers if (held := self._held.pop(tag, None))]
        if not found:
            return
        activity, first = self._activity, self._answered
        self._answered += len(found)
        self._quickest = min(self._quickest, *(at - held.delivered for _, held, _ in found))
        overtaken = max(held.number for _, held, _ in found) + 1 - self._answered
        self._at_once = min(MOST_AT_ONCE, max(self._at_once, overtaken + 1))
        for tag, held, answer in found:
            waited_for = min(held.number - self._at_once, first - 1) - first  # which answer, counted from the end
            free = self._answer_times[waited_for] if -waited_for <= len(self._answer_times) else 0.0
            began = max(held.delivered, min(free, at - self._quickest))
            if tag < self._highest_tag:
                self._slowest_overtaken = max(self._slowest_overtaken, at - held.delivered)
            activity.answers[answer] += 1
            activity.work += (at - began) / len(found)
            if held.id != UNKNOWN_ID:
                activity.answered.append(Answered(held.id, began, at, int(answer), held.lane))
        self._highest_tag = max(self._highest_tag, *(tag for tag, _, _ in found))
        self._answer_times += [at] * len(found)
        activity.hold(-len(found), at)

    def passed_over(self, now: float) -> int:
        before = now - max(PATIENCE, 2 * self._slowest_overtaken)
        return sum(self._held[tag].delivered < before for tag in self.up_to(self._highest_tag))

    def release(self, at: float) -> int:
        """Forgets all messages, as the broker does when a channel closes, and returns how many there were."""
        count = len(self._held)
        self._activity.hold(-count, at)
        self._held.clear()
        self._answered = self._delivered
        return count
