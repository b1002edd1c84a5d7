"""Reads the keyspace notifications of a queue's keys, on a server that is set up to send them."""

import secrets
from collections.abc import Sequence

from ...errors import BrokerError
from .connection import Command, Connection, literal
from .subscription import Subscription

CLASSES = "glzxe"  # generic, list, sorted set, expired, evicted
KeyEvent = tuple[bytes, str]  # a key's channel, and what happened to the key


def are_enabled(conn: Connection) -> bool:
    (reply,) = conn.all([("CONFIG", "GET", "notify-keyspace-events")], refusals=True)
    flags = reply[1].decode() if isinstance(reply, list) and reply else ""
    return "K" in flags and ("A" in flags or set(CLASSES) <= set(flags))


class Notifications:
    """A reading publishes a marker on a channel of its own, which shows which events came before that reading."""

    def __init__(self, url: str, timeout: float, database: int, keys: Sequence[str]) -> None:
        self._own = f"queuelag:{secrets.token_hex(8)}"
        channels = [*(f"__keyspace@{database}__:{key}" for key in keys), self._own]
        self._subscription = Subscription(url, timeout, [literal(channel) for channel in channels])

    @property
    def marker(self) -> Command:
        return ("PUBLISH", self._own, "")

    def up_to_marker(self) -> list[KeyEvent] | None:
        """The events before the marker, or None if the connection is lost."""
        events, own = [], self._own.encode()
        try:
            while (message := self._subscription.next())[0] != own:
                events.append((message[0], message[1].decode()))
        except BrokerError:
            return None
        return events

    def close(self) -> None:
        self._subscription.close()
