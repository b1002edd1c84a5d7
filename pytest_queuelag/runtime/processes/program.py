"""Runs a user's command as a local process, and signals or kills it together with its descendants."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ...errors import HarnessError
from ..nodes.base import ProgramUsage
from .own_files import with_own_files
from .state_dir import own_state_dir
from .tree import Descendants, ProcessTree


def with_python_path(env: Mapping[str, str], folder: str) -> dict[str, str]:
    return {**env, "PYTHONPATH": ":".join(filter(None, [folder, env.get("PYTHONPATH")]))}


class ProcessProgram:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        python_path: Path | None = None,
        files: Mapping[str, str] | None = None,
    ) -> None:
        """`python_path` is a folder that goes first on its PYTHONPATH. `files` has texts by their relative paths."""
        self._resource_dir = own_state_dir().resource_dir("process")
        self._tree = ProcessTree(self._resource_dir / "consumer.tree")
        self._descendants = Descendants()
        self.freeze, self.thaw = self._tree.freeze, self._tree.thaw
        try:
            if files:
                argv, env, cwd = with_own_files(files, self._resource_dir / "files", argv, env, Path(cwd or "."))
            env = {**os.environ, "PYTHONUNBUFFERED": "1", **env}
            if python_path:
                env = with_python_path(env, str(python_path))
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**env, **self._tree.new_marker()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise HarnessError(f"the program could not be started: {error}") from None
        self._tree.record_root(self._process.pid)

    def output(self) -> Iterator[bytes]:
        assert self._process.stdout
        with self._process.stdout as stream:
            while chunk := os.read(stream.fileno(), 2**16):
                yield chunk

    def usage(self) -> ProgramUsage | None:
        cpu, sizes = 0.0, {}
        for process in self.processes():
            with suppress(psutil.Error), process.oneshot():
                cpu, sizes[process] = cpu + sum(process.cpu_times()[:4]), process.memory_info().rss
        return ProgramUsage(cpu, sum(sizes.values()), sizes, may_be_a_client=True) if sizes else None

    def processes(self) -> list[psutil.Process]:
        return self._descendants.with_root(self._tree.root())

    def out_of_memory(self) -> None:
        return None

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
