"""One connection, with replies as the server gives them. It never repeats a command by itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ...errors import BrokerError, UsageError
from ..batching import NotSent
from ..urls import split_checked

Command = Sequence[str | bytes | int | float]
_TLS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
CONNECT_TIMEOUT = 2.0
OURS = "queuelag"


class Refused(BrokerError):
    """The server answered with an error."""


class OutOfMemory(Refused):
    pass


def checked_url(url: str) -> str:
    parts = split_checked("the Redis URL", url, ("redis", "rediss"), _TLS if url.startswith("rediss") else ())
    if not (parts.path.strip("/") or "0").isdecimal():
        raise UsageError("the path of the Redis URL must be the number of a database, such as /0")
    try:
        _ = parts.port
    except ValueError:
        raise UsageError("the port of the Redis URL must be a number up to 65535") from None
    return url


class Connection:
    def __init__(self, url: str, timeout: float = 10.0) -> None:
        pool: Any = redis.ConnectionPool.from_url(
            url,
            protocol=2,
            retry=Retry(NoBackoff(), 0),
            socket_timeout=timeout,
            socket_connect_timeout=min(timeout, CONNECT_TIMEOUT),
        )
        self.database = int(pool.connection_kwargs.get("db", 0))
        self._connection = pool.make_connection()

    def call(self, *command: str | bytes | int | float) -> Any:
        return self.all([command])[0]

    def all(self, commands: Sequence[Command], *, refusals: bool = False) -> list[Any]:
        """Sends the commands in one write, and returns their replies. With `refusals`, an error is a reply too."""
        if not commands:
            return []
        try:
            self._connection.connect()
        except (redis.RedisError, OSError) as error:
            self.close()
            raise NotSent(str(error)) from None
        with self._closed_on_error():
            self._connection.send_packed_command(self._connection.pack_commands(commands))
            replies = [self._reply() for _ in commands]
        for reply in replies:
            if isinstance(reply, Refused) and not refusals:
                raise reply
        return replies

    def has_input(self) -> bool:
        """Whether a message of a subscription has arrived."""
        with self._closed_on_error():
            return bool(self._connection.can_read())

    def receive(self) -> Any:
        """Waits for a message of a subscription."""
        with self._closed_on_error():
            return self._connection.read_response()

    def introduce(self) -> None:
        """Names the connection, so that a consumer of the harness is not taken for one of the user's."""
        with suppress(BrokerError):
            self.call("CLIENT", "SETNAME", OURS)

    def scan(self, command: Command, pattern: str, pages: int | None = None) -> Iterator[bytes]:
        cursor, page = None, 0
        while cursor != b"0" and page != pages:
            cursor, found = self.call(*command, cursor or 0, "MATCH", pattern, "COUNT", 2000)
            page += 1
            yield from found

    def clients(self) -> list[dict[str, str]] | None:
        """The clients of this database. None where the server does not let them be listed."""
        (listing,) = self.all([("CLIENT", "LIST")], refusals=True)
        if isinstance(listing, Refused):
            return None
        lines = listing.decode(errors="replace").splitlines()
        clients = [dict(field.partition("=")[::2] for field in line.split()) for line in lines]
        return [client for client in clients if client["db"] == str(self.database)]

    def close(self) -> None:
        self._connection.disconnect()

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            self.close()
            raise BrokerError(str(error)) from None

    def _reply(self) -> Any:
        try:
            return self._connection.read_response()
        except redis.OutOfMemoryError as error:
            return OutOfMemory(str(error))
        except redis.ResponseError as error:
            return Refused(str(error))


def fields_of(info: bytes) -> dict[str, str]:
    """The fields of a reply to INFO."""
    return dict(line.partition(":")[::2] for line in info.decode(errors="replace").splitlines())


def pairs(reply: Sequence[Any]) -> dict[str, Any]:
    return {name.decode(errors="replace"): value for name, value in zip(reply[::2], reply[1::2], strict=True)}


def literal(text: str) -> str:
    """A pattern that matches only this text."""
    return "".join(f"\\{character}" if character in "*?[]\\" else character for character in text)
