"""Keeps a stack apart from the user's own: it renames what it safely can, and refuses the rest."""

import hashlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ..runtime.nodes.base import LOOPBACK
from .model import Model, replicas_of, texts_of

_DATA_FOLDER = re.compile(
    r"/(var/lib|var/log|var/opt/mssql|bitnami|data/(db|configdb)|usr/share/(elastic|open)search/data|tmp/k\w+-.*logs)(/|$)"
)
_THE_HOST = re.compile(r"(?:(?:host|gateway)\.(?:docker|containers)\.internal|172\.17\.0\.1)\b(?::(\d+))?")


class Refusal(NamedTuple):
    keys: tuple[str, ...]  # the setting's path in the file
    problem: str
    text: str = ""  # a part of its line, if the setting has several


def refusals(model: Model, brokers: Collection[str]) -> Iterator[Refusal]:
    """Yields each setting with which the stack would reach something that it has not made."""
    services = model["services"]
    published = {port.get("published") for service in services.values() for port in service.get("ports", ())}
    for name, service in services.items():
        yield from _of_service(name, service)
        for variable, text in () if name in brokers else texts_of(service):
            if any(not found[1] or found[1] in published for found in _THE_HOST.finditer(text)):
                problem = "goes through the host, where it would find your own stack. Use the other service's name"
                keys = ("services", name, "environment" if variable else "command")
                yield Refusal(keys, f"{variable or 'it'} {problem}", variable)
    for name, volume in model.get("volumes", {}).items():
        options = volume.get("driver_opts", {})
        if volume.get("external"):
            yield Refusal(("volumes", name, "external"), "the volume holds your own data. Remove the line")
        elif volume.get("driver", "local") != "local" or (options and options.get("type") != "tmpfs"):
            keys = ("volumes", name, "driver_opts" if options else "driver")
            yield Refusal(keys, "the volume's data is kept outside Docker, and may be yours. Remove the setting")
    for name, network in model.get("networks", {}).items():
        if network.get("external"):
            yield Refusal(("networks", name, "external"), "your own containers are on that network. Remove the line")
        elif network.get("driver", "bridge") != "bridge":
            yield Refusal(("networks", name, "driver"), "only a bridge is the stack's own. Remove the line")


def _of_service(name: str, service: Model) -> Iterator[Refusal]:
    at = ("services", name)
    if service.get("network_mode") == "host":
        yield Refusal((*at, "network_mode"), "it would share the host's ports with your own stack. Remove the line")
    for key in ("network_mode", "pid", "ipc", "volumes_from"):
        if re.search(r"(^|')container:", str(service.get(key))):
            yield Refusal((*at, key), "it names a container outside the project. Name a service")
    if service.get("external_links"):
        yield Refusal((*at, "external_links"), "it names a container outside the project. Remove the setting")
    if service.get("provider"):
        yield Refusal((*at, "provider"), "what a provider makes could not be removed. Give the service a profile")
    if service.get("use_api_socket") or any(
        re.search(r"(docker|podman)\.sock$|^(/var)?/run$", mount.get("source", "")) for mount in _binds(service)
    ):
        problem = "with Docker's socket it could act on your own containers. Give it a profile, to leave it out"
        yield Refusal((*at, "use_api_socket" if service.get("use_api_socket") else "volumes"), problem, ".sock")
    for network, options in service.get("networks", {}).items():
        for key in {"ipv4_address", "ipv6_address"} & set(options or ()):
            problem = "a fixed address needs the subnet that your own stack has. Remove the line"
            yield Refusal((*at, "networks", network, key), problem)


def isolate(model: Model, project: str, labels: dict[str, str], writable: Collection[Path]) -> None:
    """Gives all that the stack makes a name of the project's and our labels, and keeps it from writing to the host."""
    services = model["services"]
    built = {service.get("image"): name for name, service in services.items() if "build" in service}
    for name, service in services.items():
        for key in ("profiles", "develop", "logging", "mac_address"):
            service.pop(key, None)
        if alias := service.pop("container_name", None):
            add_alias(service, alias)
        # A Traefik of the user's would send its requests to any container with such labels.
        service["labels"] = {
            k: v for k, v in service.get("labels", {}).items() if not k.startswith("traefik.")
        } | labels
        if build := service.get("build"):
            build["labels"] = build.get("labels", {}) | labels
            for key in ("tags", "cache_to"):
                build.pop(key, None)
        if builder := name if build else built.get(service["image"]):
            service["image"], service["pull_policy"] = f"{project}-{builder.lower()}", "never"
        elif service.get("pull_policy") != "never":
            service["pull_policy"] = "missing"  # another policy would move the user's tags
        for mount in _binds(service):
            if not mount.get("read_only") and Path(mount["source"]).resolve() not in writable:
                _protect(model, mount, is_built=bool(builder))
            elif not Path(mount["source"]).exists():
                _replace_by_volume(model, mount)
    for kind in ("volumes", "networks"):
        for name, made in model.get(kind, {}).items():
            made |= {"name": f"{project}_{name}", "labels": made.get("labels", {}) | labels}
    for network in model.get("networks", {}).values():
        for key in ("ipam", "driver_opts", "enable_ipv6"):  # a fixed subnet or name of a bridge exists only once
            network.pop(key, None)
    model["name"] = project


def publish(service: Model, ports: Iterator[int], chosen: dict[int, int]) -> None:
    """Moves a service's ports to free ones of loopback, and adds the `chosen`. For replicas, Docker picks them."""
    wanted = [(port["target"], port.get("protocol", "tcp")) for port in service.get("ports", ())]
    service["ports"] = [
        {"target": target, "protocol": protocol, "host_ip": LOOPBACK}
        | ({"published": str(chosen.get(target) or next(ports))} if replicas_of(service) <= 1 else {})
        for target, protocol in dict.fromkeys([*wanted, *((target, "tcp") for target in chosen)])
    ]


def add_alias(service: Model, alias: str) -> None:
    for name, options in service.get("networks", {}).items():
        service["networks"][name] = {**(options or {}), "aliases": [*(options or {}).get("aliases", ()), alias]}


def _binds(service: Model) -> list[Model]:
    return [mount for mount in service.get("volumes", ()) if mount["type"] == "bind"]


def _protect(model: Model, mount: Model, *, is_built: bool) -> None:
    """A server's data folder starts empty, as a named volume does. Anything else, such as source code, is read-only."""
    source, target = Path(mount["source"]), mount["target"]
    holds_data = _DATA_FOLDER.match(target) or (target.rstrip("/") == "/data" and not is_built)
    if not source.exists() or (holds_data and source.is_dir()):
        _replace_by_volume(model, mount)
    else:
        mount["read_only"] = True


def _replace_by_volume(model: Model, mount: Model) -> None:
    name = f"folder-{hashlib.sha256(mount['source'].encode()).hexdigest()[:8]}"  # services that shared it still do
    model.setdefault("volumes", {})[name] = {}
    mount.pop("bind", None)
    mount |= {"type": "volume", "source": name}
