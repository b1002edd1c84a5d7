"""What a broker declares about itself. pytest reads this at start-up, before any client is imported."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Setting(NamedTuple):
    """A value that a flag, an environment variable or the pytest ini can give."""

    help: str
    default: str = ""


@dataclass(frozen=True, kw_only=True)
class Broker:
    """The object that an entry point in the group `pytest_queuelag.brokers` names.

    See docs/reference/extending.md.
    """

    cluster: str  # "module:Class", imported on first use
    fixture: str
    description: str  # the fixture's docstring
    settings: Mapping[str, Setting]  # "url" becomes --queuelag-NAME-url. Without "image", nodes run as processes
    second_fixture: str = ""  # the name of a fixture for a second cluster, if links can join two
    schemes: tuple[str, ...] = ()
    url_pattern: str = ""  # a regular expression, for URLs that have no scheme of their own
    shared: bool = True  # whether pytest-xdist's workers take turns on one cluster. Otherwise each starts its own
    loggers: tuple[str, ...] = ()  # its client library's, on which our own clients' records are kept apart
    extras: Mapping[str, str] = field(default_factory=dict)  # for each optional module, what pip must install
    compose: str = ""  # "module:Class", the BrokerService that finds it in a Compose file
    exporter_metrics: str = ""  # "module:function", which gives a Scrape the names that the usual exporters use
    exporters: Mapping[str, str] = field(default_factory=dict)  # for a pattern of those names, what must be scraped
