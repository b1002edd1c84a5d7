"""Reads the topology in a RabbitMQ definitions file. Its users, permissions and parameters are left out."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from ...errors import UsageError
from ...files import read_text

MAX_FILE_SIZE = 16 * 2**20


class _Item(msgspec.Struct, kw_only=True):
    vhost: str | None = None
    arguments: dict[str, Any] = {}


class QueueDefinition(_Item, kw_only=True):
    name: str
    type: str = "classic"

    @property
    def queue_type(self) -> str:
        return str(self.arguments.get("x-queue-type", self.type))


class ExchangeDefinition(_Item, kw_only=True):
    name: str
    type: str


class Binding(_Item, kw_only=True):
    source: str
    destination: str
    destination_type: str = "queue"
    routing_key: str = ""


class Policy(_Item, kw_only=True):
    pattern: str
    definition: dict[str, Any]
    priority: int = 0
    apply_to: str = msgspec.field(default="all", name="apply-to")


class Definitions(msgspec.Struct):
    queues: list[QueueDefinition] = []
    exchanges: list[ExchangeDefinition] = []
    bindings: list[Binding] = []
    policies: list[Policy] = []

    def policy_for(self, name: str, *kinds: str) -> dict[str, Any]:
        """As in the broker, only the matching policy of the highest priority counts."""
        matching = [p for p in self.policies if p.apply_to in ("all", *kinds) and re.search(p.pattern, name)]
        return max(matching, key=lambda policy: policy.priority).definition if matching else {}


def read_definitions(path: Path, vhost: str | None) -> Definitions:
    try:
        found = msgspec.convert(json.loads(read_text("definitions", path, MAX_FILE_SIZE)), Definitions)
    except (json.JSONDecodeError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a RabbitMQ definitions file: {error}") from None
    sections = msgspec.structs.astuple(found)
    vhosts = sorted({item.vhost for items in sections for item in items if item.vhost is not None})
    if (vhost is None and len(vhosts) > 1) or (vhost is not None and vhosts and vhost not in vhosts):
        raise UsageError(f"{path} has the virtual hosts {vhosts}: choose one of them with vhost=")
    wanted = (None, vhost or next(iter(vhosts), None))
    found = Definitions(*([item for item in items if item.vhost in wanted] for items in sections))
    for policy in found.policies:
        try:
            re.compile(policy.pattern)
        except re.error as error:
            raise UsageError(f"{path}: Python cannot read the policy pattern {policy.pattern!r} ({error})") from None
    if not found.queues and not found.exchanges:
        raise UsageError(f"{path} defines no queue and no exchange")
    return found
