"""The broker's own count of what consumers acknowledged during a run."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ...brokers.queue import Queue
from ...errors import BrokerError
from ...recording.entries import Tally
from ...waiting import wait_for


class Acknowledgements:
    """The broker's count since this was made, before the consumers started. None if it keeps no such count.

    `each_once` says whether the relay saw each message of the load acknowledged at its first delivery. If just those
    have left the queue, the broker's count has nothing to add, and is not waited for.
    """

    def __init__(self, queue: Queue, each_once: Callable[[], bool]) -> None:
        self._queue, self._each_once = queue, each_once
        self._before = queue.tally(unused=Tally(finished=0))
        self._while_attached: tuple[Tally, int] | None = None  # with the number of messages that had left by then

    @property
    def counted(self) -> bool:
        return self._before is not None

    def count_while_attached(self, left: int, confirmed: int) -> None:
        """Take the count before the consumers go, since the broker can then lose their last acknowledgements."""
        if tally := self._count(left, confirmed):
            self._while_attached = (tally, left)

    def closing(self, left: int, confirmed: int) -> Tally | None:
        """The count for the whole run. Messages that left while the consumers shut down are taken as acknowledged."""
        if self._while_attached is None:
            return self._count(left, confirmed)
        tally, left_then = self._while_attached
        return replace(tally, finished=tally.finished + left - left_then)

    def _count(self, left: int, confirmed: int) -> Tally | None:
        """The count so far. The broker's figures trail, so it waits for them to reach the number that have `left`.

        `left` takes `confirmed` messages to have arrived. More may have, as at a stage that gets several for each.
        """
        before, tally = self._before, None
        if before is None:
            return None
        if not left:
            return Tally(finished=0)

        def reached() -> bool:
            nonlocal tally
            if left == confirmed and self._each_once():
                tally = Tally(finished=left)
            elif (now := self._queue.tally()) and now.finished >= before.finished:
                tally = Tally(
                    finished=now.finished - before.finished,
                    redelivered=max(0, now.redelivered - before.redelivered),
                    auto_acked=max(0, now.auto_acked - before.auto_acked),
                    published=max(0, now.published - before.published),
                )
            return tally is not None and tally.finished >= left + max(0, tally.published - confirmed)

        with suppress(BrokerError):
            wait_for("the broker's count", reached, timeout=self._queue.counting_delay, interval=0.1)
        return tally
