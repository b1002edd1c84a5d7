"""Where this process is relative to the Docker engine: on its host, in one of its containers, or on another host."""

import ipaddress
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import psutil

from ...errors import BrokerError
from .base import Interface
from .engine import docker_errors, engine

RELAY_HOST = "relayhost"  # as long as "127.0.0.1", whose place it takes in Kafka's responses
REMEDY = (
    "Run pytest on the engine's host, or in one of its containers with the engine's socket mounted; "
    "or set QUEUELAG_RUNTIME=process; or give the URL of a broker."
)


@dataclass(frozen=True)
class OwnContainer:
    id: str
    network: str  # a bridge network that it is on


@cache
def own_container() -> OwnContainer | None:
    """The engine's container in which this process runs: the one with our host name and one of our addresses.

    A container on the host's network is not found, and need not be, since it has the host's loopback.
    """
    ours = _own_addresses()
    with docker_errors("list its containers"):
        for found in engine().api.containers():
            for network, endpoint in ((found.get("NetworkSettings") or {}).get("Networks") or {}).items():
                if endpoint.get("IPAddress") in ours and engine().networks.get(network).attrs["Driver"] == "bridge":
                    container = engine().containers.get(found["Id"])
                    if container.attrs["Config"]["Hostname"] == socket.gethostname():
                        return OwnContainer(container.id, network)
    return None


def bridge_interface() -> Interface:
    """This process's address on the bridge that programs' containers join. Raises OSError if it has none there."""
    container = own_container()
    for config in engine().networks.get(container.network if container else "bridge").attrs["IPAM"]["Config"] or ():
        subnet = ipaddress.ip_network(config["Subnet"])
        for address in _own_addresses():
            with suppress(ValueError):
                if ipaddress.IPv4Address(address) in subnet:
                    return Interface(address, RELAY_HOST, str(subnet))
    raise OSError("the engine's bridge is not on this host")


def other_host() -> str | None:
    """The engine's host, if its address shows that this process is neither on that host nor in a container there."""
    container = own_container()  # first: on connecting, testcontainers sets DOCKER_HOST from its own settings
    url = urlsplit(os.environ.get("DOCKER_HOST", ""))
    if container or url.scheme not in ("tcp", "http", "https", "ssh") or url.hostname in (None, socket.gethostname()):
        return None
    with suppress(socket.gaierror):  # as for an alias in ssh's configuration
        if _own_addresses() & {str(found[4][0]) for found in socket.getaddrinfo(url.hostname, None)}:
            return None
    return url.hostname


def require_same_host() -> None:
    if host := other_host():
        raise BrokerError(f"The Docker engine is on another host, {host}, and nodes listen on loopback only. {REMEDY}")


def _own_addresses() -> set[str]:
    return {each.address for addresses in psutil.net_if_addrs().values() for each in addresses}
