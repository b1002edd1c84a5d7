"""A process with all that it starts, known by a file, so that any process of ours can find and end them."""

import os
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "QUEUELAG_PROCESS"


def identity(pid: int) -> str:
    """Its start time tells a process from a later one with the same id."""
    return f"{pid} {psutil.Process(pid).create_time():.1f}"


def identified(identity: str) -> psutil.Process | None:
    with suppress(psutil.Error, ValueError):
        pid, started = identity.split()
        process = psutil.Process(int(pid))
        if abs(process.create_time() - float(started)) <= 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def detach(argv: Sequence[str], env: Mapping[str, str], cwd: Path, log: Path) -> int:
    """Start a program that is nobody's child, and so outlives this process and whatever kills its family."""
    shell = ["/bin/sh", "-c", '"$@" </dev/null >>"$0" 2>&1 & echo $!', str(log), *argv]
    return int(
        subprocess.run(shell, env=env, cwd=cwd, stdout=subprocess.PIPE, start_new_session=True, timeout=30).stdout
    )


class Tree:
    """A member can leave the session, or lose its parent, or clear its environment, but hardly all three."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def mark(self) -> dict[str, str]:
        """For the environment of the first process."""
        self._file.write_text(f"{(mark := secrets.token_hex(8))}\n")
        return {MARK: mark}

    def started(self, pid: int) -> None:
        with suppress(psutil.Error, ProcessLookupError), self._file.open("a") as file:
            file.write(f"{identity(pid)}\n{os.getsid(pid)}\n")

    def first(self) -> psutil.Process | None:
        return identified(self._read()[1])

    def signal(self, number: int) -> None:
        for member in self.members():
            with suppress(psutil.Error):
                member.send_signal(number)

    def kill(self) -> None:
        self.signal(signal.SIGSTOP)  # so that none starts another while they are being listed
        self.signal(signal.SIGKILL)

    def members(self) -> list[psutil.Process]:
        mark, first, session = self._read()
        if session and psutil.pid_exists(int(session)) and not identified(first):
            session = ""  # the number may be somebody else's by now
        found = set()
        for process in psutil.process_iter() if mark else ():
            with suppress(psutil.Error, OSError):
                if str(os.getsid(process.pid)) == session or process.environ().get(MARK) == mark:
                    found |= {process, *process.children(recursive=True)}
        return list(found)

    def _read(self) -> list[str]:
        with suppress(FileNotFoundError):
            return [*self._file.read_text().splitlines(), "", "", ""][:3]
        return ["", "", ""]
