"""Runs each scenario on a real broker, saves its recording, and judges it. Run with: make scenarios"""

import pytest

from .catalogue import SCENARIOS


def on_its_broker(scenarios):
    by_cluster = sorted(scenarios, key=lambda scenario: (scenario.fixture, str(scenario.config)))
    return [pytest.param(s, id=s.name, marks=pytest.mark.queuelag(nodes=1, config=s.config)) for s in by_cluster]


@pytest.mark.parametrize("scenario", on_its_broker(SCENARIOS))
def test_record(scenario, request, queuelag, tmp_path):
    run = scenario.stage(request.getfixturevalue(scenario.fixture), queuelag, tmp_path)
    run.save(scenario.path)
    assert scenario.mistakes(run) == []
