"""Reads the model that `docker compose config` gives, in which every setting has its long form."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..brokers.composed import ServiceSettings

Model = dict[str, Any]
LARGEST_FILE = 2**20  # bytes of a mounted file that is read for settings
MOST_FILES = 50  # of a mounted folder
SECRET_NAME = r"(?i:pass|pwd|secret|token|cookie|(?:api|access|private|license)_?key)"
_IN_URL = re.compile(r"://[^\s:/@]*:([^\s@]+)@")
_IN_TEXT = re.compile(rf"""{SECRET_NAME}\w*["']?(?:[ \t]*[=:][ \t]*|[ \t]+)["']?([^\s"';,]+)""")


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy with each text changed, apart from the keys."""
    if isinstance(value, dict):
        return {key: mapped(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def words_of(service: Model) -> list[str]:
    return [*(service.get("entrypoint") or ()), *(service.get("command") or ())]


def set_words(service: Model, words: list[str]) -> None:
    """Replaces the words of the entrypoint and the command. Any additional words go to the command."""
    split = len(service.get("entrypoint") or ()) if service.get("command") else len(words)
    for key, part in {"entrypoint": words[:split], "command": words[split:]}.items():
        if service.get(key):
            service[key] = part


def texts_of(service: Model) -> list[tuple[str, str]]:
    """Returns each variable with its value, and then each word of the command, without a name."""
    variables = [(name, value) for name, value in service.get("environment", {}).items() if value]
    return [*variables, *(("", word) for word in words_of(service))]


def replicas_of(service: Model) -> int:
    return int(service.get("scale", service.get("deploy", {}).get("replicas", 1)))


def hosts_of(model: Model, name: str) -> list[str]:
    """Returns the names by which the other services may know this one."""
    service = model["services"][name]
    aliases = [
        alias for network in service.get("networks", {}).values() for alias in (network or {}).get("aliases", ())
    ]
    links = [link.partition(":") for other in model["services"].values() for link in other.get("links", ())]
    linked = [alias for target, _, alias in links if target == name]
    return list(filter(None, [name, service.get("container_name"), service.get("hostname"), *aliases, *linked]))


def settings_of(model: Model, name: str, variables: Mapping[str, str]) -> ServiceSettings:
    """`variables` are those from which a secret or a config may take its text."""
    service = model["services"][name]
    binds = [mount for mount in service.get("volumes", ()) if mount["type"] == "bind"]
    files = dict(pair for mount in binds for pair in _read(Path(mount["source"]), mount["target"]))
    mounts = [mount["target"] for mount in service.get("volumes", ())]
    for kind in ("configs", "secrets"):
        for use in service.get(kind, ()):
            source, target = model[kind][use["source"]], target_of(kind, use)
            text = source.get("content") or variables.get(source.get("environment"), "")
            files |= _read(Path(source["file"]), target) if "file" in source else {target: text}
            mounts.append(target)
    exposed = [int(port) for each in service.get("expose", ()) if (port := str(each).partition("/")[0]).isdigit()]
    ports = [*(port["target"] for port in service.get("ports", ())), *exposed]
    env = service.setdefault("environment", {})
    return ServiceSettings(name, service.get("image", ""), env, words_of(service), files, mounts, ports)


def target_of(kind: str, use: Model) -> str:
    """Returns the path at which a service has one of the "configs" or "secrets"."""
    return str(Path("/run/secrets" if kind == "secrets" else "/", use.get("target") or use["source"]))


def passwords_of(model: Model, variables: Mapping[str, str]) -> set[str]:
    """Returns the file's secrets, and the values that a name or a URL shows to be passwords."""
    found = set()
    for service in model["services"].values():
        texts = [*texts_of(service), *service.get("build", {}).get("args", {}).items()]
        found |= {text for name, text in texts if re.search(SECRET_NAME, name) and not name.endswith("_FILE")}
        found |= passwords_in("\n".join([" ".join(words_of(service)), *(text or "" for _, text in texts)]))
    for secret in model.get("secrets", {}).values():
        files = _read(Path(secret["file"]), "") if "file" in secret else ()
        found |= {variables.get(secret.get("environment"), ""), *(text.strip() for _, text in files)}
    return {text for text in found if text and len(text) > 3 and text.lower() not in ("true", "false", "none")}


def passwords_in(text: str) -> set[str]:
    in_urls = _IN_URL.findall(text)
    return {each for each in (*in_urls, *map(unquote, in_urls), *_IN_TEXT.findall(text)) if len(each) > 3}


def _read(source: Path, target: str) -> Iterator[tuple[str, str]]:
    """Yields the path in the container and the text of a file, or of those in a folder."""
    with suppress(OSError):
        for file in sorted(source.iterdir())[:MOST_FILES] if source.is_dir() else [source]:
            with suppress(OSError, UnicodeError):
                if file.is_file() and file.stat().st_size <= LARGEST_FILE:
                    yield target if file == source else f"{target}/{file.name}", file.read_text(encoding="utf-8")
