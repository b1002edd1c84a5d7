"""Reads an OTLP export, and keeps of each span only what ties it to a message and names it."""

import base64
import re
import time
from collections.abc import Iterator
from operator import attrgetter

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from ..call_names import LONGEST, host_of, statement_name, without_values

INTERNAL, CLIENT = trace_pb2.Span.SPAN_KIND_INTERNAL, trace_pb2.Span.SPAN_KIND_CLIENT
PRODUCER, CONSUMER = trace_pb2.Span.SPAN_KIND_PRODUCER, trace_pb2.Span.SPAN_KIND_CONSUMER
LONGEST_STATEMENT = 4000
CLOCK_SLACK = 0.5  # seconds by which a span may seem to end after it has arrived
_JAVA_CAUSE = re.compile(r"^Caused by: ([\w.$]+):?(.*)", re.M)
# Each fact has had several names in the semantic conventions.
_FACTS = {
    key: fact
    for fact, keys in {
        "operation": ("messaging.operation", "messaging.operation.type"),
        "destination": ("messaging.destination", "messaging.destination.name"),
        "statement": ("db.statement", "db.query.text"),
        "url": ("http.url", "url.full"),
    }.items()
    for key in keys
}


class Context(msgspec.Struct, frozen=True, gc=False):
    trace_id: bytes
    span_id: bytes


class Span(msgspec.Struct, frozen=True, gc=False):
    """Its times are on the monotonic clock. A Struct is made several times as fast as a named tuple."""

    id: bytes
    parent: Context  # with an empty span id for a root
    links: list[Context]
    kind: int
    scope: str
    name: str
    operation: str
    destination: str
    start: float
    end: float
    error: str  # empty unless it failed


def from_protobuf(body: bytes) -> ExportTraceServiceRequest:
    export = ExportTraceServiceRequest()
    export.ParseFromString(body)
    return export


def from_json(body: bytes) -> ExportTraceServiceRequest:
    """OTLP writes ids in hex, where protobuf's own JSON has base64. So they are misread at first, and then mended."""

    def mended(id: bytes) -> bytes:
        return bytes.fromhex(base64.b64encode(id).decode())

    export = json_format.Parse(body, ExportTraceServiceRequest(), ignore_unknown_fields=True)
    for _, span in _with_scopes(export):
        span.parent_span_id = mended(span.parent_span_id)
        span.trace_id, span.span_id = mended(span.trace_id), mended(span.span_id)
        for link in span.links:
            link.trace_id, link.span_id = mended(link.trace_id), mended(link.span_id)
    return export


def spans_of(export: ExportTraceServiceRequest) -> list[Span]:
    """Returns the spans in the order in which they ended. Raises a ValueError if the program's clock runs ahead."""
    now = time.monotonic()
    offset = now - time.time()
    spans = sorted((_read(scope, span, offset) for scope, span in _with_scopes(export)), key=attrgetter("end"))
    if spans and spans[-1].end > now + CLOCK_SLACK:
        raise ValueError("its spans end in the future, so the program's clock is not this machine's")
    return spans


def _with_scopes(export: ExportTraceServiceRequest) -> Iterator[tuple[str, trace_pb2.Span]]:
    for resource in export.resource_spans:
        for scoped in resource.scope_spans:
            scope = scoped.scope.name
            yield from ((scope, span) for span in scoped.spans)


def _read(scope: str, span: trace_pb2.Span, offset: float) -> Span:
    # A slice of a repeated field is a list, which is read faster than the field itself.
    facts = {_FACTS[key]: each.value.string_value for each in span.attributes[:] if (key := each.key) in _FACTS}
    kind, links = span.kind or INTERNAL, span.links
    name = statement_name(facts.get("statement", "")[:LONGEST_STATEMENT]) or without_values(span.name)
    if kind == CLIENT and "url" in facts:
        name = f"{name} {host_of(facts['url'])}".strip()[:LONGEST]
    start = span.start_time_unix_nano / 1e9 + offset
    return Span(
        span.span_id,
        Context(span.trace_id, span.parent_span_id),
        [Context(link.trace_id, link.span_id) for link in links] if links else [],
        kind,
        scope,
        name or "(no name)",
        facts.get("operation", ""),
        facts.get("destination", ""),
        start,
        max(start, span.end_time_unix_nano / 1e9 + offset),
        _error(span, name) if span.status.code == trace_pb2.Status.STATUS_CODE_ERROR else "",
    )


def _error(span: trace_pb2.Span, name: str) -> str:
    raised = [each for event in span.events if event.name == "exception" for each in event.attributes]
    told = {each.key: each.value.string_value for each in (*span.attributes, *raised)}
    kind = told.get("exception.type") or told.get("error.type", "")
    text = told.get("exception.message") or span.status.message
    if causes := _JAVA_CAUSE.findall(told.get("exception.stacktrace", "")):  # a framework wraps its listener's error
        kind, text = causes[-1]
    text = without_values(text)
    return ": ".join(filter(None, (kind[:LONGEST], text))) or f"{name} ended in an error"
