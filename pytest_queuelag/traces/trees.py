"""Finds the spans that handle the load's messages, and adds up the calls below each.

A span is exported when it ends, so a call normally arrives before its handler. Its totals wait under its parent's id.
"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from .context import PARENT_ID, TraceIds
from .job import Attempt, Calls, FurtherCalls, Sender, SpanReport, add_call
from .spans import CLIENT, CONSUMER, INTERNAL, PRODUCER, Context, Span

MOST_SPANS = 100_000  # in each table. The oldest are forgotten, which leaves a gap in the evidence
MOST_NAMES = 200  # below one span
MOST_ERRORS = 20
ROUNDING = 0.005  # seconds by which a call may seem to end after its handler


class _Tree(msgspec.Struct, gc=False):
    """A span, with the totals of all that is below it."""

    span: Span
    span_ids: list[bytes]
    calls: Calls
    errors: list[str]
    failed: bool = False  # whether it, or a handler's span inside it, ended in an error

    def add(self, name: str, count: float, seconds: float, errors: float) -> None:
        if name in self.calls or len(self.calls) < MOST_NAMES:
            add_call(self.calls, name, count, seconds, errors)


class _Handler(msgspec.Struct, gc=False):
    sender: Sender
    layer: str
    end: float
    ids: tuple[int, ...]


class SpanTrees:
    def __init__(self, run: str, unserved: Mapping[str, int]) -> None:
        self._trace_ids, self._unserved = TraceIds(run), unserved
        self._children: OrderedDict[bytes, list[tuple[_Tree, float]]] = OrderedDict()  # with each one's own seconds
        self._handlers: OrderedDict[bytes, _Handler] = OrderedDict()  # by the id of each span in a handler's tree
        # A later stage's span can arrive before that of the stage which sent its message, by whose id it waits here.
        self._untied: OrderedDict[bytes, list[tuple[Sender, _Tree]]] = OrderedDict()

    def add(self, sender: Sender, spans: Iterable[Span]) -> SpanReport:
        report = SpanReport(sender)
        for span in spans:
            report.spans += 1
            tree, own_seconds = self._tree(span)
            parent = span.parent.span_id
            if _may_handle(span):
                self._tie(sender, tree, report)
            elif handler := self._handlers.get(parent):
                self._add_further(handler, tree, own_seconds, report)
                continue
            if parent and parent != PARENT_ID:
                self._children.setdefault(parent, []).append((tree, own_seconds))
        for table in (self._children, self._handlers, self._untied):
            _forget_oldest(table)
        return report

    def _tree(self, span: Span) -> tuple[_Tree, float]:
        """Returns a span's tree, and its own seconds: those in which none of its children ran."""
        tree = _Tree(span, [span.id], {}, [span.error] if span.error else [], bool(span.error))
        if not (children := self._children.pop(span.id, None)):
            return tree, span.end - span.start
        if span.kind == PRODUCER:  # the consumers of what it sent are no part of it
            children = [child for child in children if child[0].span.kind != CONSUMER]
        shares = _shares(span, [child.span for child, _ in children])
        for (child, own_seconds), share in zip(children, shares, strict=True):
            weight = share / (child.span.end - child.span.start or 1.0)
            tree.span_ids += child.span_ids
            if child.errors:
                tree.errors += [each for each in child.errors if each != span.error][: MOST_ERRORS - len(tree.errors)]
            tree.failed |= child.failed and _may_handle(child.span)
            wrapped = span.kind in (CLIENT, PRODUCER) and child.span.name == span.name  # one call with two spans
            tree.add(child.span.name, not wrapped, own_seconds * weight, bool(child.span.error) and not wrapped)
            for name, (count, seconds, errors) in child.calls.items():
                tree.add(name, count, seconds * weight, errors)
        return tree, span.end - span.start - sum(shares)

    def _tie(self, sender: Sender, tree: _Tree, report: SpanReport) -> None:
        """Reports a span as an attempt on the messages that it links to, or else on its parent's."""
        span = tree.span
        ids = [id for link in span.links if (id := self._message_of(link)) is not None]
        awaited = [link for link in span.links if not self._is_known(link)]
        direct = any(context.span_id == PARENT_ID for context in (span.parent, *span.links))
        if not ids and (id := self._message_of(span.parent)) is not None:
            ids = [id]
        elif not direct and (awaited or not ids):
            self._untied.setdefault((awaited or [span.parent])[0].span_id, []).append((sender, tree))
            return
        if not ids:
            return
        if not direct and span.destination in self._unserved:
            sender = sender._replace(queue=self._unserved[span.destination])
        handler = _Handler(sender, f"{span.scope} {span.operation}", span.end, tuple(dict.fromkeys(ids)))
        report.attempts.append(
            Attempt(sender, handler.layer, handler.ids, span.start, span.end, tree.failed, tree.calls, tree.errors)
        )
        self._remember(handler, tree, report)

    def _add_further(self, handler: _Handler, tree: _Tree, own_seconds: float, report: SpanReport) -> None:
        """A producer's span may end later, since it lasts until the broker has answered."""
        span = tree.span
        calls = _Tree(span, [], dict(tree.calls), [])
        calls.add(span.name, 1, own_seconds, bool(span.error))
        late = span.kind != PRODUCER and span.end > handler.end + ROUNDING
        report.further.append(FurtherCalls(handler.sender, handler.layer, span.end, late, calls.calls, tree.errors))
        self._remember(handler, tree, report)

    def _remember(self, handler: _Handler, tree: _Tree, report: SpanReport) -> None:
        self._handlers.update(dict.fromkeys(tree.span_ids, handler))
        for id in tree.span_ids if self._untied else ():
            for sender, waiting in self._untied.pop(id, ()):
                self._tie(sender, waiting, report)

    def _is_known(self, context: Context) -> bool:
        return context.span_id in self._handlers or self._trace_ids.message_id(context.trace_id) is not None

    def _message_of(self, context: Context) -> int | None:
        """Returns the message that led to a span. What a batch's handler sends cannot be tied to one."""
        if (id := self._trace_ids.message_id(context.trace_id)) is not None:
            return id
        handler = self._handlers.get(context.span_id)
        return handler.ids[0] if handler and len(handler.ids) == 1 else None


def _may_handle(span: Span) -> bool:
    """Whether a span may be a handler's: a consumer's, or the program's own that continues a message's trace.

    A receive span that links to messages is the poll for them. As a message's child it surrounds a callback.
    """
    if span.kind == CONSUMER:
        return bool(span.parent.span_id or span.links) and not (span.operation == "receive" and span.links)
    return span.kind == INTERNAL and any(context.span_id == PARENT_ID for context in (span.parent, *span.links))


def _shares(parent: Span, children: list[Span]) -> list[float]:
    """Returns the seconds of a span that go to each of its children. Those that run together share that time."""
    bounds = [parent.start, *[moment for child in children for moment in (child.start, child.end)], parent.end]
    if bounds == sorted(bounds):  # one after another, as most are
        return [child.end - child.start for child in children]
    edges = [(child.start, n) for n, child in enumerate(children)] + [(c.end, n) for n, c in enumerate(children)]
    shares, running, each, before = [0.0] * len(children), set[int](), 0.0, parent.start
    for moment, n in sorted(edges):
        moment = min(max(moment, parent.start), parent.end)
        each, before = each + (moment - before) / len(running) if running else each, moment
        shares[n] = each - shares[n]  # what `each` has gained, once the child ends
        running ^= {n}
    return shares


def _forget_oldest(table: OrderedDict[bytes, Any]) -> None:
    while len(table) > MOST_SPANS:
        table.popitem(last=False)
