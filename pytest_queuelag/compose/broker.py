"""Finds the broker among a file's services, publishes it, and connects to it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from .. import brokers
from ..brokers import client_logs, provisioning
from ..brokers.cluster import Cluster
from ..brokers.composed import BrokerService, ServiceSettings
from ..brokers.shape import Shape
from ..errors import BrokerError, UsageError
from ..runtime.nodes.base import LOOPBACK
from ..settings import Settings
from .addresses import NodeAddress
from .model import Model, hosts_of, passwords_in, set_words, settings_of, target_of


class StackBroker:
    """The broker of one stack. `wanted` is the name of its service, or its kind, or None if the file has only one."""

    def __init__(self, model: Model, wanted: str | None, variables: Mapping[str, str]) -> None:
        self._model = model
        self.kind, self.nodes = _find([settings_of(model, name, variables) for name in model["services"]], wanted)
        self.names = [node.service.name for node in self.nodes]
        self.addresses: list[NodeAddress] = []
        self.inner: list[str] = []  # at which a container reaches what `addresses` publish
        self.urls: list[str] = []
        self.cluster: Cluster | None = None  # once it answers

    @property
    def passwords(self) -> set[str]:
        return passwords_in(" ".join(self.urls))

    def publish(self, ports: Sequence[int], folder: Path, url: str | None) -> dict[str, dict[int, int]]:
        """Makes each node serve one of these ports, and returns what each service must publish.

        A mounted file that has to change is copied to `folder`. `url` is the test's word on how clients connect.
        """
        published = {}
        for node, name, port in zip(self.nodes, self.names, ports, strict=True):
            service, files, own = self._model["services"][name], dict(node.service.files), node.client_ports()
            published[name] = node.publish(port)
            self.addresses.append(NodeAddress(hosts_of(self._model, name), own, node.usual_port, node.schemes, port))
            self.inner.append(f"{name}:{(own or list(published[name]))[0]}")
            set_words(service, node.service.words)
            for number, (path, text) in enumerate(node.service.files.items()):
                if text != files[path]:
                    _mount(service, path, folder / f"{name}-{number}", text)
        found = [pair for service in self._model["services"].values() for pair in self.addresses[0].urls_in(service)]
        found.sort(key=lambda pair: not re.search("(?i)broker|queue", pair[0]))  # before a cache or a result backend
        address = ",".join(f"{LOOPBACK}:{port}" for port in ports)
        of_clients = [url] if url else [each for _, each in found]
        self.urls = list(dict.fromkeys(self.nodes[0].urls(address, of_clients)))
        return published

    def connect(self) -> Cluster:
        """Returns a cluster for the first URL that works, or raises the error of the likeliest."""
        ports, errors = tuple(address.published for address in self.addresses), []
        settings = {**Settings().of(self.kind), **self.nodes[0].settings(ports[0])}
        for url in self.urls:
            client_logs.divert(url)
            shape = Shape.existing(url, settings, allow_faults=True)
            try:
                cluster = provisioning.connect(self.kind, replace(shape, runtime="compose", stack_ports=ports))
            except BrokerError as error:
                errors.append(error)
                continue
            if len(cluster.nodes) < len(self.nodes) and self.nodes[0].several_nodes:
                raise BrokerError(f"only {len(cluster.nodes)} of its {len(self.nodes)} nodes have joined")
            self.cluster = cluster
            return cluster
        raise errors[0]


def _find(services: Sequence[ServiceSettings], wanted: str | None) -> tuple[str, list[BrokerService]]:
    kinds = {kind: resolve_name(broker.compose) for kind, broker in brokers.registered().items() if broker.compose}
    named = [service for service in services if service.name == wanted]
    listed = f"Its services: {', '.join(service.name for service in services)}"
    if not named and wanted is not None and wanted not in kinds:
        raise UsageError(
            f"broker= must be a service of the file or one of {', '.join(kinds)}, not {wanted!r}. {listed}"
        )
    found = [
        (_likeness(kind, node := reader(service), named=bool(named)), kind, node)
        for kind, reader in kinds.items()
        for service in named or services
        if named or wanted in (None, kind)
    ]
    # Of several brokers the test must name one, however much better the others are recognized.
    best = {kind: max((likeness for likeness, other, _ in found if other == kind), default=0) for kind in kinds}
    least = max(best.values()) if named else 1
    chosen = [(kind, node) for likeness, kind, node in found if likeness == best[kind] >= max(least, 1)]
    if not chosen:
        what = f"the service {wanted!r} is none" if named else f"the file has no service that is {wanted or 'one'}"
        raise UsageError(f"{what} of the brokers that compose() knows: {', '.join(kinds)}. {listed}")
    kind, first = chosen[0]
    if any(other != kind for other, _ in chosen) or (len(chosen) > 1 and not first.several_nodes):
        names = ", ".join(node.service.name for _, node in chosen)
        raise UsageError(f"several services may be the broker: {names}. Name one with broker=")
    if first.several_nodes and first.is_configured():
        return kind, [node for node in map(kinds[kind], services) if node.is_configured()]
    return kind, [first]


def _likeness(kind: str, node: BrokerService, *, named: bool) -> int:
    """A tool may have the server's image, but then it has a command of its own and no server's settings."""
    service = node.service
    has_image = bool(re.fullmatch(node.images, re.split("[:@]", service.image.rpartition("/")[2])[0]))
    if node.is_configured() or (has_image and (not service.words or service.words[0].startswith("-"))):
        return 2
    return int(has_image or (named and kind[:5] in service.name.lower()))


def _mount(service: Model, target: str, copy: Path, text: str) -> None:
    copy.write_text(text, encoding="utf-8")
    copy.chmod(0o644)  # for the container's user. The folder is private
    for kind in ("configs", "secrets"):
        service[kind] = [use for use in service.get(kind, ()) if target_of(kind, use) != target]
    others = [mount for mount in service.get("volumes", ()) if mount["target"] != target]
    service["volumes"] = [*others, {"type": "bind", "source": str(copy), "target": target, "read_only": True}]
