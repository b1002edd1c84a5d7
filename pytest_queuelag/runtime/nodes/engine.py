"""Connects to the Docker engine through testcontainers, and removes what has our label."""

import atexit
import gc
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import Any

import docker.errors
import requests
from testcontainers.core.config import testcontainers_config
from testcontainers.core.docker_client import DockerClient

from ...errors import BrokerError
from ...waiting import wait_for
from .base import PortTaken, SlowStart

LABEL = "pytest-queuelag"
COMPOSE_KIND = "docker-compose"  # of a resource directory whose label is also on volumes and images
ERRORS = (docker.errors.DockerException, requests.RequestException)
REMEDY = (
    "Install Docker (https://docs.docker.com/engine/install/) or start it, check that `docker info` works for this "
    "user, and check DOCKER_HOST if it is set."
)


@contextmanager
def docker_errors(action: str) -> Iterator[None]:
    """Turns an error of Docker's client into a BrokerError that says "Docker could not `action`"."""
    try:
        yield
    except ERRORS as error:
        taken = "already allocated" in str(error) or "address already in use" in str(error)
        kind = PortTaken if taken else SlowStart if isinstance(error, requests.ReadTimeout) else BrokerError
        raise kind(f"Docker could not {action}: {error}") from None


@contextmanager
def testcontainers_settings() -> Iterator[None]:
    """Turns off two features of testcontainers within the block, and leaves them as they were for the user's own use.

    Ryuk would remove a shared cluster when the process that started it exits, and publishes a port on every interface.
    The login with DOCKER_AUTH_CONFIG takes only the first registry and refuses an empty list: see images.py.
    """
    ours = {"ryuk_disabled": True, **({"docker_auth_config": ""} if os.environ.get("DOCKER_AUTH_CONFIG") else {})}
    with ExitStack() as restoring:
        for name, value in ours.items():
            restoring.callback(setattr, testcontainers_config, name, getattr(testcontainers_config, name))
            setattr(testcontainers_config, name, value)
        yield


def engine_version() -> str:
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        try:
            with testcontainers_settings(), closing(DockerClient(timeout=10).client) as client:
                return str(client.version()["Version"])
        except ERRORS as error:
            problem = str(error)
        gc.collect()  # Docker's client leaves the socket of a failed attempt open, and -W error would fail on that
    raise BrokerError(f"No Docker engine answers. {REMEDY}\nDocker's client said: {problem}")


@cache
def engine() -> Any:
    engine_version()
    with testcontainers_settings():
        client = DockerClient().client
    atexit.register(client.close)
    return client


def remove_labelled(labels: Sequence[str]) -> None:
    def removed() -> bool:
        with docker_errors("remove our containers"):
            filters = [{"label": f"{LABEL}={label}"} for label in labels]
            for container in (found for each in filters for found in api.containers(all=True, filters=each)):
                api.remove_container(container["Id"], force=True, v=True)
            for network in (found for each in filters for found in api.networks(filters=each)):
                api.remove_network(network["Id"])
            for each in (each for each in filters if COMPOSE_KIND in each["label"]):
                for volume in api.volumes(filters=each)["Volumes"] or ():
                    api.remove_volume(volume["Name"])
                for image in api.images(filters=each):
                    api.remove_image(image["Id"], force=True)
        return True

    api = engine().api
    wait_for("Docker to clean up", removed, timeout=20, interval=0.5)  # retried: another process may be removing them
