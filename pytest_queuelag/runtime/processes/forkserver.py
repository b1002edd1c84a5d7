"""Starts child processes quickly, by forking a server that has already done their imports, which take over a second."""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from socket import socket as plain_socket
from typing import NoReturn

from ..posix import IS_POSIX, require_posix

if IS_POSIX:
    from os import close, fork, waitpid  # bound now, before gevent can patch them

START_TIMEOUT = 120.0
_BROKERS_PREFIX = __package__.replace("runtime.processes", "brokers.")

_servers: dict[str, "_ForkServer"] = {}
_lock = threading.Lock()


class ForkedProcess:
    """A process that runs `main()` of a module, with this process's environment, folder and import path."""

    def __init__(self, module: str, channel: int, output: int) -> None:
        require_posix()
        self._pid: int | None = None
        self._code: int | None = None
        self._status, theirs = socket.socketpair()
        self._status.settimeout(START_TIMEOUT)
        with theirs, _lock:
            if module not in _servers or _servers[module].process.poll() is not None:
                _servers[module] = _ForkServer(module)
            socket.send_fds(_servers[module].control, [b"."], [theirs.fileno(), channel, output])
        clients = [name for name in list(sys.modules) if name.startswith(_BROKERS_PREFIX) and name.endswith(".queue")]
        self._status.sendall(json.dumps([clients, dict(os.environ), os.getcwd(), list(map(str, sys.path))]).encode())
        self._status.shutdown(socket.SHUT_WR)

    @property
    def pid(self) -> int:
        """The process id, or 0 if the process never started."""
        if self._pid is None:
            self._pid = self._read(START_TIMEOUT) or 0
        return self._pid

    def wait(self, timeout: float) -> int | None:
        """Returns the exit code, or None if the process is still running after `timeout` seconds."""
        if self._code is None:
            self._code = self._read(timeout) if self.pid else 1
        return self._code

    def kill(self) -> None:
        if self.wait(0.001) is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.wait(10)
        self._code = -signal.SIGKILL if self._code is None else self._code
        self._status.close()

    def _read(self, timeout: float) -> int | None:
        self._status.settimeout(timeout)
        with suppress(OSError):
            if data := self._status.recv(4):
                return int.from_bytes(data, signed=True)
        return None


class _ForkServer:
    """The fork server for one module. It exits when its control socket closes, and so with this process."""

    def __init__(self, module: str) -> None:
        self.control, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=python_environment(OPENBLAS_NUM_THREADS="1"),
                start_new_session=True,  # Ctrl-C goes to the parent, which stops its children in order
            )
        atexit.register(self._close)

    def _close(self) -> None:
        self.control.close()
        self.process.kill()
        self.process.wait(10)


def python_environment(**extra: str) -> dict[str, str]:
    """Returns the environment for a Python subprocess that must find the same modules as this process."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), **extra}


def _serve(module: str) -> None:
    """Forks twice for each request: the inner process is the child, and the outer one reports its exit code."""
    control = plain_socket(fileno=0)
    control.setblocking(True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    restore_signal = signal.signal
    while descriptors := socket.recv_fds(control, 1, 3)[1]:
        with plain_socket(fileno=descriptors[0]) as status:
            status.setblocking(True)
            clients, environment, folder, sys.path[:] = json.loads(b"".join(iter(lambda: status.recv(2**16), b"")))
            with suppress(Exception):  # the child repeats the import, and its output shows the error
                for name in (module, *clients):
                    import_module(name)
            if not fork():
                restore_signal(signal.SIGCHLD, signal.SIG_DFL)
                if pid := fork():
                    _report_exit(pid, status, descriptors[1:])
                status.close()
                _run_child(module, descriptors[1], descriptors[2], environment, folder)
        for descriptor in descriptors[1:]:
            close(descriptor)


def _report_exit(pid: int, status: plain_socket, descriptors: list[int]) -> NoReturn:
    """Sends the child's id, and later its exit code, which only the child's own parent can learn."""
    try:
        for descriptor in (0, *descriptors):
            close(descriptor)
        status.sendall(pid.to_bytes(4))
        status.sendall(os.waitstatus_to_exitcode(waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def _run_child(module: str, channel: int, output: int, environment: dict[str, str], folder: str) -> NoReturn:
    try:
        for number, source in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
            os.dup2(source, number)
        os.set_inheritable(channel, False)
        if gevent := sys.modules.get("gevent"):
            gevent.reinit()  # or all children would share one epoll
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.argv = [module, str(channel)]
        main = import_module(module).main
        gc.freeze()  # at full speed, collecting would otherwise take a fifth of the time
        gc.set_threshold(50_000)
        main()
    except BaseException as error:
        print(error if isinstance(error, SystemExit) else traceback.format_exc(), file=sys.stderr, flush=True)
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve(sys.argv[1])
