"""Which members of a consumer group count as the run's own, on groups that are written out."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pytest_queuelag import Backlog, HarnessError
from pytest_queuelag.brokers.clients import Departures, Group, Member
from pytest_queuelag.brokers.kafka.remedies import REMEDIES
from pytest_queuelag.brokers.traits import Traits
from pytest_queuelag.consumers.membership import FIRST_FETCH, SETTLING, Membership
from pytest_queuelag.consumers.supervisor import Supervisor
from pytest_queuelag.recording.entries import Sample
from pytest_queuelag.run.control import attach
from pytest_queuelag.runtime.processes.program import ProcessProgram
from tests.support.wording import raises, snapshot

QUEUE = SimpleNamespace(
    name="orders",
    group="billing",
    partitions=4,
    commit_start=lambda: True,
    advice_on=lambda log: "",
    traits=Traits("", remedies=REMEDIES),
)


class Reader:
    def __init__(self, **members):
        self.show(**members)

    def show(self, stable=True, **members):
        """Each member with its partitions, or with None if it reads another topic."""
        found = (Member(id, id, held is not None, frozenset(held or ())) for id, held in members.items())
        self.group = Group(tuple(found), stable)

    def read(self):
        return self.group

    def close(self):
        pass


@pytest.mark.parametrize(
    ("now", "obstacle"),
    [
        ({"old": [0, 1, 2, 3]}, "1 member(s) from before this run (old)"),
        ({"old": [0, 1], "new": [2, 3]}, "from before this run"),
        ({"old": None, "new": None, "stable": False}, "from before this run"),
        ({"new": [0, 1, 2, 3], "stable": False}, "is rebalancing"),
        ({}, "has 0 of them as members"),
        ({"new": [0, 1]}, "holds the partitions [2, 3]"),
        ({"new": [0, 1, 2, 3]}, None),
        ({"new": [0, 1, 2, 3], "old": None}, None),
    ],
)
def test_new_members_must_hold_every_partition(now, obstacle):
    membership = Membership(QUEUE, reader := Reader(old=[0, 1, 2, 3]))
    reader.show(**now)
    found = membership.obstacle(1)
    assert found is None if obstacle is None else obstacle in found


def test_the_members_of_an_ended_consumer_must_go_also_if_each_consumer_has_several():
    membership = Membership(QUEUE, reader := Reader())
    reader.show(a1=[0, 1], b1=[2, 3])
    assert membership.obstacle(2) is None
    reader.show(a1=[0], a2=[1], b1=[2], b2=[3])
    membership.ending(1)
    obstacle = membership.obstacle(2)
    assert obstacle
    snapshot(obstacle)
    reader.show(b1=[0, 1], b2=[2, 3])
    assert membership.obstacle(1) is None


def test_the_threads_of_one_program_do_not_stand_for_the_next_that_is_started_beside_it():
    membership = Membership(QUEUE, reader := Reader())
    reader.show(a1=[0, 1, 2, 3])
    assert membership.obstacle(1, programs=True) is None
    reader.show(a1=[0, 1], a2=[2], a3=[3])
    membership.keeping(2)
    assert "has 1 of them" in membership.obstacle(2, programs=True)
    reader.show(a1=[0], a2=[1], a3=[2], b1=[3])
    membership.keeping(3)
    assert "has 2 of them" in membership.obstacle(3, programs=True)
    reader.show(a1=[0], a2=[1], a3=[2], b1=[3], c1=[])
    assert membership.obstacle(3, programs=True) is None


def test_a_replacement_is_waited_for_while_another_program_has_several_threads():
    membership = Membership(QUEUE, reader := Reader())
    reader.show(a1=[0], a2=[1], b1=[2], b2=[3])
    assert membership.obstacle(2, programs=True) is None
    membership.ending(1)
    reader.show(b1=[0, 1], b2=[2, 3])
    membership.keeping(2)
    assert "has 1 of them" in membership.obstacle(2, programs=True)
    reader.show(b1=[0, 1], b2=[2], c1=[3])
    assert membership.obstacle(2, programs=True) is None


def test_a_program_that_assigns_its_own_partitions_need_not_join():
    assert Membership(QUEUE, Reader()).obstacle(1, may_stay_out=True) is None


@pytest.mark.parametrize("programs", [True, False])
def test_the_wait_for_programs_ends_once_one_of_them_has_dropped_out_twice(programs):
    membership, waits = Membership(QUEUE, reader := Reader()), []
    for members in ("ab", "bc", "cd", "de"):
        reader.show(stable=False, **dict.fromkeys(members))
        waits.append(membership.obstacle(2, programs=programs) is not None)
    assert waits == [True, True, True, not programs]


def test_a_member_that_is_back_by_the_next_reading_shows_in_the_groups_epoch():
    departures, counts = Departures(), []
    for ids, epoch in [("a", 4), ("abc", 6), ("abc", 7), ("abc", 9), ("ab", 12)]:
        departures.note(Group(tuple(Member(id, id, True, frozenset()) for id in ids), True, epoch))
        counts.append(departures.count)
    assert counts == [0, 0, 0, 1, 3]


def test_the_members_of_ended_consumers_have_not_dropped_out():
    membership = Membership(QUEUE, reader := Reader())
    reader.show(a=[0], b=[1], c=[2, 3])
    assert membership.obstacle(3, programs=True) is None
    membership.ending(3)
    obstacle = membership.obstacle(1, programs=True)
    assert obstacle
    snapshot(obstacle)
    reader.show()
    obstacle = membership.obstacle(1, programs=True)
    assert obstacle
    snapshot(obstacle)


@pytest.mark.parametrize("ready", [None, "up"])
def test_a_member_that_stays_ends_the_wait_with_its_name_and_what_to_do(ready, tmp_path, monkeypatch):
    monkeypatch.setattr(attach, "ATTACH_TIMEOUT", 0)
    monkeypatch.setattr(attach, "SESSION_WAIT", 0)
    argv = [sys.executable, "-c", "import time; print('up'); time.sleep(60)"]
    membership = Membership(QUEUE, Reader(other=[0, 1, 2, 3]))
    consumers = Supervisor(lambda: ProcessProgram(argv, {}, None), 1, tmp_path / "log", str, ready, 0, membership)
    try:
        attach.wait_for("its first line", lambda: consumers.attached(lambda: True), timeout=30)
        with pytest.raises(HarnessError) as error:
            attach.await_attached(QUEUE, consumers, lambda: Backlog(total=0, consumers=1), workers=False)
    finally:
        consumers.stop()
    assert "ready=" not in str(error.value)
    snapshot(str(error.value).splitlines()[0])  # the rest is the log, which may still be empty


def test_a_sample_from_before_a_restart_does_not_count_the_new_programs(monkeypatch):
    monkeypatch.setattr(attach, "ATTACH_TIMEOUT", 0)
    consumers = SimpleNamespace(
        count=1, membership=None, attached=lambda seen: seen(), failure=lambda: None, exits=list, log_tail=str
    )
    earlier = Sample(at=1, total=0, consumers=1)
    with raises(HarnessError):
        attach.await_attached(QUEUE, consumers, lambda: earlier, workers=False)


@pytest.mark.parametrize(("epoch", "programs", "waits"), [(1, True, True), (1, False, False), (0, True, False)])
def test_under_a_newer_protocol_a_program_gets_time_to_start_its_other_threads(epoch, programs, waits, monkeypatch):
    membership, now = Membership(QUEUE, reader := Reader()), 0.0
    monkeypatch.setattr("pytest_queuelag.consumers.membership.time", SimpleNamespace(monotonic=lambda: now))

    def waiting(**members):
        reader.show(**members)
        reader.group = replace(reader.group, epoch=epoch * len(members))
        return membership.obstacle(1, programs=programs) is not None

    assert waiting(first=[0, 1, 2, 3]) == waits
    now += 0.75 * SETTLING
    assert waiting(first=[0, 1], second=[2, 3]) == waits
    now += 0.75 * SETTLING
    assert waiting(first=[0, 1], second=[2, 3]) == waits
    now += 0.75 * SETTLING
    assert not waiting(first=[0, 1], second=[2, 3])


def test_the_wait_for_a_members_first_fetch_has_an_end(monkeypatch):
    membership, clock = Membership(QUEUE, reader := Reader()), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("pytest_queuelag.consumers.membership.time", clock)
    reader.show(only=[0, 1, 2, 3])
    reader.group = replace(reader.group, epoch=1)
    assert membership.obstacle(1, programs=True, fetching=False)
    clock.monotonic = lambda: SETTLING
    assert membership.obstacle(1, programs=True, fetching=False)
    clock.monotonic = lambda: FIRST_FETCH
    assert not membership.obstacle(1, programs=True, fetching=False)
