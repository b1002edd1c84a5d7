"""Reads a queue's backlog, with what Redis would otherwise hide: a name that nobody uses, and keys that went."""

import time
from dataclasses import replace

from ...errors import BrokerError
from ..clients import Backlog
from .kinds import Kind
from .link import Link
from .purges import detector_of

TIMEOUT = 1.0


class RedisProbe:
    """With `doubted`, an empty queue is unknown until something has been written to it."""

    def __init__(self, url: str, kind: Kind, *, doubted: bool) -> None:
        self._link = Link(url, TIMEOUT)
        self._kind = kind
        self._doubted = doubted
        self._written = False
        self._purges = detector_of(url, TIMEOUT, kind)

    def read(self, *, exact: bool = False) -> Backlog:
        try:
            backlog = self._read(exact)
        except BrokerError as error:
            return Backlog(error=str(error))
        if self._doubted and not self._written:
            return Backlog(error=f"{self._kind.spec.name!r} is empty or misspelt: nothing has been seen to reach it")
        return backlog

    def read_exact(self) -> Backlog:
        for _ in range(3):
            if (reading := self.read(exact=True)).total is not None:
                break
            time.sleep(0.1)
        return reading

    def close(self) -> None:
        self._purges.close()
        self._link.close()

    def _read(self, exact: bool) -> Backlog:
        backlog = self._kind.read(self._link, exact)
        self._written = self._written or bool(backlog.total) or self._was_touched()
        # Last, since a reading that then failed would drop what the detector has found.
        return replace(self._purges.annotate(self._link, backlog), written=self._written)

    def _was_touched(self) -> bool:
        """A job can come and go between two readings. An empty transaction fails if a watched key has changed."""
        commands = [("MULTI",), ("EXEC",), ("WATCH", *self._kind.keys)]
        return self._link.all(commands, refusals=True)[1] is None
