"""Messages in the form that SQS takes and gives. Headers travel as message attributes."""

import base64
import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ..clients import KEY_HEADER, Delivery, Outgoing

ENCODING_HEADER = "queuelag-encoding"  # on a body that SQS could not take as it was
ONE_GROUP = "queuelag"  # of a FIFO queue's messages that have no key
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def entry_of(outgoing: Outgoing, run: str, fifo_token: str | None) -> dict[str, Any]:
    """An entry for SendMessageBatch. `fifo_token` keeps SQS from deduplicating across publishers."""
    message, headers = outgoing.message, outgoing.headers(run, with_key=True)
    if (body := _text(message.body)) is None:
        body, headers[ENCODING_HEADER] = base64.b64encode(message.body).decode(), "base64"
    entry = {"Id": str(outgoing.id), "MessageBody": body}
    if fifo_token:
        entry |= {"MessageGroupId": _group(message.key), "MessageDeduplicationId": f"{fifo_token}-{outgoing.id}"}
    return {**entry, "MessageAttributes": {name: _attribute(value) for name, value in headers.items()}}


def delivery_of(message: Mapping[str, Any]) -> Delivery:
    attributes = message.get("MessageAttributes", {})
    headers = {name: value.get("StringValue", value.get("BinaryValue")) for name, value in attributes.items()}
    body = base64.b64decode(message["Body"]) if headers.pop(ENCODING_HEADER, None) else message["Body"].encode()
    key = headers.pop(KEY_HEADER, None)
    return Delivery(body, key.encode() if isinstance(key, str) else key, headers, receipt=message)


def _text(body: bytes) -> str | None:
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return None
    return None if _FORBIDDEN.search(text) else text


def _attribute(value: object) -> dict[str, Any]:
    text = _text(value) if isinstance(value, bytes) else str(value)
    return {"DataType": "Binary", "BinaryValue": value} if text is None else {"DataType": "String", "StringValue": text}


def _group(key: bytes | None) -> str:
    if key is None:
        return ONE_GROUP
    return key.decode() if re.fullmatch(rb"[!-~]{1,128}", key) else hashlib.sha256(key).hexdigest()
