"""Runs a user's command as a local process, and signals or kills it together with its descendants."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import psutil

from ...errors import HarnessError
from .state_dir import own_state_dir
from .tree import ProcessTree


class ProcessProgram:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: str | os.PathLike[str] | None) -> None:
        self._resource_dir = own_state_dir().resource_dir("process")
        self._tree = ProcessTree(self._resource_dir / "consumer.tree")
        self.freeze, self.thaw = self._tree.freeze, self._tree.thaw
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **env, **self._tree.new_marker()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise HarnessError(f"the consumer could not be started: {error}") from None
        self._tree.record_root(self._process.pid)

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout
        with self._process.stdout as stream:
            while chunk := os.read(stream.fileno(), 2**16):
                yield chunk

    def usage(self) -> tuple[float, int] | None:
        if not (root := self._tree.root()):
            return None
        cpu, memory = 0.0, 0
        with suppress(psutil.Error):
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error), process.oneshot():
                    cpu, memory = cpu + sum(process.cpu_times()[:4]), memory + process.memory_info().rss
        return cpu, memory

    def exit_code(self) -> int | None:
        return self._process.poll()

    def terminate(self) -> None:
        """Sends SIGTERM to the root process only, as a supervisor would, and leaves it to stop its own children."""
        self._process.terminate()

    def remove(self) -> None:
        self._process.poll()  # reap it first, or its zombie would look like an unrelated process that has reused the id
        self._tree.kill()
        self._process.kill()
        self._process.wait(10)
        shutil.rmtree(self._resource_dir, ignore_errors=True)
