"""Looks after the database connections that Django opens for each thread that calls a user's function."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any, NoReturn

from ..errors import UsageError


class DjangoConnections:
    """Made on the test's thread. It does nothing unless the test has imported Django."""

    def __init__(self) -> None:
        self._in_a_transaction = [each.alias for each in _opened() if each.in_atomic_block]

    @contextmanager
    def of_this_thread(self) -> Iterator[None]:
        """Closes the thread's connections at the end, since an open one keeps the test database from being dropped."""
        try:
            with ExitStack() as stack:
                for alias in self._in_a_transaction:
                    stack.enter_context(sys.modules["django.db"].connections[alias].execute_wrapper(_refuse))
                yield
        finally:
            for connection in _opened():
                connection.close()

    @asynccontextmanager
    async def of_async_code(self) -> AsyncIterator[None]:
        """Does the same for the thread on which Django runs the queries of async code."""
        if not (asgiref := sys.modules.get("asgiref.sync")):
            yield
            return
        stack = ExitStack()
        await asgiref.sync_to_async(stack.enter_context)(self.of_this_thread())
        try:
            yield
        finally:
            await asgiref.sync_to_async(stack.close)()


def _opened() -> list[Any]:
    db, conf = sys.modules.get("django.db"), sys.modules.get("django.conf")
    return db.connections.all(initialized_only=True) if db and conf and conf.settings.configured else []


def _refuse(*_: object) -> NoReturn:
    raise UsageError(
        "the test is inside a database transaction, and publish= runs on other threads. They would not see the test's "
        "rows, and theirs would not be rolled back. Mark the test with pytest.mark.django_db(transaction=True)"
    )
