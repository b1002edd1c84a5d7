"""What a test asks of a cluster, and what is then chosen for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .. import arguments
from .urls import Url, with_absolute_files

MAX_NODES = 7


@dataclass(frozen=True)
class Shape:
    """What makes one cluster of a broker differ from another."""

    runtime: str = ""
    image: str = ""
    nodes: int = 3
    config: tuple[tuple[str, str], ...] = ()
    settings: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # the broker's own, apart from url and image
    second: bool = False  # whether it runs beside the broker's usual cluster, as the other end of links
    # For a broker that exists already:
    url: str = field(default="", repr=False)
    allow_faults: bool = False
    stack_ports: tuple[int, ...] = ()  # each node's on loopback, if it is in a Compose stack that the test has started

    @property
    def foreign(self) -> bool:
        """Whether others may use the broker, so that only what the test has made there is the test's."""
        return bool(self.url) and not self.stack_ports

    @classmethod
    def of(cls, nodes: object = 3, config: object = None) -> "Shape":
        count = arguments.whole("nodes", nodes, low=1, high=MAX_NODES)
        return cls(nodes=count, config=tuple(sorted(config_texts("config", config).items())))

    @classmethod
    def existing(cls, url: str, settings: Mapping[str, str], allow_faults: bool) -> "Shape":
        return cls(url=Url(with_absolute_files(url)), settings=tuple(settings.items()), allow_faults=allow_faults)


@dataclass(frozen=True)
class Blueprint:
    """The folder, ports and secret chosen for a new cluster. With its shape, another process can find the nodes."""

    resource_dir: str
    ports: tuple[int, ...]  # for clients, one for each node
    secret: str = field(repr=False)  # 64 hex digits


def config_texts(name: str, config: object) -> dict[str, str]:
    """Broker settings as the broker spells them. Each stays on one line of its configuration file."""
    if config is None:
        return {}
    if not isinstance(config, Mapping):
        raise arguments.refuse(name, config, "a dict of broker settings")
    texts = {}
    for key, value in config.items():
        if not isinstance(value, str | int | float):
            raise arguments.refuse(f"{name}[{key!r}]", value, "text, a number or a bool")
        spelled = str(value).lower() if isinstance(value, bool) else str(value)
        texts[arguments.text(f"a key of {name}", key)] = arguments.text(f"{name}[{key!r}]", spelled)
    return texts
