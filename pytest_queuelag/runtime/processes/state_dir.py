"""A private temporary folder that accounts for all that its owners start.

Each plot in it is made before the processes or containers that it stands for. When no owner is left, however they
ended, a janitor process clears the plots. Processes that join the same estate share its clusters, and take turns.
"""

import atexit
import fcntl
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
from .tree import Tree, detach, identified, identity

KEPT = "kept"  # the name of the one that outlasts pytest
TURN_TIMEOUT = 12 * 3600  # every other load test of a suite may come first

_own: "dict[int, StateDir]" = {}
_own_lock = threading.Lock()


class StateDir:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = Path(tempfile.gettempdir(), f"queuelag-{os.getuid()}-{name}")
        self._turn: int | None = None

    def join(self, owner: int, linger: float = 0) -> Self:
        """It lasts at least until `linger` seconds after the process `owner` has ended."""
        with self.locked(create=True):
            (self.folder / f"{owner}.owner").write_text(identity(owner))
            (self.folder / "linger").write_text(str(linger))
            reaper = self.folder / "janitor"
            if not (reaper.exists() and identified(reaper.read_text())):
                argv = [sys.executable, "-P", "-m", f"{__package__}.reaper", self.name]
                env = {
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                    "TMPDIR": str(self.folder.parent),
                }
                reaper.write_text(identity(detach(argv, env, Path("/"), self.folder / "janitor.log")))
        return self

    @property
    def owned(self) -> bool:
        return any(identified(file.read_text()) for file in self.folder.glob("*.owner"))

    @property
    def linger(self) -> float:
        return float((self.folder / "linger").read_text())

    def resource_dir(self, kind: str) -> Path:
        (path := self.folder / f"{kind}-{secrets.token_hex(6)}").mkdir()
        return path

    def take_turn(self) -> None:
        if self._turn is None:
            self._turn = _lock(self.folder / "turn", os.O_CREAT, "the load tests of other processes", TURN_TIMEOUT)

    def end_turn(self) -> None:
        if self._turn is not None:
            _unlock(self._turn)
            self._turn = None

    def close(self) -> None:
        with suppress(FileNotFoundError), self.locked():
            self.sweep()

    def sweep(self) -> None:
        """While it is locked. Should this fail, the folder stays, and the janitor tries again."""
        clear(*(path for path in self.folder.iterdir() if path.is_dir()))
        reaper = identified((self.folder / "janitor").read_text())
        shutil.rmtree(self.folder)
        if reaper and reaper.pid != os.getpid():
            reaper.kill()

    @contextmanager
    def locked(self, create: bool = False) -> Iterator[None]:
        while True:
            if create:
                self.folder.mkdir(mode=0o700, exist_ok=True)
            found = self.folder.lstat()
            if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
                raise BrokerError(f"{self.folder} is not a private folder of this user: remove it, or set TMPDIR")
            with ExitStack() as stack:
                stack.callback(_unlock, lock := _lock(self.folder, 0, f"another process to leave {self.folder}", 120))
                if self.folder.exists() and os.path.samestat(os.fstat(lock), self.folder.stat()):  # or it was swept
                    yield
                    return


def own_estate() -> StateDir:
    """That of this process alone."""
    with _own_lock:
        if os.getpid() not in _own:
            _own[os.getpid()] = StateDir(secrets.token_hex(6)).join(os.getpid())
        return _own[os.getpid()]


@atexit.register
def _close_own() -> None:
    if state_dir := _own.get(os.getpid()):
        state_dir.close()


def clear(*resource_dirs: Path) -> None:
    """End and remove all that these stand for."""
    trees = [Tree(file) for resource_dir in resource_dirs for file in resource_dir.glob("*.tree")]
    for tree in trees:
        tree.kill()
    if labels := [
        resource_dir.name
        for resource_dir in resource_dirs
        if resource_dir.name.startswith("docker-") and resource_dir.exists()
    ]:
        from ..nodes.engine import remove_labelled  # which takes a while to import

        remove_labelled(labels)
    wait_for("killed processes to end", lambda: not any(tree.first() for tree in trees), timeout=30)
    for resource_dir in resource_dirs:
        shutil.rmtree(resource_dir, ignore_errors=True)


def _lock(path: Path, flags: int, holder: str, timeout: float) -> int:
    def taken() -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    descriptor = os.open(path, os.O_RDONLY | flags, 0o600)
    with ExitStack() as on_failure:
        on_failure.callback(os.close, descriptor)
        wait_for(holder, taken, timeout=timeout)
        on_failure.pop_all()
    return descriptor


def _unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing alone would leave it to any fork
    os.close(descriptor)
