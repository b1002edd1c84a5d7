"""Which record is blamed when a consumer rewinds several partitions together."""

from pytest_queuelag.recording.entries import ConsumerSetup, Relayed, Setup, SlotTraffic, Traffic
from tests.support.histories import changed
from tests.support.wording import snapshot

from .test_groups import events, recorded


def rewinding(done, reread, members=((0, 1),)):
    slots = [SlotTraffic(consumer=1, slot=n, partitions=held) for n, held in enumerate(members, start=1)]
    seen = {"connections": 1, "commits": 1, "fetched": {0: 200, 1: 200}}
    traffic = [Traffic(at=at, consumer=1, reread=reread(at), **seen) for at in range(5, 15)]
    (finding,) = (f for f in recorded(*events(), *slots, *traffic, done=done).findings if f.code == "poison_loop")
    return finding


def stuck_at(*offsets):
    """The second partition is rewound once more than the first."""
    return (
        lambda _, ends: map(min, ends, offsets),
        lambda at: {number: (offset, at + number) for number, offset in enumerate(offsets)},
    )


def test_the_first_to_get_stuck_is_blamed_if_the_member_had_kept_up():
    numbers = rewinding(*stuck_at(60, 80)).numbers

    assert (numbers["partition"], numbers["offset"]) == (0, 60)


def test_partitions_that_get_stuck_together_are_all_named():
    finding = rewinding(*stuck_at(60, 61))

    assert "offset" not in finding.numbers
    snapshot(finding)


def test_a_member_with_a_backlog_may_have_failed_on_either():
    finding = rewinding(lambda at, _: (min(8 * at, 24), min(8 * at, 40)), stuck_at(24, 40)[1])

    assert "offset" not in finding.numbers


def test_another_members_partition_is_no_suspect():
    assert "offset" in rewinding(*stuck_at(60, 61), members=((0,), (1,))).numbers


def test_a_partition_that_waits_behind_its_siblings_retries_is_not_blamed():
    finding = rewinding(
        lambda at, ends: (min(ends[0], 60 + at // 3 * 10), min(ends[1], 60)),
        lambda at: {0: (60 + at // 3 * 10, 1), 1: (60, at)},
    )

    assert "offset" not in finding.numbers
    snapshot(finding)


def test_retries_that_all_end_are_the_cause_if_they_take_the_consumers_time():
    relay = [Relayed(at=at, cpu=0) for at in range(15)]

    def findings(retried, done):
        slots = [
            SlotTraffic(at=n / 5, consumer=1, slot=1, partitions=(0, 1), busy=n / 5, repeated=40 * n) for n in range(71)
        ]
        seen = {"connects": 1, "connections": 1, "commits": 1, "fetched": {0: 200, 1: 200}}
        traffic = Traffic(at=10, consumer=1, retried=retried, **seen)
        return [finding.code for finding in observed(recorded(*events(), *slots, traffic, *relay, done=done)).findings]

    def slowly(at, _):
        return [at // 1 * 5] * 2

    assert findings(10, slowly)[0] == "poison_loop"
    assert "poison_loop" not in findings(0, slowly)
    assert findings(10, lambda _, ends: ends) == []


def observed(run):
    return changed(run, Setup, consumers=ConsumerSetup(kind="command", count=1, observed=True), states_facts=True)
