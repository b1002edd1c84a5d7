"""Finds out whether a container can share this process's network, and so reach what listens on its loopback."""

import socket
from contextlib import ExitStack, suppress
from functools import cache

from ...errors import HarnessError
from ..processes.state_dir import clear, own_state_dir
from .base import LOOPBACK
from .engine import ERRORS, LABEL, engine
from .images import ensure_image
from .location import own_container

REFUSED = 3
_ATTEMPT = f"""
if command -v bash; then bash -c "exec 3<>/dev/tcp/{LOOPBACK}/$1" || exit {REFUSED}
elif command -v nc; then nc -z {LOOPBACK} "$1" || exit {REFUSED}; fi
"""


def own_network() -> str:
    """Returns Docker's name for the network that this process has."""
    return f"container:{own.id}" if (own := own_container()) else "host"


def require_host_network(image: str) -> None:
    if is_refused(image, own_network()):
        raise HarnessError(
            "A Container needs host networking to reach a broker on this machine's loopback, and this Docker engine "
            "has none. In Docker Desktop, turn on Settings > Resources > Network > Enable host networking. "
            "Or let the harness start the broker in Docker, with QUEUELAG_RUNTIME=docker"
        )


@cache
def is_refused(image: str, network: str) -> bool:
    """Whether a container of this image fails to reach our loopback. False if it has no tool with which to try."""
    image, resource_dir = ensure_image(image), own_state_dir().resource_dir("docker")
    with socket.create_server((LOOPBACK, 0)) as listener, ExitStack() as removal, suppress(*ERRORS):
        removal.callback(clear, resource_dir)
        script = ["sh", "-c", _ATTEMPT, "sh", str(listener.getsockname()[1])]
        trial = engine().containers.create(
            image, [], entrypoint=script, labels={LABEL: resource_dir.name}, network_mode=network
        )
        trial.start()
        return bool(trial.wait(timeout=30)["StatusCode"] == REFUSED)
    return False
