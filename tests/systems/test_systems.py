"""Judges the saved recording of each system in the catalogue."""

from pathlib import Path

import pytest

from pytest_queuelag import Recording, checks
from tests.support.wording import snapshot

from .catalogue import SYSTEMS

RECORDINGS = Path(__file__).with_name("recordings")


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system.name)
def test_no_verdict_is_wrong(system):
    assert system.wrong_verdicts(Recording.load(RECORDINGS / f"{system.name}.jsonl.gz")) == []


# The findings on each system, and what must not be said of it.
CAUSES = {
    "swallows_one_in_twenty-rabbitmq": (["messages_dropped"], "2 consumers"),
    "rejects_one_in_ten-rabbitmq": (["messages_dropped"], "2 consumers"),
    "never_acknowledges-rabbitmq": (["ack_leak"], "would."),
    "producer_writes_nothing-rabbitmq": (["messages_dropped"], "would."),
    "second_stage_swallows_everything-kafka": (["messages_dropped"], "stuck"),
    "stuck_partition_behind_a_draining_backlog-kafka": (["partition_stuck"], "growing by 40"),
    "acknowledges_first_and_falls_behind-kafka": (["acks_before_work", "under_capacity"], "partition"),
}


@pytest.mark.parametrize("name", CAUSES)
def test_the_cause_is_named_and_no_wrong_one(name):
    run, (codes, wrong) = Recording.load(RECORDINGS / f"{name}.jsonl.gz"), CAUSES[name]
    said = (*run.judge(checks.lag_bounded()), *run.findings)
    assert [finding.code for finding in run.findings] == codes
    assert [each.message for each in said if wrong in each.message] == []
    snapshot(*said)


def test_every_recording_belongs_to_a_system():
    assert {path.name for path in RECORDINGS.iterdir()} == {f"{system.name}.jsonl.gz" for system in SYSTEMS}


def test_a_later_stage_that_commits_what_it_swallows_has_each_message_once():
    run = Recording.load(RECORDINGS / "second_stage_swallows_everything-kafka.jsonl.gz")
    shipped = run["shipped"]
    assert (shipped.curves.accepted.max(), shipped.backlog.final) == (400, 0)
    assert "messages_dropped" in shipped.judge(checks.no_duplicates())[0].message
