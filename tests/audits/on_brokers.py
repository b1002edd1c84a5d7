"""Whole audits on real brokers, which take about three minutes each. `make audits` runs them, and CI does not."""

import os

import pytest

from .consumers import BUGS, audit

pytestmark = [pytest.mark.timeout(900), pytest.mark.queuelag(nodes=int(os.environ.get("NODES") or 3))]


def outcome(request, queuelag, kind, bug, folder):
    cluster = request.getfixturevalue("kafka_cluster" if kind == "kafka" else "rabbitmq_cluster")
    found = audit(queuelag, cluster, kind, bug, folder)
    print(f"\n{kind} {bug or 'sound'}: {found.seconds:.0f} s")
    for result in found.scenarios.values():
        print(f"  {result.name} {result.status} {result.seconds:.0f} s: {result.text}")
    return {
        name: result.finding.code if result.status == "fail" and result.finding else result.status
        for name, result in found.scenarios.items()
        if result.status not in ("pass", "not run")
    }, [name for name, result in found.scenarios.items() if result.status == "not run"]


@pytest.mark.parametrize("round", range(int(os.environ.get("ROUNDS") or 1)))
@pytest.mark.parametrize("kind", ["rabbitmq", "kafka", "celery"])
def test_a_sound_consumer_passes(request, queuelag, tmp_path, kind, round):
    assert outcome(request, queuelag, kind, "", tmp_path) == ({}, [])


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: f"{bug.kind}-{bug.name}")
def test_a_bug_fails_its_scenarios_and_no_others(request, queuelag, tmp_path, bug):
    failed, not_run = outcome(request, queuelag, bug.kind, bug.name, tmp_path)
    assert set(not_run) <= {"leader_lost"}  # on a single node
    assert failed == {name: code for name, code in bug.fails.items() if name not in not_run}
