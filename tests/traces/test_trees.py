"""Which span handles a message, and what is counted as the calls inside it."""

import pytest

from pytest_queuelag.call_names import statement_name, without_values
from pytest_queuelag.traces import trees
from pytest_queuelag.traces.job import Sender
from pytest_queuelag.traces.spans import spans_of
from tests.support.spans import RUN, export, message, span


@pytest.fixture
def add():
    found = trees.SpanTrees(RUN, {"invoices": 3})
    return lambda *spans, queue=0: found.add(Sender(queue, 1), spans_of(export(*spans)))


def ids(report):
    return [attempt.ids for attempt in report.attempts]


def test_a_handler_is_a_child_of_its_message_or_links_to_it(add):
    poll, receive = span("recv", 0, 0.1), {"messaging.operation": "receive"}
    assert ids(add(span("callback", 0, 1, parent=message(1), attributes=receive))) == [(1,)]
    assert ids(add(poll, span("process", 0, 1, parent=poll, links=[message(2)]))) == [(2,)]
    assert ids(add(span("batch", 0, 1, links=[message(3), span("theirs", 0, 0), message(4)]))) == [(3, 4)]
    assert ids(add(span("by hand", 0, 1, parent=message(5), kind="INTERNAL"))) == [(5,)]


def test_other_spans_handle_nothing(add):
    report = add(
        span("poll", 0, 1, links=[message(1)], attributes={"messaging.operation.type": "receive"}),
        span("POST /orders", 0, 1, parent=message(2), kind="SERVER"),
        span("send", 0, 1, parent=message(3), kind="PRODUCER"),
        span("process", 0, 1, parent=message(4, "an earlier run")),
        span("process", 0, 1),
    )
    assert (report.spans, report.attempts) == (5, [])


def test_nested_and_overlapping_calls_count_once(add):
    handler = span("process", 0, 10, parent=message(1))
    price = span("price", 0, 5, parent=handler, kind="INTERNAL")
    sql = {"db.statement": "SELECT * FROM prices WHERE id = 7"}
    add(*(span("shop", n, n + 1, parent=price, kind="CLIENT", attributes=sql) for n in range(4)))
    url = {"url.full": "https://me:hunter2@rates.test/users/7?key=8"}
    gets = [span("GET", 6, 8, parent=handler, kind="CLIENT", attributes=url, error=error) for error in (None, "503")]
    (attempt,) = add(handler, price, *gets).attempts
    expected = {"price": [1, 1, 0], "SELECT prices": [4, 4, 0], "GET rates.test": [2, 2, 1]}
    assert attempt.calls == {name: pytest.approx(figures, abs=1e-4) for name, figures in expected.items()}
    assert (attempt.failed, len(attempt.errors)) == (False, 1)


def test_the_error_of_a_handler_inside_another_fails_both(add):
    outer = span("receive", 0, 2, parent=message(1))
    report = add(outer, span("process", 0, 1, parent=outer, error="order 17 has no customer"))
    assert [(each.failed, each.errors) for each in report.attempts] == [(True, ["order ? has no customer"])] * 2


def test_a_call_with_two_spans_counts_once_and_a_wrapped_error_by_its_cause(add):
    handler = span("process", 0, 2, parent=message(1), error="Listener threw")
    trace = "org.Wrapper: Listener threw\n\tat A\nCaused by: java.io.IOException: no file 7\n\tat B"
    handler.events.add(name="exception", attributes=[{"key": "exception.stacktrace", "value": {"string_value": trace}}])
    outer = span("send", 0, 1, parent=handler, kind="PRODUCER")
    (attempt,) = add(span("send", 0.1, 0.9, parent=outer, kind="PRODUCER"), outer, handler).attempts
    assert attempt.calls == {"send": pytest.approx([1, 1, 0], abs=1e-4)}
    assert attempt.errors == ["java.io.IOException: no file ?"]


def test_a_later_stage_is_tied_to_its_message_even_if_its_span_comes_first(add):
    first = span("process", 0, 1, links=[message(9)])
    sent = span("send", 0.5, 0.6, parent=first, kind="PRODUCER")
    assert not add(span("process", 0.7, 0.8, links=[sent]), queue=1).attempts
    assert [(each.sender.queue, each.ids) for each in add(sent, first).attempts] == [(0, (9,)), (1, (9,))]


def test_what_a_batch_sends_on_is_tied_to_no_message(add):
    batch = span("process", 0, 1, links=[message(1), message(2)])
    sent = span("send", 0.5, 0.6, parent=batch, kind="PRODUCER")
    assert ids(add(sent, batch, span("process", 2, 3, links=[sent]))) == [(1, 2)]


def test_a_program_may_also_serve_a_later_stage(add):
    invoices = {"messaging.destination.name": "invoices"}
    first = span("process", 0, 1, parent=message(1), attributes=invoices)  # as for an exchange of that name
    sent = span("send", 0.5, 0.9, parent=first, kind="PRODUCER")
    attempts = add(first, sent, span("process", 0.6, 0.8, parent=sent, attributes=invoices)).attempts
    assert [(each.sender.queue, list(each.calls)) for each in attempts] == [(3, []), (0, ["send"])]


def test_a_call_that_outlasts_its_handler_is_late_unless_it_is_a_send(add):
    handler = span("process", 0, 1, parent=message(1))
    submit = span("submit", 0, 0.5, parent=handler, kind="INTERNAL")
    add(handler, submit)
    later = span("send", 0.9, 2, parent=handler, kind="PRODUCER"), span("save", 3, 4, parent=submit, kind="CLIENT")
    assert [(list(each.calls), each.late) for each in add(*later).further] == [(["send"], False), (["save"], True)]


def test_the_oldest_spans_are_forgotten(add, monkeypatch):
    monkeypatch.setattr(trees, "MOST_SPANS", 2)
    handlers = [span("process", 0, 2, parent=message(n)) for n in range(3)]
    add(*(span("call", 0, 1, parent=handler, kind="CLIENT") for handler in handlers))
    assert [len(attempt.calls) for attempt in add(*handlers).attempts] == [0, 1, 1]


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ('SELECT a FROM "shop"."prices" WHERE b = \'x\'', "SELECT shop.prices"),
        ("select 'from hunter2', (1) from t", "SELECT t"),
        ("SELECT 'cut short from hunter2", "SELECT"),
        ("/* from hunter2 */ INSERT INTO orders VALUES (1)", "INSERT orders"),
        ("UPDATE users SET password = 'hunter2'", "UPDATE users"),
        (r"SELECT 'C:\', 'from hunter2' FROM t", "SELECT"),
        ("AUTH hunter2", ""),
    ],
)
def test_a_statement_is_named_by_its_verb_and_table(statement, name):
    assert statement_name(statement) == name


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("can't find 'Ann' in s3 after 1.5 s\nmore", "can't find ? in s3 after ? s"),
        ("GET /users/9b1deb4d-3b7d-4bad/cart", "GET /users/?/cart"),
        ("no postgres://me:secret@db/shop for ann@shop.test", "no ? for ?"),
        ("password=secret, Bearer abc", "password=? Bearer ?"),
    ],
)
def test_names_and_errors_lose_their_values(text, kept):
    assert without_values(text) == kept
