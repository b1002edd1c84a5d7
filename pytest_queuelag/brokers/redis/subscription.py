"""A connection that is subscribed to channels. It never reconnects, since messages would have been missed."""

from collections.abc import Iterator, Sequence

from ...errors import BrokerError
from .connection import Connection


class Subscription:
    def __init__(self, url: str, timeout: float, patterns: Sequence[str]) -> None:
        self._conn = Connection(url, timeout)
        try:
            self._conn.all([("PSUBSCRIBE", pattern) for pattern in patterns])
        except BrokerError:
            self.close()
            raise

    def next(self) -> tuple[bytes, bytes]:
        """Waits for the next message, and returns its channel and its text."""
        _, _, channel, text = self._conn.receive()
        return channel, text

    def arrived(self, most: int) -> Iterator[tuple[bytes, bytes]]:
        """The messages that are there already."""
        for _ in range(most):
            if not self._conn.has_input():
                return
            yield self.next()

    def close(self) -> None:
        self._conn.close()
