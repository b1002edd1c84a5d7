"""`Command` and `Container`: the user's own consumer, unchanged."""

import os
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from .. import arguments
from ..arguments import Duration
from ..brokers.queue import Queue
from ..recording.entries import ConsumerSetup
from ..runtime.nodes.base import Program
from ..runtime.processes.program import ProcessProgram
from .base import Assignment, Consumers
from .membership import Membership
from .supervisor import Supervisor

Argv = str | Sequence[str | os.PathLike[str]]


class _Programs(Consumers):
    def __init__(self, count: int, env: Mapping[str, object] | None, ready: str | None, stop_timeout: Duration):
        super().__init__(count)
        if env is not None and not isinstance(env, Mapping):
            raise arguments.refuse("env", env, "a dict of environment variables")
        self._env = {arguments.text("a name in env", name): str(value) for name, value in (env or {}).items()}
        self._ready = None if ready is None else arguments.text("ready", ready)
        self._stop_timeout = arguments.seconds("stop_timeout", stop_timeout, zero=True)

    @property
    def setup(self) -> ConsumerSetup:
        return ConsumerSetup(kind=type(self).__name__.lower(), count=self.count)

    def start(self, assignment: Assignment) -> Supervisor:
        queue = assignment.queue
        return Supervisor(
            lambda: self._launch(queue),
            self.count,
            assignment.log_stem,
            queue.cluster.redact,
            self._ready,
            self._stop_timeout,
            Membership.of(queue),
        )

    def _environment(self, ours: Mapping[str, str]) -> dict[str, str]:
        """Adds the user's variables to ours, expanding ours in them: BROKER_URL=${QUEUELAG_URL}. Other $ signs stay."""
        theirs = dict(self._env)
        for name, value in ours.items():
            theirs = {key: text.replace(f"${{{name}}}", value) for key, text in theirs.items()}
        return {**ours, **theirs}

    @abstractmethod
    def _launch(self, queue: Queue) -> Program: ...


class Command(_Programs):
    """`count` copies of a program. No shell is involved.

    The load starts once the broker sees them attached, or, with `ready`, once each has written that text.
    """

    def __init__(
        self,
        argv: Argv,
        count: int = 1,
        *,
        env: Mapping[str, object] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        ready: str | None = None,
        stop_timeout: Duration = 5,
    ) -> None:
        super().__init__(count, env, ready, stop_timeout)
        self._argv = _split_argv("argv", argv)
        self._cwd = cwd

    def _launch(self, queue: Queue) -> Program:
        return ProcessProgram(self._argv, self._environment(queue.environment(in_container=False)), self._cwd)


class Container(_Programs):
    """`count` containers of an image. `ready` is as for Command."""

    def __init__(
        self,
        image: str,
        count: int = 1,
        *,
        command: Argv | None = None,
        env: Mapping[str, object] | None = None,
        ready: str | None = None,
        stop_timeout: Duration = 5,
    ) -> None:
        super().__init__(count, env, ready, stop_timeout)
        self._image = arguments.text("image", image)
        self._command = None if command is None else _split_argv("command", command)

    def _launch(self, queue: Queue) -> Program:
        env = self._environment(queue.environment(in_container=True))
        return queue.cluster.companion(self._image, self._command, env)


def _split_argv(name: str, argv: Argv) -> list[str]:
    words = shlex.split(argv) if isinstance(argv, str) else argv
    if not isinstance(words, Sequence) or not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise arguments.refuse(name, argv, "a command line, or a list of its words")
    return [os.fspath(word) for word in words]
