"""A user's pytest, as a process with a folder, a TMPDIR and a mark of its own."""

import json
import os
import secrets
import subprocess
import sys
import textwrap
from contextlib import closing, suppress

import docker
import psutil

from pytest_queuelag.waiting import wait_for

PRELUDE = """
import json, os, pathlib, sys, time
import pytest
from pytest_queuelag import Command, Workers, checks, steady

def tell(**facts):
    with open("told", "a") as file:
        file.write(json.dumps(facts) + "\\n")
"""


class Session:
    def __init__(self, folder, tests, **env):
        self.folder = folder
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        (folder / "test_it.py").write_text(PRELUDE + textwrap.dedent(tests))
        (folder / "told").touch()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self._mark = secrets.token_hex(8)
        self._env = {**inherited, "TMPDIR": str(self.temporary), "SESSION_MARK": self._mark, **env}
        self.process = None

    def start(self, *arguments, module="pytest", stdin=subprocess.DEVNULL):
        with (self.folder / "terminal").open("a") as log:
            command = [sys.executable, "-m", module, *arguments]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self._env, stdin=stdin, stdout=log, stderr=log
            )
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait(10)
            print(self.output)

    def exit_code(self):
        return self.process.wait(300)

    @property
    def output(self):
        return (self.folder / "terminal").read_text()

    @property
    def told(self):
        return [json.loads(line) for line in (self.folder / "told").read_text().splitlines()]

    def tells(self):
        wait_for("the test to get going", lambda: self.told or self.process.poll() is not None, timeout=240)
        assert self.told, self.output
        return self.told[0]

    def processes(self):
        """All that have inherited its environment, wherever they have gone since."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SESSION_MARK") == self._mark:
                    found.append(process)
        return found

    def remains(self):
        ours = [fact["resource_dir"].rpartition("-")[2] for fact in self.told if "resource_dir" in fact]
        with closing(docker.from_env()) as client:
            names = [name for container in client.api.containers(all=True) for name in container["Names"]]
            names += [network["Name"] for network in client.api.networks()]
        in_docker = [name for name in names if any(token in name for token in ours)]
        return [*in_docker, *self.processes(), *self.temporary.glob("queuelag-*")]
