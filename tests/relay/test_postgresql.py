"""The names that a proxy gives to a PostgreSQL client's statements, from written-out bytes."""

import pytest

from pytest_queuelag.relay import postgresql
from pytest_queuelag.relay.postgresql import Statements
from pytest_queuelag.relay.reading import Activity
from pytest_queuelag.relay.round_trips import RoundTrips


def message(kind, *parts):
    body = b"".join(part + b"\0" for part in parts)
    return kind + (len(body) + 4).to_bytes(4) + body


STARTUP = message(b"", b"\0\3\0", b"user", b"shop", b"")
ASKS_FOR_TLS = (8).to_bytes(4) + (80877103).to_bytes(4)
QUERY = message(b"Q", b"SELECT price FROM prices WHERE name = 'from hunter2'")
SESSION = [
    ASKS_FOR_TLS + STARTUP + message(b"p", b"SELECT 1 FROM hunter2") + QUERY,
    message(b"P", b"s1", b"UPDATE stock SET n = $1") + message(b"P", b"", b"DELETE FROM carts"),
    message(b"B", b"", b"s1", b"hunter2") + message(b"B", b"", b"") + message(b"B", b"", b"unknown") + message(b"S"),
    message(b"d", QUERY),  # a row of a COPY
    message(b"Q", b"INSERT INTO notes VALUES ('" + QUERY * 1000 + b"')") + QUERY,
]


@pytest.mark.parametrize("size", [1, 7, 4096, 10**6])
def test_statements_are_named_however_the_bytes_are_split(size):
    statements, data = Statements(), b"".join(SESSION)
    names = [name for at in range(0, len(data), size) for name in statements.run_by(data[at : at + size])]
    assert names == ["SELECT prices", "UPDATE stock", "DELETE carts", "INSERT notes", "SELECT prices"]


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\n", ASKS_FOR_TLS + b"\x16\3\1\2\0\1\0\1", STARTUP + b"Q\0\0\0\0"])
def test_another_protocol_tls_or_a_broken_message_is_not_read(start):
    statements = Statements()
    assert statements.run_by(start) + statements.run_by(STARTUP) + statements.run_by(QUERY) == []


def test_the_oldest_prepared_statements_are_forgotten(monkeypatch):
    monkeypatch.setattr(postgresql, "MOST_PREPARED", 1)
    parsed = message(b"P", b"a", b"DELETE FROM a") + message(b"P", b"b", b"DELETE FROM b")
    assert Statements().run_by(STARTUP + parsed + message(b"B", b"", b"a") + message(b"B", b"", b"b")) == ["DELETE b"]


def test_a_round_trip_counts_for_its_statement_and_not_for_the_transaction_around_it():
    protocol = RoundTrips()
    reader = protocol.reader(Activity(1), {})
    requests = [STARTUP, message(b"Q", b"BEGIN") + QUERY + message(b"Q", b"COMMIT"), QUERY, message(b"S")]
    for number, request in enumerate(requests, 1):
        reader.from_client(request, 10 * number)
        reader.from_server(b".", 10 * number + 1)
        reader.from_server(b".", 10 * number + 2)
    (row,) = protocol.take()
    assert (row.calls, row.statements) == (4, {"SELECT prices": (2, 4)})
