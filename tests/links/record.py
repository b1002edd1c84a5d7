"""Runs each scenario on two real clusters, and saves its recording. Run with: make links"""

import pytest

from .scenarios import RECORDINGS, SCENARIOS, Stage


@pytest.mark.queuelag(nodes=1)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_record(scenario, rabbitmq_cluster, second_rabbitmq_cluster, queuelag):
    run = scenario(Stage(rabbitmq_cluster, second_rabbitmq_cluster, queuelag))
    run.save(RECORDINGS / f"{scenario.__name__}.jsonl.gz")
    assert run["orders"].counts.confirmed > 0
