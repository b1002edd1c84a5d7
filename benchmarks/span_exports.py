"""OTLP exports as an instrumented consumer sends them: for each message a handler's span, and four calls in it."""

from tests.support.spans import export, message, span

SPANS_FOR_A_MESSAGE = 5
MESSAGES_IN_AN_EXPORT = 102  # the SDKs send 512 spans at a time
_PEER = {"server.address": "db", "server.port": "5432", "network.transport": "tcp", "thread.name": "worker-1"}


def exports(messages):
    """Yields the bodies for so many messages, of 1 ms each."""
    for first in range(0, messages, MESSAGES_IN_AN_EXPORT):
        ids = range(first, min(messages, first + MESSAGES_IN_AN_EXPORT))
        yield export(*(each for id in ids for each in _spans_of(id))).SerializeToString()


def _spans_of(id):
    start = id / 1000
    queue = {"messaging.system": "kafka", "messaging.destination.name": "orders", "messaging.operation": "process"}
    handler = span("orders process", start, start + 0.001, parent=message(id), attributes={**queue, **_PEER})
    database = {"db.system": "postgresql", "db.name": "shop", "db.user": "shop"}
    calls = [
        ("SELECT", {**database, "db.statement": "SELECT price, currency FROM prices WHERE product = %s"}),
        ("SELECT", {**database, "db.statement": f"SELECT name, address FROM customers WHERE id = {id}"}),
        ("INSERT", {**database, "db.statement": "INSERT INTO orders (id, total) VALUES (%s, %s)"}),
        ("POST", {"http.method": "POST", "http.status_code": "200", "http.url": f"http://payments/charges/{id}"}),
    ]
    for n, (name, attributes) in enumerate(calls):
        began = start + n * 0.0002
        yield span(name, began, began + 0.00015, parent=handler, kind="CLIENT", attributes={**attributes, **_PEER})
    yield handler
