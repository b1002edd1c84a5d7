"""Time lag while a queue is being watched, from arrivals and progress alone, in bounded memory."""

from collections import deque

MOST_MARKS = 2000


class AgeTracker:
    """Infers how long messages wait in a queue or a partition, which is taken to be first in, first out.

    Messages that were there at the first reading count as having arrived then.
    """

    def __init__(self) -> None:
        self.age = 0.0  # of the oldest message that waits
        self.predates = False  # whether that one was there from the start, and so may be older
        self._marks: deque[tuple[float, int]] = deque()  # when how many had arrived
        self._at = 0.0
        self._taken = self._initial = 0

    def advance(self, at: float, arrived: int, taken: int) -> tuple[float, int]:
        """Returns how long the messages that were taken since the last reading had waited, and their number."""
        marks = self._marks
        if not marks:
            self._at, self._taken, self._initial = at, taken, arrived
        marks.append((at, max(arrived, marks[-1][1] if marks else 0)))
        if len(marks) > 2 and marks[-3][1] == marks[-1][1]:
            del marks[-2]
        count = max(0, taken - self._taken)
        waited = max(0.0, (self._at + at) / 2 - self._arrival(self._taken + count / 2))
        self._at, self._taken = at, self._taken + count
        waiting = taken < arrived and self._taken < marks[-1][1]
        self.age = at - self._arrival(self._taken + 1) if waiting else 0.0
        self.predates = waiting and self._taken < self._initial
        if len(marks) > MOST_MARKS:
            self._thin()
        return waited, count

    def _arrival(self, place: float) -> float:
        """When a message arrived. Places are asked for in order, so the marks before it are forgotten."""
        marks = self._marks
        while len(marks) > 1 and marks[1][1] < place and marks[1][1] <= self._taken:
            marks.popleft()
        before, count = marks[0]
        for at, arrived in marks:
            if arrived >= place:
                return before + (at - before) * (place - count) / (arrived - count) if arrived > count else at
            before, count = at, arrived
        return before

    def _thin(self) -> None:
        """Drops marks evenly in time, so that the oldest are not thinned again and again."""
        first, second, *middle, last = self._marks
        width = (last[0] - second[0]) / (MOST_MARKS / 2) or 1.0
        kept = {(mark[0] - second[0]) // width: mark for mark in middle}
        self._marks = deque([first, second, *kept.values(), last])
