"""Starts programs/shutdown_consumer.py, and reads its log."""

import os
import sys

from pytest_queuelag import Command

from .paths import MEMORY_BROKER, PROGRAMS, ROOT


class Service:
    def __init__(self, folder):
        self._log = folder / "own.log"
        self._log.touch()

    def command(self, style, version="v1", count=1, stop_timeout=30, **env):
        env = {"OWN_LOG": self._log, "PYTHONPATH": os.pathsep.join(map(str, (MEMORY_BROKER, ROOT))), **env}
        argv = [sys.executable, PROGRAMS / "shutdown_consumer.py", style, version]
        return Command(argv, count, env=env, stop_timeout=stop_timeout)

    def ids(self):
        return self._log.read_text().split()[::2]

    def versions(self):
        return self._log.read_text().split()[1::2]
