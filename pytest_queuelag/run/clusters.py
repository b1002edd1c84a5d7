"""The clusters of one pytest session, started on first use."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ..brokers import NAMES, cluster_class
from ..brokers.cluster import Cluster
from ..brokers.shape import Blueprint, Shape
from ..brokers.urls import Url, with_absolute_files
from ..errors import BrokerError, UsageError
from ..runtime.nodes.choice import chosen
from ..runtime.processes.state_dir import StateDir, clear, own_state_dir
from ..settings import Settings

Slot = tuple[str, bool]  # a broker, and whether the shape is its default


@dataclass(frozen=True)
class _Entry:
    """A cluster, as the other processes of a shared estate find it."""

    shape: Shape
    blueprint: Blueprint
    version: str
    borrower: int | None  # the process that has it, or that never gave it back in order


class Clusters:
    """Keeps each broker's default cluster, and the latest one of another shape. A broken one is replaced."""

    def __init__(self, settings: Settings, shared: StateDir | None = None) -> None:
        self._settings = settings
        self._shared = shared
        self._running: dict[Slot, Cluster] = {}
        self._failures: dict[tuple[str, Shape], str] = {}

    def get(self, broker: str, nodes: object = None, config: object = None) -> Cluster:
        asked = cluster_class(broker).shape_of(nodes, config)
        slot = (broker, usual := asked == cluster_class(broker).shape_of())
        shape = self._placed(broker, asked, usual)
        if failure := self._failures.get((broker, shape)):
            raise BrokerError(f"(as in an earlier test) {failure}")
        if self._shared:
            self._shared.take_turn()
            if not shape.url:
                self._catch_up(slot)
        if slot in self._running and (self._running[slot].shape != shape or not self._running[slot].fit_for_test()):
            self._remove(slot)
        if slot not in self._running:
            cluster = cluster_class(broker)(shape)
            try:
                cluster.connect() if shape.url else cluster.start(self._shared or own_state_dir())
            except BrokerError as error:
                self._failures[broker, shape] = str(error)
                raise
            self._running[slot] = cluster
        self._enter(slot, borrower=os.getpid())
        return self._running[slot]

    def give_back(self, cluster: Cluster) -> None:
        """After a test."""
        try:
            cluster.reset()
        finally:
            for slot in [slot for slot, running in self._running.items() if running is cluster and cluster.tidy]:
                self._enter(slot, borrower=None)

    def close_unusual(self) -> None:
        """Even an idle cluster takes CPU from the measurements of other tests."""
        if self._shared:
            self._shared.take_turn()
        for slot in [(broker, False) for broker in NAMES]:
            self._remove(slot)

    def close(self) -> None:
        """Shared ones go with their estate."""
        with ExitStack() as stack:
            while self._running and not self._shared:
                stack.callback(self._running.popitem()[1].close)

    def _placed(self, broker: str, asked: Shape, usual: bool) -> Shape:
        settings = self._settings
        if url := settings.url(broker):
            if not usual:
                raise UsageError(f"the queuelag marker cannot shape the existing broker at --queuelag-{broker}-url")
            management = settings.management_url(broker)
            return Shape(
                url=Url(with_absolute_files(url)), management_url=management, allow_faults=settings.allow_faults
            )
        runtime = chosen(settings.checked_runtime)
        return replace(asked, runtime=runtime, image=settings.image(broker) if runtime == "docker" else "")

    def _catch_up(self, slot: Slot) -> None:
        """With what other processes did since this one's last turn."""
        entry, known = self._entry(slot), self._running.pop(slot, None)
        if entry and entry.borrower in (None, os.getpid()):
            with suppress(BrokerError):
                if not known or known.blueprint != entry.blueprint:
                    known = cluster_class(slot[0])(entry.shape)
                    known.adopt(entry.blueprint, entry.version)
                self._running[slot] = known
                return
        self._remove(slot)

    def _remove(self, slot: Slot) -> None:
        if cluster := self._running.pop(slot, None):
            cluster.close()
        if entry := self._entry(slot):
            clear(Path(entry.blueprint.resource_dir))
            self._file(slot).unlink()

    def _file(self, slot: Slot) -> Path:
        assert self._shared
        return self._shared.folder / f"{slot[0]}-{'default' if slot[1] else 'other'}.json"

    def _entry(self, slot: Slot) -> _Entry | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # as from another release
            return msgspec.json.decode(self._file(slot).read_bytes(), type=_Entry) if self._shared else None
        return None

    def _enter(self, slot: Slot, borrower: int | None) -> None:
        if self._shared and not (cluster := self._running[slot]).shape.url:
            entry = _Entry(cluster.shape, cluster.blueprint, cluster.version, borrower)
            self._file(slot).write_bytes(msgspec.json.encode(entry))
