"""Runs that follow each other on the same queues, as those of a capacity search or an audit do."""

from collections.abc import Mapping
from typing import Any

from ..analysis import wording as say
from ..analysis.capacity.trial import usual_backlog
from ..analysis.measures.messages.drain import IN_FLIGHT
from ..analysis.verdict import Check
from ..brokers.queue import Queue, Target
from ..consumers.base import Consumers
from ..errors import UsageError
from ..load.messages import Messages
from ..load.phases import idle, steady
from ..recording.recording import Recording
from .control.drain import LONGEST
from .control.proxy import Proxies
from .live import LiveRun
from .observer import Observer
from .plan import ConsumersByQueue, Load, RunPlan, SharedOptions

Stages = Mapping[Queue, Consumers | None]


class TrialOptions(SharedOptions, total=False):
    messages: Messages


class Trials:
    """Each run starts new consumers. With a witness, which keeps its results, the messages' numbers go on."""

    def __init__(
        self,
        target: Target,
        consumers: ConsumersByQueue,
        options: Mapping[str, Any],
        observer: Observer,
        metrics: str,
        proxies: Proxies,
        checks: tuple[Check, ...] = (),
    ) -> None:
        """Checks the options of a run among `options`, and that the queues support `checks`."""
        self.target, self.observer, self.proxies, self._metrics = target, observer, proxies, metrics
        self.options: dict[str, Any] = {k: v for k, v in options.items() if k in TrialOptions.__annotations__}
        plan = RunPlan(target, idle(0.1), consumers, drain=0, **self.options)
        self.without_load: list[Recording] = []  # of the runs that only declared or emptied the queues
        if plan.undeclared():  # a run without load lets the service declare its queues
            with LiveRun(plan, observer, metrics, faults=proxies) as live:
                pass
            self.without_load.append(live.recording)
        expect: dict[str, Any] = {"expect": checks} if checks else {}
        self.plans = plans = RunPlan(target, steady(1, 1), consumers, **expect, **self.options).queues
        listed = (
            consumers
            if isinstance(consumers, Mapping)
            else {next((p for p in plans if p.consumers), plans[0]).queue: consumers}
        )
        # The test's own queues come first, as the run has them: a single witness belongs to the first of those.
        given = {queue: each if isinstance(each, Consumers) else None for queue, each in listed.items()}
        planned = {plan.queue: given.get(plan.queue) for plan in plans}
        self.stages: Stages = {**{queue: each for queue, each in given.items() if queue in planned}, **planned}
        self.labels = {plan.queue: plan.label for plan in plans}
        self.ours = all(queue.ours for queue in self.stages)
        self._usual_backlog = dict.fromkeys(self.stages, 0.0)  # what other producers keep where consumers keep up
        self._last: RunPlan | None = None

    @property
    def next_id(self) -> int:
        """The number of the next run's first message."""
        return self._last.first_id + self._last.schedule.total if self._last and self.options.get("witness") else 0

    def stage(self, chosen: Queue | None, caller: str) -> tuple[Queue, Consumers]:
        """Returns the queue whose consumers `caller` acts on: `chosen`, or else the only one that has any."""
        found = [(queue, given) for queue, given in self.stages.items() if given and chosen in (None, queue)]
        if not found:
            which = "" if chosen is None else f", and consumers= has none for {chosen!r}"
            raise UsageError(f"{caller} needs consumers that it can start{which}")
        if len(found) > 1:
            names = ", ".join(self.labels[queue] for queue, _ in found)
            raise UsageError(f"several queues have consumers ({names}): give {caller} the one to act on as stage=")
        return found[0]

    def start(self, load: Load, stages: Stages, drain: float | None, **options: Any) -> LiveRun:
        """`options` take the place of the usual ones in this run."""
        self._last = RunPlan(self.target, load, stages, drain=drain, first_id=self.next_id, **self.options | options)
        return LiveRun(self._last, self.observer, self._metrics, faults=self.proxies)

    def run(self, load: Load, stages: Stages, drain: float | None) -> Recording:
        with self.start(load, stages, drain) as live:
            pass
        return live.recording

    def clear(self, stages: Stages, rate: float, time_left: float = LONGEST) -> str:
        """Empties the queues for a run at this rate. Returns what is in the way if that fails, or else ""."""

        def obstacle(queue: Queue, left: int | None) -> str:
            where = f" in {self.labels[queue]}" if len(stages) > 1 else ""
            if left is None:
                return f"the backlog{where} could not be read"
            allowed = 0 if queue.ours else IN_FLIGHT * rate + self._usual_backlog[queue]
            return f"{say.counted(left, 'message')}{where} did not drain" if left > allowed else ""

        if not [queue for queue in stages if obstacle(queue, _emptied(queue))]:
            return ""
        waited = self.run(idle(0.1), stages, None if time_left >= LONGEST else max(0, time_left))
        self.without_load.append(waited)
        parts = {queue: waited[self.labels[queue]] for queue in stages}
        self._usual_backlog = {queue: usual_backlog(part) for queue, part in parts.items()}
        return next(filter(None, (obstacle(queue, part.backlog.final) for queue, part in parts.items())), "")


def _emptied(queue: Queue) -> int | None:
    """Discards the backlog of a queue that the test made, and returns what is left."""
    if (left := queue.backlog().total) != 0 and queue.ours:
        queue.discard_backlog()
        return queue.backlog().total
    return left
