"""Tracks a process and its descendants in a file, so that any process of ours can find and kill them."""

import os
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

MARKER_VARIABLE = "QUEUELAG_PROCESS"


def identity(pid: int) -> str:
    """Returns "PID START_TIME", which tells a process from a later one that reuses its id."""
    return f"{pid} {psutil.Process(pid).create_time():.1f}"


def identified(identity: str) -> psutil.Process | None:
    """Returns the process that an identity() describes, or None if it has exited."""
    with suppress(psutil.Error, ValueError):
        pid, started = identity.split()
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(started)) <= 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def detach(argv: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path) -> int:
    """Starts a daemon and returns its id. It has a session of its own, and outlives this process and its group."""
    shell = ["/bin/sh", "-c", '"$@" </dev/null >>"$0" 2>&1 & echo $!', str(log), *argv]
    return int(
        subprocess.run(shell, env=env, cwd=cwd, stdout=subprocess.PIPE, start_new_session=True, timeout=30).stdout
    )


class ProcessTree:
    """A root process and its descendants, found by session id, by parent, and by a marker in their environment.

    A process can leave its session, lose its parent or clear its environment, but rarely does all three.
    """

    def __init__(self, file: Path) -> None:
        self._file = file

    def new_marker(self) -> dict[str, str]:
        """Starts the file afresh, and returns the environment variable to give to the root process."""
        marker = secrets.token_hex(8)
        self._file.write_text(f"{marker}\n")
        return {MARKER_VARIABLE: marker}

    def record_root(self, pid: int) -> None:
        with suppress(psutil.Error, ProcessLookupError), self._file.open("a") as file:
            file.write(f"{identity(pid)}\n{os.getsid(pid)}\n")

    def root(self) -> psutil.Process | None:
        return identified(self._read()[1])

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def kill(self) -> None:
        self.freeze()  # so that none starts another while they are being listed
        self._signal(signal.SIGKILL)

    def members(self) -> list[psutil.Process]:
        marker, root, session = self._read()
        if session and psutil.pid_exists(int(session)) and not identified(root):
            session = ""  # the session id may have been reused by an unrelated process
        if not marker:
            return []
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if str(os.getsid(process.pid)) == session or process.environ().get(MARKER_VARIABLE) == marker:
                    found |= {process, *process.children(recursive=True)}
        return list(found)

    def _signal(self, number: int) -> None:
        for member in self.members():
            with suppress(psutil.Error):
                member.send_signal(number)

    def _read(self) -> list[str]:
        """Returns the marker, the root's identity and its session id. Each is empty if not recorded yet."""
        with suppress(FileNotFoundError):
            return [*self._file.read_text().splitlines(), "", "", ""][:3]
        return ["", "", ""]


class Descendants:
    """Follows what one process has started.

    psutil finds that by reading every process of the machine. So it is asked again only when one of those that it found
    has ended, or has a new child.
    """

    def __init__(self) -> None:
        self._latest: tuple[set[int], list[psutil.Process]] = (set(), [])  # the machine's process ids, and those found

    def with_root(self, root: psutil.Process | None) -> list[psutil.Process]:
        """Returns the process and all that it has started, or nothing if it has exited."""
        (earlier, found), pids = self._latest, set(psutil.pids())
        ours = {process.pid for process in found}
        if not (root and ours and ours <= pids and ours.isdisjoint(map(_parent_of, pids - earlier))):
            found = []
            with suppress(psutil.Error):
                found = [root, *root.children(recursive=True)] if root else []
        self._latest = (pids, found)
        return [*found]


def _parent_of(pid: int) -> int | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return None


def tcp_connections(process: psutil.Process) -> set[tuple[int, int]]:
    """Returns the local and the remote port of each of a process's connections, if we may see them."""
    read = getattr(process, "net_connections", None) or process.connections  # its name before psutil 6
    with suppress(psutil.Error, OSError):
        return {(each.laddr.port, each.raddr.port) for each in read("tcp") if each.laddr and each.raddr}
    return set()
