"""Judges the saved recording of each scenario."""

import pytest

from pytest_queuelag import Recording
from tests.support.wording import snapshot

from .catalogue import SCENARIOS
from .scenario import RECORDINGS


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_true_cause_comes_first_and_no_false_one_follows(scenario):
    run = Recording.load(scenario.path)
    assert scenario.mistakes(run) == []
    snapshot(*(f"{finding.code}: {finding.message}" for finding in run.findings))


def test_every_recording_belongs_to_a_scenario():
    assert set(RECORDINGS.glob("*.gz")) == {scenario.path for scenario in SCENARIOS}


def test_each_control_that_follows_a_remedy_names_a_bug():
    assert {s.follows for s in SCENARIOS if s.follows} <= {s.name for s in SCENARIOS if s.cause}
