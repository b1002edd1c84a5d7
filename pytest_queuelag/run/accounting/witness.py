"""Evidence from outside the consumer of which messages it processed."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ... import arguments
from ...brokers.clients import Delivery
from ...brokers.queue import Queue, Target, among
from ...consumers.naming import function_name
from ...errors import UsageError
from ...recording.causes import EventKind
from ..sampling.journal import Journal
from ..sampling.sampler import Sampler
from .ids import UNKNOWN, MessageIds
from .response_ids import EarlyResults, ResponseIds
from .tap import Tap

MOST_TIME = 0.1  # the share of the test's thread that a function witness may take during the run


@dataclass(frozen=True)
class Output:
    """A queue to which the consumer publishes one message for each that it has processed.

    `id` finds the input's id in such a message. By default it is the queuelag-id header, passed on.
    """

    queue: Queue
    id: Callable[[Delivery], Hashable] | None = None


Function = Callable[[], Iterable[Hashable]]
Witness = Queue | Output | Function


@dataclass(frozen=True)
class WitnessPlan:
    source: Output | Function
    ids: MessageIds
    is_a_stage: bool = False  # whether the output queue is one of the run's own, and so must keep its messages

    def described(self) -> tuple[str, str]:
        """Returns the `witness_kind` and the `witness_name` of a Setup."""
        source = self.source
        return ("queue", source.queue.name) if isinstance(source, Output) else ("function", function_name(source))


def plan_witnesses(
    target: Target, stages: Sequence[Queue], first: Queue, witness: object, ids: MessageIds
) -> dict[Queue, WitnessPlan]:
    """Returns the witness of each stage that the test gave one. A bare witness is that of `first`."""
    given = witness if isinstance(witness, Mapping) else {} if witness is None else {first: witness}
    if unknown := [queue for queue in given if queue not in stages]:
        raise UsageError(f"witness= names {unknown[0]}, which is not one of this run's queues")
    plans = {}
    fed = target.queues() if given else []
    for queue, each in given.items():
        source = _checked(each)
        if isinstance(source, Output) and among(source.queue, [queue, *fed]):
            raise UsageError(
                f"{source.queue.name!r} cannot be the witness of {queue.name!r}: "
                "messages arrive there before they are processed"
            )
        plans[queue] = WitnessPlan(source, ids, isinstance(source, Output) and among(source.queue, stages))
    return plans


def _checked(witness: object) -> Output | Function:
    if isinstance(witness, Queue):
        return Output(witness)
    if isinstance(witness, Output) or callable(witness):
        return witness
    raise arguments.refuse("witness", witness, "an output queue, Output(queue, id=), or a function that returns ids")


class OutputWitness:
    """Consumes an output queue on a thread of its own, and tells the journal of each queue that it witnesses."""

    pause, next_poll = 0.0, math.inf

    def __init__(
        self, output: Output, tapped: Queue, ids: MessageIds, run: str, journals: Sequence[Journal], parts: ExitStack
    ) -> None:
        self._output = output
        self._ids = ids
        self._known = 0
        self._unknown: list[Hashable] = []  # the first such id
        self._early = EarlyResults(ids)
        self._run = run
        self._journals = journals
        self._problem: str | None = None
        self._tap = Tap(tapped, self._on_delivery)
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
        self._ids.require_any_known(self._known, self._unknown)
        return caught_up

    def _note_count(self) -> None:
        for place, at in self._early.take_known():
            self._note_result(place, at)
        for journal in self._journals:
            journal.note_witnessed()

    def _on_delivery(self, delivery: Delivery) -> None:
        if delivery.run not in (None, self._run):
            return
        try:
            if self._output.id:
                if (found := self._output.id(delivery)) is None:
                    return
                place = int(self._ids.places_of([found])[0])
            elif (found := delivery.id) is not None:
                place = self._ids.place_of_number(found)
            else:
                raise LookupError("it has no queuelag-id header; pass that on, or give Output(queue, id=)")
        except Exception as error:
            self._problem = f"the witness found no id in a message of {self._output.queue.name!r}: {error!r}"
            return
        if place != UNKNOWN:
            self._note_result(place, self._journals[0].now)
            return
        self._unknown = self._unknown or [found]
        if self._output.id and isinstance(self._ids, ResponseIds):
            self._early.add(found, self._journals[0].now, again=True)

    def _note_result(self, place: int, at: float) -> None:
        self._known += 1
        for journal in self._journals:
            journal.witnessed(place, at)


class FunctionWitness:
    """Calls the user's function on the test's own thread, so that it may use the test's database connection."""

    def __init__(self, function: Function, ids: MessageIds, journals: Sequence[Journal]) -> None:
        self._function = function
        self._ids = ids
        self._journals = journals
        self.pause = 0.0  # seconds from one call to the next
        self.next_poll = 0.0  # on the monotonic clock
        self._raising = False
        self._answer: list[Hashable] = []  # the latest, and the place of each of its ids in the load
        self._places = ids.places_of([])
        self._early = EarlyResults(ids)
        self._ask()
        self._before_the_load = self._answer
        if isinstance(ids, ResponseIds):
            ids.old.update(self._answer)
        if earlier := np.count_nonzero(self._places != UNKNOWN):
            raise UsageError(
                f"the witness returns {earlier:,} ids before any load that this run will send, "
                "which would hide losses: start it empty, or give the run other ids="
            )

    def start(self) -> None:
        self.poll()

    def poll(self) -> None:
        """Call the function if its turn has come. However slow it is, it gets a tenth of the time at most."""
        if (began := time.monotonic()) < self.next_poll:
            return
        try:
            self._read()
            self._raising = False
        except Exception as error:  # a locked table or a half-written line; the last call raises whatever lasts
            for journal in [] if self._raising else self._journals:
                journal.event(EventKind.WITNESS_RAISED, f"{type(error).__name__}: {str(error)[:200]}")
            self._raising = True
        self.pause = max(self._journals[0].interval, (time.monotonic() - began) / MOST_TIME)
        self.next_poll = began + self.pause

    def complete(self) -> bool:
        self._read()
        if not (known := int(np.count_nonzero(self._places != UNKNOWN))):
            earlier = set(self._before_the_load)
            self._ids.require_any_known(known, [id for id in self._answer if id not in earlier])
        return True

    def _read(self) -> None:
        asked_at = self._journals[0].now
        new_from = self._ask()
        early = self._look_up_again(self._ids, new_from) if isinstance(self._ids, ResponseIds) else []
        for journal in self._journals:
            journal.witnessed_all(self._places, asked_at, early)

    def _ask(self) -> int:
        """Most answers begin with the one before, and then only the rest is looked up. Returns where that begins."""
        if not isinstance(found := self._function(), Iterable) or isinstance(found, str | bytes):
            raise arguments.refuse(
                "the result of the witness", type(found).__name__, "a list or another iterable of ids"
            )
        answer, same = list(found), len(self._answer)
        same = same if answer[:same] == self._answer else 0
        self._places = np.concatenate([self._places[:same], self._ids.places_of(answer[same:])])
        self._answer = answer
        return same

    def _look_up_again(self, ids: ResponseIds, new_from: int) -> list[tuple[int, float]]:
        """Finds the results whose responses have come meanwhile, and returns when each of them was first seen."""
        unknown, now = np.flatnonzero(self._places == UNKNOWN), self._journals[0].now
        for index in unknown[unknown >= new_from].tolist():
            if self._answer[index] not in ids.old:
                self._early.add(self._answer[index], now, again=False)
        self._places[unknown] = ids.places_of([self._answer[index] for index in unknown.tolist()])
        return self._early.take_known()


def start_witness(
    plan: WitnessPlan, run: str, journals: Sequence[Journal], parts: ExitStack
) -> OutputWitness | FunctionWitness:
    if not isinstance(output := plan.source, Output):
        return FunctionWitness(output, plan.ids, journals)
    tapped = output.queue.copy(parts) if plan.is_a_stage else output.queue.tap()
    return OutputWitness(output, tapped, plan.ids, run, journals, parts)
