"""Attached means that the run's own consumers hold the partitions, whatever else is in their group."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from pytest_queuelag import Command, checks, preload, steady
from pytest_queuelag.waiting import wait_for
from tests.support.paths import PROGRAMS

PROGRAM = [sys.executable, PROGRAMS / "group_member.py"]
CLASSIC = ["group.protocol=classic", "session.timeout.ms=6000", "heartbeat.interval.ms=300"]


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "own.log").touch()
    return path


def holders(queue):
    with closing(queue.group_reader()) as reader:
        return {member.id for member in reader.read().members if member.partitions}


def leave_a_dead_member(queue, settings):
    environment = {**os.environ, **queue.environment(in_container=False), "OWN_LOG": os.devnull}
    with subprocess.Popen([*PROGRAM, *settings], env=environment) as process:
        try:
            return wait_for("it to hold the partitions", lambda: holders(queue), timeout=30)
        finally:
            process.kill()


def test_neither_an_earlier_member_nor_a_killed_one_counts_as_attached(kafka_cluster, queuelag, log):
    orders = kafka_cluster.queue("orders", group="billing")
    dead = leave_a_dead_member(orders, CLASSIC)
    program = Command([*PROGRAM, *CLASSIC], env={"OWN_LOG": log})
    load = [preload(20), steady(20, "2s")]

    with queuelag.start(orders, load, program, str, witness=lambda: log.read_text().split()) as live:
        first = holders(orders)
        with live.consumers_killed():
            pass
        second = holders(orders)

    assert len(dead | first | second) == 3
    live.recording.expect(checks.nothing_lost())


def test_a_static_member_that_takes_over_is_attached_at_once(kafka_cluster, queuelag, log):
    orders = kafka_cluster.queue("orders", group="shipping")
    static = ["group.instance.id=worker-1", "session.timeout.ms=300000", "auto.offset.reset=earliest"]
    dead = leave_a_dead_member(orders, static)
    program = Command([*PROGRAM, *static], env={"OWN_LOG": log})

    with queuelag.start(orders, steady(20, "1s"), program, str, witness=lambda: log.read_text().split()) as live:
        assert len(holders(orders) - dead) == 1

    live.recording.expect(checks.nothing_lost())
