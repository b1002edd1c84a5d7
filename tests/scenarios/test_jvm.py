"""Judges recordings of Spring Boot 4.1, Kafka Streams 4.2 and Kafka Connect, which were made once on real brokers.

Each comment says how the consumer was built, and the expected cause and numbers follow from that. Unless it says
otherwise, Spring has its defaults, and on Kafka three threads for six partitions. Message n is in partition n % 6.
"""

from dataclasses import dataclass, field

import pytest
from pytest import approx  # noqa: PT013

from pytest_queuelag import Recording, checks
from tests.support.wording import snapshot

from .scenario import RECORDINGS

FOLDER = RECORDINGS / "jvm"
LAG, PROGRESS, DRAIN = checks.lag_bounded(), checks.consumers_progress(), checks.drains_within("5s")
LOSS, END_TO_END = checks.nothing_lost(), checks.end_to_end_below("10s")


@dataclass(frozen=True)
class Expected:
    passes: tuple = ()
    fails: tuple = ()
    inconclusive: tuple = ()
    cause: str | None = None  # the code of the only finding
    numbers: dict = field(default_factory=dict)  # some of that finding's
    says: str = ""


def too_slow(threads, seconds_each, **numbers):
    finish = approx(threads / seconds_each, rel=0.15)
    return Expected(fails=(LAG,), cause="under_capacity", numbers={"consumers": threads, "finish": finish, **numbers})


CASES = {
    "spring_kafka_healthy": Expected(passes=(LAG, PROGRESS, DRAIN)),
    # With group.protocol=consumer, the first thread holds every partition until the others have joined.
    "spring_kafka_consumer_protocol": Expected(passes=(LAG, PROGRESS, DRAIN, LOSS, END_TO_END)),
    # These two commit after each poll, and their polls grow with the backlog.
    "spring_kafka_too_slow": too_slow(3, 0.08),
    "spring_kafka_one_slow_thread": too_slow(1, 0.03),
    # Three more members of the group read another topic.
    "spring_kafka_second_listener": too_slow(3, 0.08),
    # Every 19th record is tried four times, 1 s apart. The rewinds do not show which records those are.
    "spring_kafka_backoff": Expected(fails=(LAG,), cause="poison_loop", numbers={"offset": None}, says="retry topic"),
    # Message 150 is retried without end, and its thread's other partition is rewound with it.
    "spring_kafka_endless_retry": Expected(
        fails=(LAG, PROGRESS), cause="poison_loop", numbers={"partition": 150 % 6, "offset": 150 // 6}
    ),
    # Two records always fail, and the default error handler commits past them.
    "spring_kafka_skips": Expected(passes=(LAG,), fails=(LOSS,), cause="messages_dropped", numbers={"dropped": 2}),
    # The group "shop" reads the topic of @RetryableTopic, and the test named "shop-retry".
    "spring_kafka_wrong_retry_group": Expected(fails=(DRAIN,), cause="no_commits", numbers={"group": "shop"}),
    # During this deploy with surge=True, the old and new copies had six threads for four partitions.
    "spring_kafka_surge": Expected(passes=(DRAIN, LOSS, END_TO_END)),
    # The broker's host and port were in separate variables.
    "spring_rabbit_host_and_port": Expected(passes=(LAG, PROGRESS, DRAIN)),
    "spring_rabbit_too_slow": too_slow(2, 0.05, at_once=1),
    # Every 50th message is retried in the listener for 3 s, and then rejected.
    "spring_rabbit_backoff": Expected(
        fails=(LAG,), cause="consumers_hung", numbers={"seconds": approx(3, rel=0.1)}, says="retry"
    ),
    # It is healthy, and the run ended before the first commit was due at 30 s.
    "streams_before_the_first_commit": Expected(inconclusive=(LAG, PROGRESS, DRAIN)),
    # The relay cannot read the heartbeats of group.protocol=streams.
    "streams_protocol": Expected(passes=(LAG, PROGRESS, DRAIN)),
    # An exception ends its only thread, and the JVM then exits with 0.
    "streams_exits": Expected(fails=(LAG,), cause="consumers_gone", numbers={"code": 0}, says="IllegalStateException"),
    # It closes on SIGTERM, and stays in its group until the session of 15 s has ended.
    "streams_deploy": Expected(passes=(LOSS,), fails=(END_TO_END,), cause="group_not_left", says="CloseOptions"),
    "connect_healthy": Expected(passes=(LAG, PROGRESS, DRAIN, LOSS, END_TO_END)),
}


def recording(name):
    return Recording.load(FOLDER / f"{name}.jsonl.gz")


@pytest.mark.parametrize("name", CASES)
def test_the_verdicts_and_the_cause(name):
    run, expected = recording(name), CASES[name]

    for status, some in (("pass", expected.passes), ("fail", expected.fails), ("inconclusive", expected.inconclusive)):
        assert [run.judge(check)[0].status for check in some] == [status] * len(some)
    assert [finding.code for finding in run.findings] == ([expected.cause] if expected.cause else [])
    for finding in run.findings:
        assert {key: finding.numbers.get(key) for key in expected.numbers} == expected.numbers
        assert expected.says in finding.message
    snapshot(*run.findings)


def test_a_separate_host_and_port_lead_through_the_relay():
    assert recording("spring_rabbit_host_and_port").consumers[0].delivered == 500


def test_commits_are_read_beside_a_request_that_is_not():
    (copy,) = recording("streams_protocol").consumers
    assert (copy.partitions, copy.commits > 0) == ((0, 1, 2, 3), True)


def test_every_recording_is_judged():
    assert {path.name for path in FOLDER.iterdir()} == {f"{name}.jsonl.gz" for name in CASES}
