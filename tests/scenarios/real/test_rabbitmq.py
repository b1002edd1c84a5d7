"""Two scenarios, live."""

import pytest

from tests.scenarios.rabbitmq import SCENARIOS


@pytest.mark.parametrize("name", ["error_path_with_a_roomy_prefetch", "reconnects_without_subscribing"])
def test_the_true_cause_is_named(name, rabbitmq_cluster, queuelag, tmp_path):
    (scenario,) = (scenario for scenario in SCENARIOS if scenario.name == name)

    run = scenario.stage(rabbitmq_cluster, queuelag, tmp_path)

    assert not run.judge(*scenario.checks)
    assert [finding.code for finding in run.findings][:1] == [scenario.cause]
