"""Runs each system of the catalogue on a real broker, saves its recording, and judges it. Run with: make systems"""

import pytest

from .catalogue import SYSTEMS
from .stage import FIXTURES, Stage
from .test_systems import RECORDINGS

BY_CLUSTER = sorted(SYSTEMS, key=lambda system: (FIXTURES[system.client], system.nodes))


@pytest.mark.parametrize(
    "system", [pytest.param(s, id=s.name, marks=pytest.mark.queuelag(nodes=s.nodes)) for s in BY_CLUSTER]
)
def test_record(system, request, queuelag, tmp_path):
    run = system.stage(Stage(system.client, request.getfixturevalue(FIXTURES[system.client]), queuelag, tmp_path))
    run.save(RECORDINGS / f"{system.name}.jsonl.gz")
    assert system.wrong_verdicts(run) == []
