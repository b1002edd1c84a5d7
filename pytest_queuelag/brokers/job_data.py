"""What the harness puts in a job for a job framework: its data and its options."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from .. import arguments
from ..errors import UsageError


def content(body: bytes) -> Any:
    """A body as a job's data: a JSON list or object as itself, other text as text, and other bytes in base 64."""
    if body.lstrip()[:1] in (b"[", b"{"):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(body)
    try:
        return body.decode()
    except UnicodeDecodeError:
        return base64.b64encode(body).decode()


def checked_job_options(value: Any) -> Mapping[str, Any]:
    try:
        options: dict[str, Any] = json.loads(json.dumps({**value}))
    except (TypeError, ValueError):
        raise arguments.refuse("job_options", value, "a dict that JSON can hold") from None
    if timing := sorted({"at", "delay", "repeat", "lifo", "jobId", "parent"}.intersection(options)):
        raise UsageError(f"job_options cannot have {timing[0]!r}: the load decides when and where a job is added")
    return options


def task_missing(queue: str, what: str) -> UsageError:
    return UsageError(f"to publish to {queue!r}, give it task= (or --queue-options task=...): {what}")
