"""Reads messages from a JSON Lines file."""

import json
from pathlib import Path

from ..brokers.message import Message
from ..errors import UsageError
from ..files import read_text

MAX_FILE_SIZE = 256 * 2**20
ENVELOPE = "$message"


def read_messages(path: Path) -> tuple[Message, ...]:
    """Reads one message a line: a body that is sent as written, or {"$message": {...}} with a Message's arguments."""
    messages = []
    for number, line in enumerate(read_text("messages", path, MAX_FILE_SIZE).split("\n"), 1):
        if not (line := line.strip()):
            continue
        try:
            value = json.loads(line)
            if isinstance(value, dict) and ENVELOPE in value:
                messages.append(Message(**value[ENVELOPE]))
            else:
                messages.append(Message(line, properties={"content_type": "application/json"}))
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {number}, is not JSON ({error.msg}, at column {error.colno}). "
                "A JSON Lines file has one whole value on each line."
            ) from None
        except (TypeError, UsageError) as error:
            raise UsageError(f"{path}, line {number}, is not a valid {ENVELOPE}: {error}") from None
    if not messages:
        raise UsageError(f"{path} has no messages")
    return tuple(messages)
