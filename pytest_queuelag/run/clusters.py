"""The clusters of one pytest session, started on first use."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from ..brokers import client_logs, cluster_class, provisioning, registered
from ..brokers.cluster import Cluster
from ..brokers.shape import Blueprint, Shape
from ..errors import BrokerError, UsageError
from ..runtime.nodes.choice import chosen
from ..runtime.processes.state_dir import StateDir, clear, own_state_dir
from ..settings import Settings

Role = Literal["default", "other", "second"]  # "other" has another shape than the default
Slot = tuple[str, Role]  # with the broker


@dataclass(frozen=True)
class _Entry:
    """A cluster, as the other processes that share a state folder find it."""

    shape: Shape
    blueprint: Blueprint
    version: str
    borrower: int | None  # the process that has it, or that never gave it back in order


class Clusters:
    """Keeps each broker's default cluster, the latest of another shape, and a second one. A broken one is replaced."""

    def __init__(self, settings: Settings, shared: StateDir | None = None) -> None:
        self._settings = settings
        self._shared = shared
        self._running: dict[Slot, Cluster] = {}
        self._failures: dict[tuple[str, Shape], str] = {}

    def get(self, broker: str, nodes: object = None, config: object = None, *, second: bool = False) -> Cluster:
        asked = replace(cluster_class(broker).shape_of(nodes, config), second=second)
        usual = asked == cluster_class(broker).shape_of()
        slot: Slot = (broker, "second" if second else "default" if usual else "other")
        shape = self._with_settings(broker, asked, usual)
        client_logs.divert(shape.url)
        if failure := self._failures.get((broker, shape)):
            raise BrokerError(f"(as in an earlier test) {failure}")
        if shared := self._shared_by(slot):
            shared.take_turn()
            if not shape.url:
                self._catch_up(slot)
        if slot in self._running and (self._running[slot].shape != shape or not self._running[slot].fit_for_test()):
            self._remove(slot)
        if slot not in self._running:
            try:
                if shape.url:
                    self._running[slot] = provisioning.connect(broker, shape)
                else:
                    self._running[slot] = provisioning.start(broker, shape, shared or own_state_dir())
            except BrokerError as error:
                self._failures[broker, shape] = str(error)
                raise
        self._save_entry(slot, borrower=os.getpid())
        return self._running[slot]

    def give_back(self, cluster: Cluster) -> None:
        """Resets a cluster after a test, and lets other processes have it."""
        try:
            cluster.reset()
        finally:
            for slot in [slot for slot, running in self._running.items() if running is cluster and cluster.tidy]:
                self._save_entry(slot, borrower=None)

    def close_unusual(self, role: Role = "other") -> None:
        """Removes the clusters of another shape, or the second ones. Even idle, they take CPU from other tests."""
        if self._shared:
            self._shared.take_turn()
        for broker in registered():
            self._remove((broker, role))

    def close(self) -> None:
        """Removes the clusters, unless they are shared: those are removed with their state folder."""
        with ExitStack() as stack:
            for slot in [slot for slot in self._running if not self._shared_by(slot)]:
                stack.callback(provisioning.remove, self._running.pop(slot))

    def _shared_by(self, slot: Slot) -> StateDir | None:
        """The state folder through which other processes share this slot's cluster, if they do."""
        return self._shared if registered()[slot[0]].shared else None

    def _with_settings(self, broker: str, asked: Shape, usual: bool) -> Shape:
        """The shape that a test asked for, together with where the settings say that the nodes are."""
        own = self._settings.of(broker)
        url, image = own.pop("url", ""), own.pop("image", None)
        url = "" if asked.second else url
        if url and not usual:
            raise UsageError(f"the queuelag marker cannot shape the existing broker at --queuelag-{broker}-url")
        if url:
            return Shape.existing(url, own, self._settings.allow_faults)
        runtime = "process" if image is None else chosen(self._settings.checked_runtime)
        image = self._settings.image(broker) if runtime == "docker" else ""
        return replace(asked, runtime=runtime, image=image, settings=tuple(own.items()))

    def _catch_up(self, slot: Slot) -> None:
        """Adopts or drops a shared cluster, according to what other processes did since this one's last turn."""
        entry, known = self._entry(slot), self._running.pop(slot, None)
        if entry and entry.borrower in (None, os.getpid()):
            with suppress(BrokerError):
                if not known or known.blueprint != entry.blueprint:
                    known = provisioning.adopt(slot[0], entry.shape, entry.blueprint, entry.version)
                self._running[slot] = known
                return
        self._remove(slot)

    def _remove(self, slot: Slot) -> None:
        if cluster := self._running.pop(slot, None):
            provisioning.remove(cluster)
        if entry := self._entry(slot):
            clear(Path(entry.blueprint.resource_dir))
            self._file(slot).unlink()

    def _file(self, slot: Slot) -> Path:
        assert self._shared
        return self._shared.folder / f"{slot[0]}-{slot[1]}.json"

    def _entry(self, slot: Slot) -> _Entry | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # as from another release
            return msgspec.json.decode(self._file(slot).read_bytes(), type=_Entry) if self._shared else None
        return None

    def _save_entry(self, slot: Slot, borrower: int | None) -> None:
        if self._shared_by(slot) and not (cluster := self._running[slot]).shape.url:
            entry = _Entry(cluster.shape, cluster.blueprint, cluster.version, borrower)
            self._file(slot).write_bytes(msgspec.json.encode(entry))
