"""A PostgreSQL server of the test's own, from Debian's programs."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from pytest_queuelag.runtime.nodes.base import free_ports
from pytest_queuelag.waiting import wait_for


@contextmanager
def postgres():
    """Gives the keyword arguments of `psycopg.connect`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    (port,), password = free_ports(1), secrets.token_hex(8)
    login = {"host": "127.0.0.1", "port": port, "user": "postgres", "password": password}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:  # as which PostgreSQL will not run
            shutil.chown(folder, "postgres")
            options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        initdb = ["--no-sync", "--no-locale", "--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
        subprocess.run([programs / "initdb", *initdb, "data"], check=True, timeout=120, **options)
        argv = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(argv, **options) as server:
            try:
                wait_for("PostgreSQL to start", lambda: _answers(login), timeout=60)
                yield login
            finally:
                server.send_signal(signal.SIGQUIT)
                server.wait(30)


def _answers(login):
    with suppress(psycopg.OperationalError), psycopg.connect(**login, connect_timeout=5):
        return True
    return False
