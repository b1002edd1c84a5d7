"""Tells a user's program where its queue is: in its variables, its arguments and its files."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from dotenv.parser import parse_stream

from .. import arguments
from ..errors import UsageError
from ..files import read_text
from ..runtime.nodes.base import LOOPBACK

MAX_FILE = 2**20
SHELLS = ("sh", "bash", "dash", "ash", "zsh")
USUAL_PORTS = {"amqp": 5672, "amqps": 5671, "kafka": 9092, "kafkas": 9092, "redis": 6379, "rediss": 6379}

Files = Mapping[str, str | os.PathLike[str]]
Volumes = Mapping[str | os.PathLike[str], str] | Sequence[str]

_ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):(\d+)")
_LONE_PORT = re.compile(r"(^|port\W{1,4})(\d+)(?![\w.])", re.IGNORECASE)


class Readdress:
    """Replaces the nodes' addresses in a text with those of one copy's relay. `ports` has its port for each node's."""

    def __init__(self, host: str = LOOPBACK, ports: Mapping[int, int] | None = None) -> None:
        self._host = host
        self._ports = {str(node): str(relay) for node, relay in (ports or {}).items()}

    def __call__(self, text: str) -> str:
        ports = self._ports
        text = _ADDRESS.sub(lambda found: f"{self._host}:{ports[found[1]]}" if found[1] in ports else found[0], text)
        if self._host != LOOPBACK:  # the host beside a lone port would have to change too
            return text
        return _LONE_PORT.sub(lambda found: found[1] + ports.get(found[2], found[2]), text)


class Variables:
    """The harness's variables for one copy of a program. It expands ${NAME} for each of them, and leaves other text."""

    def __init__(self, ours: Mapping[str, str], readdress: Readdress | None = None) -> None:
        self._readdress = readdress or Readdress()
        self.ours = {name: self._readdress(text) for name, text in ours.items()}
        self.ours |= _parts_of(self.ours["QUEUELAG_URL"])

    def expand(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.ours.get(found[1], found[0]), self._readdress(text))

    def expand_values(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {name: self.expand(text) for name, text in texts.items()}

    def expand_arguments(self, argv: Sequence[str]) -> list[str]:
        """A shell's script keeps its ${NAME}. The shell expands that itself, and does not read the value as code."""
        scripts = {
            index + 2
            for index, (program, option) in enumerate(pairwise(argv))
            if PurePosixPath(program).name in SHELLS and re.fullmatch(r"-[a-z]*c", option)
        }
        return [self._readdress(word) if index in scripts else self.expand(word) for index, word in enumerate(argv)]


def _parts_of(url: str) -> dict[str, str]:
    """Splits a broker's URL into variables. Of several addresses, they have the first."""
    parts = urlsplit(url)
    first = urlsplit("//" + parts.netloc.rpartition("@")[2].partition(",")[0])
    amqp = parts.scheme.startswith("amqp")
    nobody = "guest" if amqp else ""
    return {
        "QUEUELAG_HOST": first.hostname or "",
        "QUEUELAG_PORT": str(first.port or USUAL_PORTS.get(parts.scheme, 443 if parts.scheme == "https" else 80)),
        "QUEUELAG_USER": unquote(parts.username or nobody),
        "QUEUELAG_PASSWORD": unquote(parts.password or nobody),
        "QUEUELAG_VHOST": (unquote(parts.path[1:]) or "/") if amqp else "",
    }


def checked_env(env: Mapping[str, object] | None) -> dict[str, str]:
    if env is not None and not isinstance(env, Mapping):
        raise arguments.refuse("env", env, "a dict of environment variables")
    return {arguments.text("a name in env", name): str(value) for name, value in (env or {}).items()}


def checked_files(files: Files | None, *, may_be_absolute: bool) -> dict[str, str]:
    """Returns the text of each template by its file's name. A template is a text, or the Path of a file."""
    if files is not None and not isinstance(files, Mapping):
        raise arguments.refuse("files", type(files).__name__, 'a dict such as {"app.yml": "url: ${QUEUELAG_URL}"}')
    templates = {}
    for name, template in (files or {}).items():
        path = PurePosixPath(arguments.text("a name in files", os.fspath(name) if isinstance(name, Path) else name))
        if not path.name or ".." in path.parts or (path.is_absolute() and not may_be_absolute):
            raise arguments.refuse("a name in files", name, "a file's name, such as app.yml or config/app.yml")
        if isinstance(template, os.PathLike):
            template = read_text(f"the template of {name}", Path(template), MAX_FILE)
        if not isinstance(template, str):
            raise arguments.refuse(f"the template of {name}", type(template).__name__, "a text, or the Path of a file")
        templates[str(path)] = template
    return templates


def read_env_file(path: str | os.PathLike[str]) -> dict[str, str]:
    """Reads NAME=value lines. A name alone takes its value from this process, as it does for Docker."""
    variables = {}
    for line in parse_stream(io.StringIO(read_text("env_file", Path(path), MAX_FILE))):
        if line.error:  # the line may hold a secret, so the message does not quote it
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise UsageError(f"env_file must have NAME=value on each line, and line {number} of {path} does not")
        if line.key and (value := os.environ.get(line.key) if line.value is None else line.value) is not None:
            variables[line.key] = value
    return variables


def checked_volumes(volumes: Volumes | None) -> list[str]:
    """Returns each mount as Docker takes it, with an absolute path that exists. Docker would create a missing one."""
    given = [f"{os.fspath(a)}:{b}" for a, b in volumes.items()] if isinstance(volumes, Mapping) else volumes or ()
    mounts = []
    for mount in [given] if isinstance(given, str) else given:
        if not (found := re.fullmatch(r"(.+?):(/[^:]*(?::r[ow])?)", arguments.text("each of volumes", mount))):
            raise arguments.refuse("each of volumes", mount, "a path here and one in the container: ./data:/data[:ro]")
        if not (source := Path(found[1]).expanduser()).exists():
            raise arguments.refuse("each of volumes", mount, "the mount of a file or folder that exists")
        mounts.append(f"{source.absolute()}:{found[2]}")
    return mounts
