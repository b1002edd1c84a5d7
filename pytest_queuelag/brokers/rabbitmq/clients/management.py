"""The HTTP management API of one node."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from ....errors import BrokerError
from ....recording.entries import Alarm
from .address import NodeAddress

# These bypass the statistics database, which is seconds behind.
_OWN_COUNTS = {"disable_stats": "true", "enable_queue_totals": "true"}
_ONLY_REDIRECTS = urllib3.Retry(
    total=None, connect=False, read=False, other=0, redirect=5, respect_retry_after_header=False
)


class NotFound(BrokerError):
    pass


class Refused(BrokerError):
    """The user may not make this request."""


def short_name(node: str) -> str:
    return re.sub(r"^rabbit@|@localhost$", "", node)


def complete(row: Mapping[str, Any]) -> bool:
    """Whether a queue runs, with all its replicas."""
    runs = row.get("state") in ("running", "flow", "idle", "live")  # the last is 3.10's word
    return runs and len(row.get("online") or ()) >= len(row.get("members") or ())  # a stream's row has no members


class Management:
    """A run makes a dozen requests a second, and urllib3 takes half the CPU that `requests` does."""

    def __init__(self, address: NodeAddress, timeout: float = 5.0) -> None:
        self.address = address
        login = urllib3.make_headers(basic_auth=":".join(address.credentials).encode().decode("latin-1"))
        files = address.tls_files
        self._pools = urllib3.PoolManager(
            headers={**login, "content-type": "application/json"},
            timeout=timeout,
            ca_certs=files.get("cacertfile"),  # without one it trusts the system's, as AMQP does
            cert_file=files.get("certfile"),
            key_file=files.get("keyfile") if "certfile" in files else None,
        )

    def request(self, method: str, *path: str, body: object = None, **query: str) -> Any:
        url = "/".join([self.address.management, "api", *(quote(part, safe="") for part in path)])
        try:
            response = self._pools.urlopen(
                method,
                f"{url}?{urlencode(query)}" if query else url,
                body=None if body is None else json.dumps(body).encode(),
                retries=_ONLY_REDIRECTS,
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) else error
            if isinstance(cause, urllib3.exceptions.SSLError):
                raise BrokerError(f"TLS to {self.address.management} failed: {cause}") from None
            raise BrokerError(f"{self.address.management} does not answer ({type(cause).__name__})") from None
        if response.status >= 400 and not (path[0] == "health" and response.status == 503):
            kind = {401: Refused, 403: Refused, 404: NotFound}.get(response.status, BrokerError)
            raise kind(f"{method} {url} gave {response.status}: {response.data.decode(errors='replace')[:300]}")
        try:
            return json.loads(response.data) if response.data else None
        except ValueError:
            raise BrokerError(f"{url} is not RabbitMQ's management API: its answer is not JSON") from None

    def get(self, *path: str, **query: str) -> Any:
        return self.request("GET", *path, **query)

    def queue(self, name: str) -> Any:
        """A queue's row. A quorum queue's counts are right only on its leader's node: the others give zeros."""
        return self.get("queues", self.address.vhost, name, **_OWN_COUNTS)

    def listed_queue(self, name: str) -> Any:
        """A queue's row with the right counts on any node. It is slow: the node asks all others about all queues."""
        exactly = "".join(c if c.isalnum() or not c.isascii() else f"\\{c}" for c in name)
        wanted = {"name": f"^{exactly}$", "use_regex": "true", "page": "1", "page_size": "100"}
        rows = self.get("queues", self.address.vhost, **_OWN_COUNTS, **wanted)["items"]
        return next((row for row in rows if row["name"] == name), {})

    def full_queue(self, name: str) -> Any:
        """A queue's row with its policy, which 3.10 shows only in listings."""
        row = self.queue(name)
        return row if "messages" in row else {**row, **self.listed_queue(name)}

    def alarms(self) -> tuple[Alarm, ...]:
        """The alarms of all nodes, from a health check. The list of nodes would show statistics, which are older."""
        answer = self.get("health", "checks", "alarms")
        return tuple(
            Alarm(node=short_name(a["node"]), resource=a["resource"].removesuffix(" space"))
            for a in answer.get("alarms", ())
        )

    def close(self) -> None:
        self._pools.clear()
