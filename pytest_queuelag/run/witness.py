"""Evidence from outside the consumer of which messages it processed."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import numpy as np

from .. import arguments
from ..brokers.clients import Delivery
from ..brokers.queue import Queue
from ..errors import UsageError
from ..load.schedule import Ids
from .journal import Journal
from .sampler import Sampler
from .tap import Tap

MOST_TIME = 0.1  # the share of the test's thread that a function witness may take during the run


@dataclass(frozen=True)
class Output:
    """A queue to which the consumer publishes one message for each that it has processed.

    `id` finds the input's id in such a message. By default it is the queuelag-id header, passed on.
    """

    queue: Queue
    id: Callable[[Delivery], int | str | None] | None = None


Witness = Queue | Output | Callable[[], Iterable[int | str]]


def checked_witness(witness: object) -> Output | Callable[[], Iterable[int | str]]:
    if isinstance(witness, Queue):
        return Output(witness)
    if isinstance(witness, Output) or callable(witness):
        return witness
    raise arguments.refuse("witness", witness, "an output queue, Output(queue, id=), or a function that returns ids")


class OutputWitness:
    """Consumes an output queue on a thread of its own, and tells the journal of each queue that it witnesses."""

    pause = 0.0

    def __init__(self, output: Output, run: str, journals: Sequence[Journal], parts: ExitStack) -> None:
        self._output = output
        self._run = run
        self._journals = journals
        self._problem: str | None = None
        self._tap = Tap(output.queue.tap(), self._on_delivery)
        parts.callback(self._tap.stop)
        self._counter = Sampler(journals[0].interval, self._note_count, lambda _: None)
        parts.callback(self._counter.stop)

    def start(self) -> None:
        self._tap.await_attached()
        self._counter.start()

    def poll(self) -> None:
        if self._problem:
            raise UsageError(self._problem)

    def complete(self) -> bool:
        self._counter.stop()
        caught_up = self._tap.caught_up()
        self.poll()
        self._note_count()
        return caught_up

    def _note_count(self) -> None:
        for journal in self._journals:
            journal.note_witnessed()

    def _on_delivery(self, delivery: Delivery) -> None:
        if delivery.run not in (None, self._run):
            return
        try:
            found = self._output.id(delivery) if self._output.id else delivery.id
            if found is None and not self._output.id:
                raise LookupError("it has no queuelag-id header; pass that on, or give Output(queue, id=)")
            if found is not None:
                for journal in self._journals:
                    journal.witnessed(int(found))
        except Exception as error:
            self._problem = f"the witness found no id in a message of {self._output.queue.name!r}: {error!r}"


class FunctionWitness:
    """Calls the user's function on the test's own thread, so that it may use the test's database connection."""

    def __init__(self, function: Callable[[], Iterable[int | str]], journals: Sequence[Journal]) -> None:
        self._function = function
        self._journals = journals
        self.pause = 0.0  # seconds from one call to the next
        self._next_poll = 0.0
        if earlier := len(self._ids()):
            raise UsageError(
                f"the witness returns {earlier:,} ids before any load, which would hide losses: start it empty"
            )

    def start(self) -> None:
        self.poll()

    def poll(self) -> None:
        """Call the function if its turn has come. However slow it is, it gets a tenth of the time at most."""
        if (began := time.monotonic()) < self._next_poll:
            return
        with suppress(Exception):  # a locked table or a half-written line; the last call raises whatever lasts
            self.complete()
        self.pause = max(self._journals[0].interval, (time.monotonic() - began) / MOST_TIME)
        self._next_poll = began + self.pause

    def complete(self) -> bool:
        asked_at = self._journals[0].now
        ids = self._ids()
        for journal in self._journals:
            journal.witnessed_all(ids, asked_at)
        return True

    def _ids(self) -> Ids:
        found = self._function()
        try:
            return np.fromiter(map(int, found), dtype=np.int64)
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"the witness must return whole-number ids: {error}") from None


def start_witness(
    given: Output | Callable[[], Iterable[int | str]], run: str, journals: Sequence[Journal], parts: ExitStack
) -> OutputWitness | FunctionWitness:
    return OutputWitness(given, run, journals, parts) if isinstance(given, Output) else FunctionWitness(given, journals)
