"""Output without newlines takes bounded memory, and still shows no password."""

import itertools
import tracemalloc

import pytest

from pytest_queuelag.brokers.urls import redacted
from pytest_queuelag.consumers.log import CARRIED_OVER, LONGEST_LINE, lines_of


def redact(text):
    return text.replace("hunter2", "***")


def test_lines_and_letters_that_span_chunks_are_whole():
    chunks = [b"a hun", b"ter2\r\n\ncaf\xc3", b"\xa9 \xff"]
    assert list(lines_of(chunks, redact)) == [("a hunter2", "a ***"), ("", ""), ("café \ufffd", "café \ufffd")]


@pytest.mark.parametrize("after", [0, CARRIED_OVER - 3], ids=["at a chunk's end", "where the line is broken"])
def test_a_long_line_is_broken_without_showing_a_password_or_hiding_a_word(after):
    chunks = [b"." * LONGEST_LINE + b"hunter2" + b"." * after + b" hun" * (not after), b"ter2" * (not after) + b" up"]
    written, logged = zip(*lines_of(chunks, redact), strict=True)
    assert "".join(logged) == redact(b"".join(chunks).decode())
    assert (len(logged), written[-1][-3:]) == (2, " up")


def test_memory_does_not_grow_with_the_length_of_a_line():
    tracemalloc.start()
    try:
        total = sum(len(line) for _, line in lines_of(itertools.repeat(b"x" * 2**16, 1600), redact))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 100 * 2**20
    assert peak < 10 * LONGEST_LINE


def test_the_password_of_a_consumers_database_stays_out_of_its_log():
    chunks = [b"cannot reach postgres://shop:s3c", b"ret@db:5432/shop from http://api:80/a@b\n"]
    ((_, logged),) = lines_of(chunks, lambda line: redacted(line, "amqp://user:other@localhost"))
    assert logged == "cannot reach postgres://shop:***@db:5432/shop from http://api:80/a@b"
