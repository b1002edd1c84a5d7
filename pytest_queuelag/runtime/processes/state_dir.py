"""A private temporary folder that records every process and container that its owners start.

A resource directory is made inside it before the processes or containers that it records. When the last owner has
exited, however it did, the reaper process removes them all. Processes that join the same StateDir share its clusters,
and take turns to run load tests.
"""

import atexit
import os
import secrets
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from ...errors import BrokerError
from ...waiting import wait_for
from .. import posix
from .forkserver import python_environment
from .tree import ProcessTree, detach, identified, identity

KEPT = "kept"  # the name of the StateDir whose clusters stay up after pytest exits
TURN_TIMEOUT = 12 * 3600  # every other load test of a suite may come first

_own: "dict[int, StateDir]" = {}
_own_lock = threading.Lock()


class StateDir:
    def __init__(self, name: str) -> None:
        posix.require_posix()
        self.name = name
        self.folder = Path(tempfile.gettempdir(), f"queuelag-{os.getuid()}-{name}")
        self._turn: int | None = None

    def join(self, owner: int, linger: float = 0) -> Self:
        """Adds the process `owner` as an owner, and starts the reaper if it is not running.

        The folder lasts at least until `linger` seconds after that process has exited.
        """
        with self.locked(create=True):
            (self.folder / f"{owner}.owner").write_text(identity(owner))
            (self.folder / "linger").write_text(str(linger))
            reaper = self.folder / "reaper"
            if not (reaper.exists() and identified(reaper.read_text())):
                argv = [sys.executable, "-P", "-m", f"{__package__}.reaper", self.name]
                env = python_environment(TMPDIR=str(self.folder.parent))
                reaper.write_text(identity(detach(argv, env, Path("/"), self.folder / "reaper.log")))
        return self

    @property
    def owned(self) -> bool:
        return any(identified(file.read_text()) for file in self.folder.glob("*.owner"))

    @property
    def linger(self) -> float:
        return float((self.folder / "linger").read_text())

    def resource_dir(self, kind: str) -> Path:
        """Creates a directory that records one cluster or program. `kind` is "docker" if it has containers."""
        (path := self.folder / f"{kind}-{secrets.token_hex(6)}").mkdir()
        return path

    def take_turn(self) -> None:
        """Waits until no other process that shares this folder is running a load test."""
        if self._turn is None:
            self._turn = _lock(self.folder / "turn", os.O_CREAT, "the load tests of other processes", TURN_TIMEOUT)

    def end_turn(self) -> None:
        if self._turn is not None:
            _unlock(self._turn)
            self._turn = None

    def close(self) -> None:
        with suppress(FileNotFoundError), self.locked():
            self.remove()

    def remove(self) -> None:
        """Removes all resources, the folder and the reaper. The caller must hold the lock.

        If a resource cannot be removed, the folder stays, and the reaper tries again.
        """
        clear(*(path for path in self.folder.iterdir() if path.is_dir()))
        reaper = identified((self.folder / "reaper").read_text())
        shutil.rmtree(self.folder)
        if reaper and reaper.pid != os.getpid():
            reaper.kill()

    @contextmanager
    def locked(self, create: bool = False) -> Iterator[None]:
        """Locks the folder against other processes. If it was removed during the wait, this starts over."""
        while True:
            if create:
                self.folder.mkdir(mode=0o700, exist_ok=True)
            found = self.folder.lstat()
            if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
                raise BrokerError(f"{self.folder} is not a private folder of this user: remove it, or set TMPDIR")
            with ExitStack() as stack:
                lock = _lock(self.folder, 0, f"another process to unlock {self.folder}", 120)
                stack.callback(_unlock, lock)
                if self.folder.exists() and os.path.samestat(os.fstat(lock), self.folder.stat()):
                    yield
                    return


def own_state_dir() -> StateDir:
    """Returns the StateDir that belongs to this process alone, and creates it on first use."""
    with _own_lock:
        if os.getpid() not in _own:
            _own[os.getpid()] = StateDir(secrets.token_hex(6)).join(os.getpid())
        return _own[os.getpid()]


@atexit.register
def _close_own() -> None:
    if state_dir := _own.get(os.getpid()):
        state_dir.close()


def clear(*resource_dirs: Path) -> None:
    """Kills the processes and removes the containers that these directories record, and then deletes them."""
    trees = [ProcessTree(file) for resource_dir in resource_dirs for file in resource_dir.glob("*.tree")]
    for tree in trees:
        tree.kill()
    labels = [path.name for path in resource_dirs if path.name.startswith("docker-") and path.exists()]
    if labels:
        from ..nodes.engine import remove_labelled  # imported late, because Docker's client is slow to import

        remove_labelled(labels)
    wait_for("killed processes to end", lambda: not any(tree.root() for tree in trees), timeout=30)
    for resource_dir in resource_dirs:
        shutil.rmtree(resource_dir, ignore_errors=True)


def _lock(path: Path, flags: int, waiting_for: str, timeout: float) -> int:
    def taken() -> bool:
        with suppress(BlockingIOError):
            posix.lock(descriptor, wait=False)
            return True
        return False

    descriptor = os.open(path, os.O_RDONLY | flags, 0o600)
    with ExitStack() as on_failure:
        on_failure.callback(os.close, descriptor)
        wait_for(waiting_for, taken, timeout=timeout)
        on_failure.pop_all()
    return descriptor


def _unlock(descriptor: int) -> None:
    posix.unlock(descriptor)  # after close() alone, a forked process would still hold the lock
    os.close(descriptor)
