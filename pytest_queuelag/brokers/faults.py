"""Faults: context managers that are verified to take effect, undo themselves, and land on the timeline."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Self

from ..errors import BrokerError, Inconclusive, UsageError
from ..waiting import wait_for
from .shape import Shape

VERIFY_TIMEOUT = 20.0

Action = Callable[[], None]
Condition = Callable[[], bool]


class Fault:
    """A fault that lasts for a `with` block. Its times are on the monotonic clock, and it ends when `undo` returns."""

    def __init__(
        self, log: "FaultLog", kind: str, node: str | None, apply: Action, in_effect: Condition, undo: Action
    ) -> None:
        self.kind = kind
        self.node = node
        self.began: float | None = None
        self.took_effect: float | None = None
        self.ended: float | None = None
        self.serial = time.monotonic_ns()  # tells it from others of its kind in a recording
        self._apply, self._in_effect, self._undo = apply, in_effect, undo
        self._undone = False
        log.faults.append(self)

    def __repr__(self) -> str:
        return f"<fault {self.kind}{f' on {self.node}' if self.node else ''}>"

    @property
    def active(self) -> bool:
        return self.began is not None and not self._undone

    def __enter__(self) -> Self:
        __tracebackhide__ = True
        if self.began is not None:
            raise UsageError(f"{self} has been used: each `with` needs a fault of its own")
        self.began = time.monotonic()
        try:
            self._apply()
            wait_for("the broker to show it", self._in_effect, timeout=VERIFY_TIMEOUT, interval=0.02)
        except BaseException as error:
            with suppress(BrokerError):
                self.end()
            if not isinstance(error, BrokerError):
                raise
            raise Inconclusive(f"{self} never took effect: {error}\nThe experiment is at fault.") from None
        self.took_effect = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        if self.active:
            self._undone = True
            try:
                self._undo()
            except BaseException:
                # After the test it is tried again. A node that would not return gets its cluster replaced instead.
                self._undone = self.node is not None
                raise
            self.ended = time.monotonic()


class FaultLog:
    """The faults of one test."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []

    def active(self, *kinds: str) -> list[Fault]:
        return [fault for fault in self.faults if fault.active and (not kinds or fault.kind in kinds)]

    def require_all_used(self) -> None:
        """Raises if a fault was never entered. A test that forgot its `with` would otherwise pass without it."""
        for fault in self.faults:
            if fault.began is None:
                self.faults.remove(fault)
                raise UsageError(f"{fault} was never entered, and so did nothing. Use it in a `with` statement.")


class ClusterFaults(FaultLog):
    """One test's faults on a cluster, and the rules on which faults that cluster allows."""

    def __init__(self, title: str, supported: Collection[str], shape: Shape) -> None:
        super().__init__()
        self._title, self._supported, self._shape = title, supported, shape

    def unsupported(self, kind: str) -> UsageError:
        return UsageError(f"{self._title} has no {kind}()")

    def require_allowed(self, kind: str) -> None:
        if kind not in self._supported:
            raise self.unsupported(kind)
        if self._shape.url and not self._shape.allow_faults:
            raise UsageError(
                f"{kind}() would disturb an existing broker. Allow it with --queuelag-faults=allow, "
                "or with allow_faults=True in cluster_at()."
            )

    def require_own_nodes(self, kind: str) -> None:
        self.require_allowed(kind)
        if self._shape.url:
            raise UsageError(f"{kind}() needs control of the nodes, and so a cluster that the fixtures started")
