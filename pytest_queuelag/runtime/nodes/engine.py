"""Connects to the Docker engine, and creates and removes the containers and networks that carry our label."""

import atexit
import gc
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from typing import Any

import docker.errors
import requests
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient

from ...errors import BrokerError
from ...waiting import wait_for
from .base import PortTaken

LABEL = "pytest-queuelag"
ERRORS = (docker.errors.DockerException, requests.RequestException)
REMEDY = (
    "Install Docker (https://docs.docker.com/engine/install/) or start it, check that `docker info` works for this "
    "user, and check DOCKER_HOST if it is set."
)

_starting = threading.Lock()


@contextmanager
def docker_errors(action: str) -> Iterator[None]:
    """Turns an error of Docker's client into a BrokerError that says "Docker could not `action`"."""
    try:
        yield
    except ERRORS as error:
        taken = "already allocated" in str(error) or "address already in use" in str(error)
        raise (PortTaken if taken else BrokerError)(f"Docker could not {action}: {error}") from None


def engine_version() -> str:
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        try:
            with closing(DockerClient(timeout=10).client) as client:
                return str(client.version()["Version"])
        except ERRORS as error:
            problem = str(error)
        gc.collect()  # Docker's client leaves the socket of a failed attempt open, and -W error would fail on that
    raise BrokerError(f"No Docker engine answers. {REMEDY}\nDocker's client said: {problem}")


@cache
def engine() -> Any:
    engine_version()
    client = DockerClient().client
    atexit.register(client.close)
    return client


def has_image(image: str) -> bool:
    with suppress(docker.errors.ImageNotFound):
        return bool(engine().images.get(image))
    return False


def ensure_image(image: str, advice: str = "") -> None:
    with docker_errors(f"get the image {image}{advice}"):
        if not has_image(image):
            engine().images.pull(image)


def start_container(container: DockerContainer, label: str, network: Any = None, address: str | None = None) -> Any:
    """Starts a labelled container and joins it to a second network, which testcontainers has no option for.

    Ryuk, the reaper of testcontainers, is turned off. It would remove a shared cluster when the process that started it
    exits, and it publishes its own port on every interface.
    """

    def start(made: Any) -> None:
        if network:
            network.connect(made, ipv4_address=address)
        made.start()

    client = container.get_docker_client()
    client.create, client.start = partial(client.client.containers.create, labels={LABEL: label}), start
    with _starting:
        earlier, testcontainers_config.ryuk_disabled = testcontainers_config.ryuk_disabled, True
        try:
            return container.start().get_wrapped_container()
        finally:
            testcontainers_config.ryuk_disabled = earlier


def remove_labelled(labels: Sequence[str]) -> None:
    def removed() -> bool:
        with docker_errors("remove our containers"):
            filters = [{"label": f"{LABEL}={label}"} for label in labels]
            for container in (found for each in filters for found in api.containers(all=True, filters=each)):
                api.remove_container(container["Id"], force=True, v=True)
            for network in (found for each in filters for found in api.networks(filters=each)):
                api.remove_network(network["Id"])
        return True

    api = engine().api
    wait_for("Docker to clean up", removed, timeout=20, interval=0.5)  # retried: another process may be removing them
