"""A broker as a service of a Compose file: what its settings say, and what the harness must add to reach it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar
from urllib.parse import quote


@dataclass(repr=False)  # it holds passwords
class ServiceSettings:
    """One service of a resolved Compose file. Changes to `env`, `words` and `files` take effect when it starts."""

    name: str
    image: str
    env: dict[str, Any]
    words: list[str]  # of its entrypoint, and then of its command
    files: dict[str, str] = field(default_factory=dict)  # the text of small mounted files, by their path in it
    mounts: Sequence[str] = ()  # the paths at which anything is mounted
    ports: Sequence[int] = ()  # those of its ports that the file publishes or exposes

    def value(self, *names: str) -> str:
        """Returns the first of these variables that is set, either itself or as a file that NAME_FILE names."""
        for name in names:
            if found := self.env.get(name) or self.files.get(self.env.get(f"{name}_FILE") or "", "").strip():
                return str(found)
        return ""

    def configured(self, pattern: str) -> str:
        """Returns the group of the last line that matches the pattern, in any mounted file."""
        found = re.findall(rf"(?m)^[ \t]*{pattern}[ \t]*$", "\n".join(self.files.values()))
        return str(found[-1]).strip("\"'") if found else ""

    def is_mounted(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{mount.rstrip('/')}/") for mount in self.mounts)


class BrokerService(ABC):
    """One node of a broker in a Compose file. `Broker.compose` names a subclass."""

    images: ClassVar[str]  # a regular expression for the last part of its images' names
    usual_port: ClassVar[int]
    schemes: ClassVar[str]  # a regular expression for those of its clients' URLs
    several_nodes: ClassVar[bool] = False  # whether clients connect to every service of this kind

    def __init__(self, service: ServiceSettings) -> None:
        self.service = service

    @abstractmethod
    def is_configured(self) -> bool:
        """Whether the service has settings that only a server of this kind has."""

    @abstractmethod
    def client_ports(self) -> list[int]:
        """Returns the ports at which the other services connect, and for which the harness's port can stand in."""

    def publish(self, port: int) -> dict[int, int]:
        """Makes the node serve the harness at this port of loopback. Returns the host's port for each of its own."""
        return {self.client_ports()[0]: port}

    def extra_files(self, read: Callable[[str], str]) -> dict[str, str]:
        """Returns files to put in the container before it starts. `read` gives one that is there, or else ""."""
        return {}

    @abstractmethod
    def urls(self, address: str, of_clients: Sequence[str]) -> list[str]:
        """Returns the URLs that may work at this address, the likeliest first. `of_clients` are other services'."""

    def settings(self, port: int) -> Mapping[str, str]:
        """Returns the broker's settings, apart from the URL, for a node that is published at this port."""
        return {}


def login(user: str, password: str) -> str:
    """Returns the part of a URL before its host."""
    return f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
