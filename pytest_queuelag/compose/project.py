"""One Compose project of ours: its commands, its containers and their removal."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import docker.errors
from testcontainers.compose import DockerCompose

from ..errors import BrokerError, UsageError
from ..passwords import without_passwords
from ..runtime.nodes.engine import COMPOSE_KIND, LABEL, docker_errors, engine
from ..runtime.processes.state_dir import clear, own_state_dir
from ..runtime.processes.tree import ProcessTree
from .model import Model, mapped, passwords_in

CONFIG_TIMEOUT = 60.0
TAIL_LINES = 20
SERVICE_LABEL = "com.docker.compose.service"
READ_ONLY = "compose() mounts the host's files read-only. To let a service write to some, name them in writable=."
# The user's shell or .env may set these. Each copy of a service is an orphan to the file of the next.
_SETTINGS = {"COMPOSE_IGNORE_ORPHANS": "1", "COMPOSE_REMOVE_ORPHANS": "0", "COMPOSE_ANSI": "never"}


class Project:
    """Its folder is in a StateDir, so all that has its `labels` is removed however this process ends."""

    def __init__(self, files: Sequence[Path], env: Mapping[str, str], env_file: Path | None) -> None:
        self.files, self._env_file = files, env_file
        self.folder = own_state_dir().resource_dir(COMPOSE_KIND)
        self.name = f"queuelag-{self.folder.name.rpartition('-')[2]}"
        self.labels = {LABEL: self.folder.name}
        self.passwords: set[str] = set()
        self._env = {**os.environ, **env, **_SETTINGS, **ProcessTree(self.folder / "compose.tree").new_marker()}
        self._stated = _text_of([env_file or files[0].parent / ".env"])

    @property
    def variables(self) -> dict[str, str]:
        """The variables of the environment and of .env, as far as that has plain values."""
        stated = re.findall(r"(?m)^(?:export )?(\w+)=(.*)$", self._stated)
        return {name: value.strip().strip("\"'") for name, value in stated} | self._env

    def redact(self, text: str) -> str:
        for password in sorted(self.passwords, key=len, reverse=True):
            text = text.replace(password, "***")
        return without_passwords(text)

    def resolve(self, profiles: Sequence[str]) -> Model:
        """Returns the user's files as Compose reads them: merged, and with their variables filled in."""
        self.passwords = passwords_in(f"{self._stated}\n{_text_of(self.files)}")  # an error may quote a line
        try:
            text = self._run(self.files, ["config", "--format", "json"], CONFIG_TIMEOUT, profiles)
        except BrokerError as error:
            raise UsageError(f"{self.files[0]} cannot be used: {error}") from None
        model = {key: value for key, value in json.loads(text).items() if not key.startswith("x-")}
        if not model.get("services"):
            raise UsageError(f"{self.files[0]} has no service to start. If all have profiles, name some in profiles=")
        return dict(mapped(model, lambda text: text.replace("$$", "$")))

    def run(self, model: Model, *arguments: str, timeout: float) -> None:
        """Runs a command of Compose on a model."""
        file = self.folder / "compose.json"
        file.write_text(json.dumps(mapped(model, lambda text: text.replace("$", "$$")), ensure_ascii=False), "utf-8")
        self._run([file], arguments, timeout)

    def containers(self, service: str = "") -> list[Any]:
        labels = [f"{LABEL}={self.folder.name}", f"{SERVICE_LABEL}={service}" if service else SERVICE_LABEL]
        with docker_errors("list the stack's containers"):
            found = engine().containers.list(all=True, filters={"label": labels}, ignore_removed=True)
        return sorted(found, key=lambda container: container.name)

    def log(self, container: Any, lines: int) -> str:
        with docker_errors(f"read the log of {container.name}"):
            return self.redact(container.logs(tail=lines).decode(errors="replace"))

    def remove(self) -> None:
        clear(self.folder)

    def _run(
        self, files: Sequence[Path], arguments: Sequence[str], timeout: float, profiles: Sequence[str] = ()
    ) -> str:
        """testcontainers gives the command line. Its own start() has no deadline, and logs the output unmasked."""
        context, env_file = self.files[0].parent, self._env_file and str(self._env_file)
        compose = DockerCompose(context, [*map(str, files)], env_file=env_file, profiles=list(profiles))
        options = ["-p", self.name, "--project-directory", str(context), *compose.docker_compose_command()[2:]]
        try:
            done = subprocess.run(
                [*_program(), *options, *arguments],
                cwd=context,
                env=self._env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise BrokerError(f"`docker compose {arguments[0]}` did not end within {timeout:.0f} s") from None
        if done.returncode:
            lines = self.redact((done.stdout + done.stderr).decode(errors="replace")).splitlines()
            told = [line for line in lines if line.strip() and not re.match(r" *(Container|Network|Volume) ", line)]
            raise BrokerError("\n".join([f"`docker compose {arguments[0]}` failed:", *told[-TAIL_LINES:]]))
        return done.stdout.decode(errors="replace")


def read_file(container: Any, path: str) -> str:
    """Returns the text of a file in a container, which need not run, or "" if there is none."""
    with suppress(docker.errors.NotFound):
        packed = io.BytesIO(b"".join(container.get_archive(path)[0]))
        with tarfile.open(fileobj=packed) as archive:
            if (member := archive.next()) and member.isfile() and (file := archive.extractfile(member)):
                return file.read().decode(errors="replace")
    return ""


@cache
def _program() -> list[str]:
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            done = subprocess.run([*program, "version", "--short"], capture_output=True, timeout=CONFIG_TIMEOUT)
            if not done.returncode and not done.stdout.startswith(b"1."):
                return program
    raise UsageError("compose() needs Docker Compose 2 or later: https://docs.docker.com/compose/install/")


def _text_of(files: Iterable[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files if file.is_file())
