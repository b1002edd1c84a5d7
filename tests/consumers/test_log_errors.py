"""The errors in a consumer's log, in the forms of several languages."""

import sys

import pytest

from pytest_queuelag import Command, checks, steady
from pytest_queuelag.consumers.log_errors import LogErrors
from pytest_queuelag.recording.entries import ProcessExit
from tests.support.judging import only
from tests.support.wording import snapshot

STARTING = (
    "12:00:00 INFO  Coordinator Request joining group due to: (RebalanceInProgressException)\n"
    "12:00:01 WARN  NetworkClient Error while fetching metadata\n"
    "12:00:02 INFO  ConsumerConfig values:\n\tauto.offset.reset = earliest\n"
)
JAVA = (
    "kafka.ListenerException: Listener method threw exception\n\tat a.B\n"
    "Caused by: shop.PriceException: no price\n\tat a.C\n\t... 12 more\n"
    "Caused by: java.io.IOException: order 7\n\tat a.D\n"
)
SHUTDOWN = "java.lang.IllegalStateException: closed\n\tat a.E\nCaused by: java.io.EOFException\n\tat a.F\n"
GO = (
    "panic: no price\n\ngoroutine 7 [running]:\nmain.(*PriceError).Error(0x1, {0x2, 0x3})\n\t/shop/main.go:9 +0x1d\n"
    "created by main.onError in goroutine 1\n\t/shop/main.go:4 +0x25\n"
)


def read(log):
    errors = LogErrors()
    for line in log.splitlines():
        errors.add(line)
    return errors


@pytest.mark.parametrize(
    ("log", "error"),
    [
        (
            "Traceback (most recent call last):\n  File 'a.py'\n    raise Gone(OSError)\nshop.Gone: 7\nbye",
            "shop.Gone: 7",
        ),
        (JAVA, "java.io.IOException: order 7"),
        ("  throw new TypeError('no');\n\nTypeError: no\n    at handle (a.js:1)\n\nNode.js v22", "TypeError: no"),
        ("a.rb:1:in 'go': no (RuntimeError)\n\tfrom a.rb:2", "a.rb:1:in 'go': no (RuntimeError)"),
        (GO, "panic: no price"),
    ],
    ids=["Python", "Java", "Node", "Ruby", "Go"],
)
def test_an_error_with_a_stack_trace_comes_before_the_warnings_of_the_start(log, error):
    errors = read(STARTING + log)
    assert (errors.first, errors.last) == (error, error)


def test_the_errors_of_a_shutdown_do_not_replace_the_first():
    errors = read(JAVA + SHUTDOWN)
    assert (errors.first, errors.last) == ("java.io.IOException: order 7", "java.io.EOFException")


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("0 errors", False),
        ("12:00 INFO rejoining after a RebalanceInProgressException", False),
        ("12:00 ERROR a TimeoutException at level INFO", True),
        ("KeyError: 'INFO'", True),
    ],
)
def test_a_line_that_only_informs_is_no_error(line, counts):
    assert read(line).first == (line if counts else "")


def test_a_java_exception_counts_as_its_innermost_cause():
    assert [(error.text, error.count) for error in read(JAVA * 3).counted] == [("java.io.IOException: order 7", 3)]


def test_a_java_exception_is_quoted_to_the_end_of_its_reason():
    error = (
        'java.lang.NullPointerException: Cannot invoke "java.lang.Integer.intValue()" because the return value of '
        '"java.util.Map.get(Object)" is null'
    )
    assert [each.text for each in read(f"{JAVA}Caused by: {error}\n\tat a.G\n").counted] == [error]


def test_errors_that_differ_in_their_numbers_count_as_one():
    errors = read("\n".join(["OSError: once", *(f"12:00:{n:02} KeyError: order {n}" for n in range(7)), "done"]))
    assert [(error.count, error.varied) for error in errors.counted] == [(7, True), (1, False)]


def test_an_exit_shows_the_error_that_the_end_of_the_log_hides(queuelag, memory_broker, tmp_path):
    log = JAVA + SHUTDOWN + "INFO closing\n" * 30
    code = f"import os, time\nprint('up', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint({log!r})"
    program = Command([sys.executable, "-c", code], ready="up", cwd=tmp_path)
    with queuelag.start(memory_broker.queue("orders"), steady(5, "0.6s"), program) as live:
        (tmp_path / "go").touch()
    (end,), (verdict,) = live.recording.history.all(ProcessExit), live.recording.judge(checks.lag_bounded())
    finding = only(live.recording, "consumers_gone")
    assert (end.code, end.first_error, end.error) == (0, "java.io.IOException: order 7", "java.io.EOFException")
    assert verdict.status == "fail"
    assert end.first_error in verdict.message
    assert end.first_error in finding.cause
    snapshot(finding.remedy)
