"""One scenario of the catalogue, live. On three nodes, only a consumer that stays with the relay shows all it reads."""

from dataclasses import replace

from tests.scenarios.kafka import SCENARIOS


def test_a_poison_record_is_named_with_its_partition_and_offset(kafka_cluster, queuelag, tmp_path):
    (scenario,) = (scenario for scenario in SCENARIOS if scenario.name == "kafka_seeks_back_for_ever")

    run = replace(scenario.stage, seconds=7, drain=3)(kafka_cluster, queuelag, tmp_path)

    assert scenario.mistakes(run) == []
    assert [consumer.partitions for consumer in run.consumers] == [(0, 1, 2, 3)]
