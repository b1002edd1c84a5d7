from datetime import timedelta

import pytest

from pytest_queuelag import (
    Command,
    Message,
    UsageError,
    Workers,
    checks,
    idle,
    keyed,
    lognormal,
    mix,
    preload,
    ramp,
    steady,
)
from pytest_queuelag.arguments import from_text, seconds
from pytest_queuelag.brokers.shape import Shape
from pytest_queuelag.load.messages import source_of
from pytest_queuelag.load.schedule import Schedule


@pytest.mark.parametrize(
    ("given", "expected"),
    [(2, 2), (0.5, 0.5), ("250ms", 0.25), ("1m30s", 90), ("1.5 S", 1.5), ("2h", 7200), (timedelta(minutes=1), 60)],
)
def test_durations(given, expected):
    assert seconds("duration", given) == expected


@pytest.mark.parametrize(("word", "expected"), [("7", 7), (" 7", 7), ("0.5", 0.5), ("1e3", 1000.0), ("5%", "5%")])
def test_a_word_of_a_command_line_is_a_number_if_it_can_be(word, expected):
    assert (from_text(word), type(from_text(word))) == (expected, type(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: steady(-5, "10s"), "rate must be a number from 0 to 1,000,000, not -5"),
        (lambda: steady(float("nan"), "10s"), "rate must be"),
        (lambda: steady("10s", 200), "rate must be"),
        (lambda: steady(from_text("9" * 400), 1), "rate must be"),
        (lambda: source_of(from_text("1.5")), "messages must be"),
        (lambda: steady(True, 1), "rate must be"),
        (lambda: steady(5, "10 parsecs"), "duration must be .*'250ms'.*not '10 parsecs'"),
        (lambda: steady(5, "-1s"), "duration must be"),
        (lambda: steady(5, 1, arrivals="random"), "arrivals must be one of 'even', 'poisson'"),
        (lambda: ramp(1, -1, 5), "end must be"),
        (lambda: idle(0), "duration must be a duration above zero"),
        (lambda: preload(1.5), "count must be a whole number"),
        (lambda: Schedule([]), "load must be a phase"),
        (lambda: Schedule(200), "load must be a phase"),
        (lambda: Schedule([steady(1, 1, "a"), idle(1, "a")]), "2 are called 'a'"),
        (lambda: Schedule(steady(1_000_000, "2h")), "at most 1,000,000,000 messages"),
        (lambda: Workers(-1), "count must be a whole number from 0 to 256"),
        (lambda: Workers(1, work="quick"), "work must be a duration"),
        (lambda: Workers(1, work=lambda: None), r"the result of work\(\) must be"),
        (lambda: Workers(1, prefetch=0), "prefetch must be"),
        (lambda: Workers(1, work="1ms", handler=print), "work= is for simulated workers"),
        (lambda: Workers(1, batch=10), "batch= needs handler="),
        (lambda: Workers(1, handler=print, batch=10, prefetch=5), "prefetch must be a whole number from 10"),
        (lambda: Command([]), "argv must be a command line"),
        (lambda: keyed(keys=0), "keys must be"),
        (lambda: mix(order=5), r"name=\(weight, messages\)"),
        (lambda: lognormal("10ms", "1ms"), "p99 must be at least the median"),
        (lambda: source_of(-1), "messages must be"),
        (lambda: Message(3.5), "body must be bytes"),
        (lambda: checks.time_lag_below("1s", percentile=0.99), "percentile must be from 1 to 100"),
        (lambda: checks.error_rate_below(5), "share must be a share from 0 to 1"),
        (lambda: checks.lag_bounded(during=3), "during must be"),
        (lambda: Shape.of(nodes=0), "nodes must be"),
        (lambda: Shape.of(config={"a": "1\nb = 2"}), "printable"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(UsageError, match=message):
        call()
