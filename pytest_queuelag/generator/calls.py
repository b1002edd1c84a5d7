"""Calls a user's function many times at once: on threads, and on an event loop if it returns an awaitable."""

import asyncio
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any

from .django_connections import DjangoConnections

GRACE = 2.0  # seconds that the calls in flight get at the end. A thread cannot be stopped, so a longer call is left

Done = Callable[[object], None]  # is given what a call returned or raised
_Call = tuple[Any, Done]


class Calls:
    """Starts each call at once, on a new thread if none is idle.

    A ThreadPoolExecutor will not do: a call that hangs would keep the process from exiting.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._django = DjangoConnections()
        self._threads: dict[threading.Thread, queue.SimpleQueue[_Call | None]] = {}  # each with its inbox
        self._idle: list[queue.SimpleQueue[_Call | None]] = []
        self._lock = threading.Lock()
        self._on_the_loop: Future[None] | None = None
        self._for_the_loop: asyncio.Queue[tuple[Awaitable[Any], Done] | None] = asyncio.Queue()
        self._closed = False

    def start(self, argument: object, done: Done) -> None:
        if self._is_async:  # the call only makes a coroutine, so it needs no thread
            self._pass_on(self._result_for(argument), done)
            return
        if self._idle:
            inbox = self._idle.pop()  # the last to finish, so that few threads have connections in use
        else:
            inbox = queue.SimpleQueue()
            thread = threading.Thread(target=self._serve, args=(inbox,), name="queuelag-publish", daemon=True)
            thread.start()
            self._threads[thread] = inbox
        inbox.put((argument, done))

    def close(self) -> None:
        """Ends the threads, and cancels what is still awaited."""
        deadline = time.monotonic() + GRACE
        for inbox in self._threads.values():
            inbox.put(None)
        with self._lock:
            self._closed = True
        if self._on_the_loop:
            _event_loop().call_soon_threadsafe(self._for_the_loop.put_nowait, None)
            with suppress(TimeoutError):
                self._on_the_loop.result(GRACE)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, inbox: "queue.SimpleQueue[_Call | None]") -> None:
        with self._django.of_this_thread():
            while call := inbox.get():
                argument, done = call
                result = self._result_for(argument)
                self._idle.append(inbox)
                self._pass_on(result, done)

    def _result_for(self, argument: object) -> object:
        try:
            return self._function(argument)
        except BaseException as error:  # also pytest.fail()
            return error

    def _pass_on(self, result: object, done: Done) -> None:
        if inspect.isawaitable(result):
            self._hand_to_the_loop(result, done)
        else:
            done(result)

    def _hand_to_the_loop(self, awaitable: Awaitable[Any], done: Done) -> None:
        with self._lock:
            if not self._closed:
                loop = _event_loop()
                self._on_the_loop = self._on_the_loop or asyncio.run_coroutine_threadsafe(self._await_all(), loop)
                loop.call_soon_threadsafe(self._for_the_loop.put_nowait, (awaitable, done))
            elif inspect.iscoroutine(awaitable):
                awaitable.close()

    async def _await_all(self) -> None:
        tasks: set[asyncio.Task[None]] = set()
        async with self._django.of_async_code():
            while call := await self._for_the_loop.get():
                tasks.add(task := asyncio.create_task(_await(*call)))
                task.add_done_callback(tasks.discard)
            await asyncio.sleep(0)  # Python warns of a coroutine that is cancelled before it has begun
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks)


async def _await(awaitable: Awaitable[Any], done: Done) -> None:
    try:
        result = await awaitable
    except BaseException as error:
        result = error
    done(result)


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """The one loop of all runs. A client's connections belong to the loop that opened them, and outlive a run."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="queuelag-event-loop", daemon=True).start()
    return loop
