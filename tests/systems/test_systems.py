"""Judges the saved recording of each system in the catalogue."""

from pathlib import Path

import pytest

from pytest_queuelag import Recording, checks

from .catalogue import SYSTEMS

RECORDINGS = Path(__file__).with_name("recordings")


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_no_verdict_is_wrong(system):
    assert system.wrong_verdicts(Recording.load(RECORDINGS / f"{system.name}.jsonl.gz")) == []


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("swallows_one_in_twenty-rabbitmq", "taken, and never witnessed", "2 consumers"),
        ("rejects_one_in_ten-rabbitmq", "rejection", "2 consumers"),
        ("never_acknowledges-rabbitmq", "never acknowledges", "would."),
        ("producer_writes_nothing-rabbitmq", "a producer that never wrote them", "would."),
        ("stuck_partition_behind_a_draining_backlog-kafka", "partition 2 has not moved", "growing by 40"),
        ("acknowledges_first_and_falls_behind-kafka", "committed and not yet witnessed", "partition"),
    ],
)
def test_the_cause_is_named_and_no_wrong_one(name, right, wrong):
    run = Recording.load(RECORDINGS / f"{name}.jsonl.gz")
    said = " ".join(each.message for each in (*run.judge(checks.lag_bounded()), *run.findings))
    assert (right in said, wrong in said) == (True, False), said


def test_every_recording_belongs_to_a_system():
    assert {path.name for path in RECORDINGS.iterdir()} == {f"{system.name}.jsonl.gz" for system in SYSTEMS}
