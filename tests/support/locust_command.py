"""The real `locust` command, in a folder of its own."""

import csv
import os
import socket
import subprocess
import sys

import psutil

from pytest_queuelag import Recording
from pytest_queuelag.waiting import wait_for
from tests.support.paths import MEMORY_BROKER, ROOT

LOCUSTFILES = ROOT / "locustfiles"


def listens(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


class Locust:
    def __init__(self, folder, locustfile, arguments, *more, **env):
        self.folder = folder
        self._log = folder / f"{len(list(folder.glob('*.log')))}.log"
        command = [sys.executable, "-m", "locust", "-f", LOCUSTFILES / locustfile, *arguments.split(), *map(str, more)]
        env["PYTHONPATH"] = os.pathsep.join([str(MEMORY_BROKER), *filter(None, [os.environ.get("PYTHONPATH")])])
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children():
                child.kill()
            self.process.kill()
        self.process.wait(10)
        print(self.output)

    @property
    def output(self):
        return self._log.read_text()

    def says(self, text):
        wait_for(f"locust to say {text!r}", lambda: text in self.output or self.process.poll() is not None, timeout=90)
        assert text in self.output

    def exit_code(self):
        return self.process.wait(120)

    def recording(self):
        (path,) = self.folder.glob(".queuelag/*/run-1.jsonl.gz")
        return Recording.load(path)

    def table(self, name):
        with (self.folder / name).open() as file:
            return {row["Name"]: row for row in csv.DictReader(file)}
