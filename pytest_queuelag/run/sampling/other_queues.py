"""Finds the queues that are not a run's own and in which its load may wait, and reads their backlog."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from ...analysis.measures.messages.other_queues import SETTLING
from ...brokers.clients import Backlog, GroupReader, Probe
from ...brokers.queue import Queue
from ...errors import BrokerError
from ...recording.entries import OtherBacklog
from ..accounting.bindings import Bindings
from ..accounting.witness import Output
from ..plan import RunPlan
from .queue_recorder import QueueRecorder
from .sampler import Sampler

INTERVALS = 2.5  # sample intervals between readings. Every second reading also looks for new queues
MOST_QUEUES = 64  # each takes connections of its own


@dataclass
class _Other:
    stage: QueueRecorder  # whose journal gets the readings
    latest: OtherBacklog
    probe: Probe | None = None
    first_total: int | None = None


class OtherQueues:
    """Those are the queues that the stages' programs or groups also consume, and those that are bound late."""

    def __init__(self, plan: RunPlan, stages: Sequence[QueueRecorder], bindings: Bindings, parts: ExitStack) -> None:
        self._plan, self._stages, self._bindings = plan, stages, bindings
        self._own = [*_beside_the_stages(plan)]
        self._others: dict[tuple[object, str, str], _Other] = {}
        self._groups: dict[QueueRecorder, GroupReader] = {}
        self._lock, self._readings, self._closed = threading.Lock(), 0, False
        parts.callback(self._close)
        self.thread = Sampler(INTERVALS * plan.interval, self._read_in_turn, lambda _: None)
        parts.callback(self.thread.stop)

    def read(self, *, search: bool = True) -> None:
        with self._lock:
            for stage, name, group, bound in self._found() if search and not self._closed else ():
                self._add(stage, name, group, bound=bound)
            for index, other in enumerate(self._others.values()):
                if not self._closed:
                    self._read(other, index)

    def await_settled(self, wait_until: Callable[[Callable[[], bool]], None]) -> None:
        """Gives the other queues time to finish what they hold now. Without any, this is one last search."""
        clock = self._stages[0].journal
        began = clock.now
        last_search = threading.Thread(target=self.read, name="queuelag-sampler", daemon=True)
        last_search.start()
        wait_until(lambda: not last_search.is_alive() or clock.now > began + SETTLING)
        owed = [(other, other.latest.ends) for other in [*self._others.values()]]
        owed = [(other, ends) for other, ends in owed if other.latest.bound or not other.stage.witness]
        deadline = clock.now + SETTLING + INTERVALS * self._plan.interval

        def settled() -> bool:
            owed[:] = [(other, ends) for other, ends in owed if not _finished(other, ends)]
            return not owed or clock.now > deadline

        wait_until(settled)

    def _read_in_turn(self) -> None:
        self._readings += 1
        self.read(search=self._readings % 2 == 0)

    def _found(self) -> Iterator[tuple[QueueRecorder, str, str, bool]]:
        """Yields a stage, another queue's name and group, and whether that is bound to the load's exchange."""
        if beside := [stage for stage in self._stages if stage.queue.cluster is self._plan.target.cluster]:
            yield from ((beside[0], name, "", True) for name in self._bindings.read(beside[0].journal.now))
        for stage in (stage for stage in self._stages if not stage.plan.has_workers):
            for traffic in stage.journal.traffic():
                yield from ((stage, name, group, False) for name, group in traffic.other_queues.items())
                if traffic.other_group:
                    yield stage, stage.queue.name, traffic.other_group, False
            yield from ((stage, name, stage.queue.group or "", False) for name in self._queues_of_group(stage))

    def _queues_of_group(self, stage: QueueRecorder) -> Sequence[str]:
        if not (reader := self._groups.get(stage) or stage.queue.group_reader()):
            return ()
        self._groups[stage] = reader
        try:
            return reader.queues()
        except BrokerError:  # the next search asks again, with a reader that learns anew which nodes there are
            self._groups.pop(stage).close()
            return ()

    def _add(self, stage: QueueRecorder, name: str, group: str, *, bound: bool) -> None:
        cluster = stage.queue.cluster
        stages = [(each.queue.cluster, each.queue.name, each.queue.group or "") for each in self._stages]
        if (key := (cluster, name, group)) in self._others:
            self._others[key].latest = replace(self._others[key].latest, bound=bound or self._others[key].latest.bound)
        elif key not in stages and not any((queue.cluster, queue.name) == key[:2] for queue in self._own):
            # Only this test uses a cluster of ours, so what a queue holds there once the load has begun is the load's.
            loaded = stage.journal.origin is not None or bool(self._plan.schedule.preloaded)
            entry = OtherBacklog(at=0, queue=name, group=group, bound=bound, fresh=loaded and not cluster.shape.url)
            self._others[key] = _Other(stage, entry)

    def _read(self, other: _Other, index: int) -> None:
        known, journal = other.latest, other.stage.journal
        try:
            backlog = _reading(other) if index < MOST_QUEUES else Backlog(error=f"a run reads {MOST_QUEUES} at most")
        except BrokerError as error:
            backlog = Backlog(error=str(error))
        entry = replace(
            known,
            fresh=known.fresh or backlog is None,
            **{name: getattr(backlog or Backlog(total=0), name) for name in ("total", "ready", "ends", "positions")},
            error=other.stage.queue.cluster.redact(backlog.error) if backlog and backlog.error else None,
        )
        if other.first_total is None:
            other.first_total = 0 if entry.fresh else entry.total
        if entry != known:
            other.latest = replace(entry, at=journal.now)
            journal.add(other.latest)

    def _close(self) -> None:
        self._closed = True
        with self._lock:
            for reader in self._groups.values():
                reader.close()
            for other in self._others.values():
                if other.probe:
                    other.probe.close()


def _reading(other: _Other) -> Backlog | None:
    """Returns None for a queue that does not exist, or no longer does, and for one that shows no backlog."""
    if other.probe and (backlog := other.probe.read()).total is not None:
        return backlog
    if not (
        probe := other.stage.queue.probe_of_other(other.latest.queue, other.latest.group, fresh=other.latest.fresh)
    ):
        return None
    if other.probe:
        probe.close()
        return backlog
    other.probe = probe
    return probe.read()


def _finished(other: _Other, ends: Sequence[int]) -> bool:
    """Whether a queue is back at its first level, or its group has passed these offsets."""
    latest = other.latest
    if ends and latest.positions and all(at >= end for at, end in zip(latest.positions, ends, strict=False)):
        return True
    return latest.total is not None and latest.total <= (other.first_total or 0)


def _beside_the_stages(plan: RunPlan) -> Iterator[Queue]:
    """Yields the queues that the run reads as retry queues, dead-letter queues or witnesses."""
    for stage in plan.queues:
        yield from (*stage.roles.retries, *stage.roles.dead_letters)
        yield from filter(None, (stage.queue.dead_letter, stage.queue.dead_letter_copies))
        if stage.witness and isinstance(output := stage.witness.source, Output):
            yield output.queue
