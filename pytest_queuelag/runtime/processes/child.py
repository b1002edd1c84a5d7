"""A Python child process of ours, and the private socket over which it and its parent exchange objects.

The job travels over that socket too, so no password is ever on a command line or in the environment.
"""

import os
import pickle
import queue
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from ...errors import UsageError
from .forkserver import ForkedProcess


class _Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        self.write(cloudpickle.dumps(message))

    def write(self, data: bytes) -> None:
        """Sends bytes. A closed peer is ignored here, because the reading side notices it."""
        with self._lock, suppress(OSError):
            self._socket.sendall(data)

    def __iter__(self) -> Iterator[Any]:
        with self._socket.makefile("rb") as stream, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                yield pickle.load(stream)

    def close(self) -> None:
        self._socket.close()


class Child:
    """The parent's handle on a child that runs `main()` of `module`. `on_message` is called on a reader thread."""

    def __init__(self, module: str, job: object, on_message: Callable[[Any], None]) -> None:
        pickled_job = pickled(job)
        ours, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_tail = ""
        with theirs:
            self._process = ForkedProcess(module, theirs.fileno(), self._output.fileno())
        self._channel = _Channel(ours)
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._outgoing.put(pickled_job)
        threading.Thread(target=self._write, daemon=True).start()
        # Thread.is_alive() will not do: if an interrupt arrives inside it, Python marks a running thread as ended.
        self._ended = threading.Event()
        threading.Thread(target=self._read, args=(on_message,), daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def ended(self) -> bool:
        """Whether the child has exited and all its messages have been handled."""
        return self._ended.is_set()

    def send(self, message: object) -> None:
        """Queues a message for the child. It never blocks, even if the child is stuck."""
        self._outgoing.put(cloudpickle.dumps(message))

    def close(self, grace: float) -> None:
        """Give the child `grace` seconds to end by itself, then kill it."""
        if self._output.closed:
            return
        self._ended.wait(grace)
        self._process.kill()
        self._ended.wait(10)
        self._outgoing.put(b"")
        self._channel.close()
        with self._output:
            self._output.seek(max(0, self._output.tell() - 4000))
            self._log_tail = self._output.read().decode(errors="replace").strip()

    def exit_report(self) -> str:
        """Describes an unexpected exit: the exit code or signal, and the last lines of output."""
        self._process.wait(1)
        self.close(0)
        return "\n".join([how_it_ended(self._process.wait(0) or 0), *self._log_tail.splitlines()[-12:]])

    def _write(self) -> None:
        while data := self._outgoing.get():
            self._channel.write(data)

    def _read(self, on_message: Callable[[Any], None]) -> None:
        try:
            for message in self._channel:
                on_message(message)
        finally:
            self._ended.set()


class Parent:
    """The child's connection to its parent. `job` is the first message that the parent sent."""

    def __init__(self) -> None:
        # Once glibc has freed a block this large, it keeps smaller ones for reuse (see M_MMAP_THRESHOLD in mallopt(3)).
        # Until then it returns each batch of a megabyte to the system, and the next one takes 250 page faults.
        bytes(2**24)
        connection = socket.socket(fileno=int(sys.argv[1]))
        connection.setblocking(True)  # a socket that gevent made is non-blocking
        self._channel = _Channel(connection)
        self._messages = iter(self._channel)
        self.job = next(self._messages)
        self.send = self._channel.send

    def close(self) -> None:
        """Closes the connection in a fork of the child, so that the parent still notices when the child exits."""
        os.close(int(sys.argv[1]))

    def listen(self, on_message: Callable[[Any], None]) -> None:
        """Calls `on_message` for each of the parent's messages, on a thread. The child exits if the parent does."""

        def relay() -> None:
            try:
                for message in self._messages:
                    on_message(message)
            except Exception:
                traceback.print_exc()
            os._exit(1)

        threading.Thread(target=relay, daemon=True).start()


def pickled(job: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"messages=, the functions of simulated workers, and publish= with processes= run in another process, "
            f"and one of them refers to something that cannot be copied there: {error}"
        ) from None


def how_it_ended(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"


def send_by_value(function: object) -> None:
    """Has the module of a user's function pickled by value, because a child may be unable to import a test file."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    path = getattr(module, "__file__", None)
    if path and not path.startswith((sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]))):
        cloudpickle.register_pickle_by_value(module)
