"""A user's command, with every process that it starts."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from ...errors import HarnessError
from .state_dir import own_estate
from .tree import Tree


class ProcessTree:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: str | os.PathLike[str] | None) -> None:
        self._plot = own_estate().resource_dir("process")
        self._tree = Tree(self._plot / "consumer.tree")
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **env, **self._tree.mark()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise HarnessError(f"the consumer could not be started: {error}") from None
        self._tree.started(self._process.pid)

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout
        with self._process.stdout as stream:
            yield from stream

    def exit_code(self) -> int | None:
        return self._process.poll()

    def freeze(self) -> None:
        self._tree.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._tree.signal(signal.SIGCONT)

    def terminate(self) -> None:
        """Only the first process, as a supervisor would: it knows how to wind down the others."""
        self._process.terminate()

    def remove(self) -> None:
        self._process.poll()  # or, if it has ended, its id would seem to be another's
        self._tree.kill()
        self._process.kill()
        self._process.wait(10)
        shutil.rmtree(self._plot, ignore_errors=True)
