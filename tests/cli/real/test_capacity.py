"""The capacity command on Kafka, and what is done between trials. examples/test_capacity.py searches on RabbitMQ."""

import json
import os
import subprocess
import sys
from pathlib import Path

from pytest_queuelag import Recording, preload


def test_the_command_finds_the_capacity(kafka_cluster, tmp_path):
    arguments = "capacity --queue measured --simulate 2x20ms --duration 6s --tolerance 20% --json"
    ended = subprocess.run(
        [sys.executable, "-m", "pytest_queuelag.cli", *arguments.split(), "--output", tmp_path],
        env={**os.environ, "QUEUELAG_URL": kafka_cluster.url},
        capture_output=True,
        text=True,
        timeout=1000,
    )

    assert ended.returncode == 0, ended.stdout + ended.stderr
    found = json.loads(ended.stdout)
    assert 50 <= found["rate"] <= 2 / 0.02
    assert "capacity of measured" in Path(found["report"]).read_text()
    assert ended.stderr.count("tried ") == len(found["trials"]) >= 2
    trials = [Recording.load(path) for path in tmp_path.glob("*/run-*.jsonl.gz")]
    assert [trial.setup.initial_backlog for trial in trials if trial.counts.planned] == [0] * len(found["trials"])


def test_only_our_own_backlog_is_discarded(broker_cluster, queuelag):
    ours = broker_cluster.queue("orders")
    assert queuelag.run(ours, preload(50), drain=0).counts.confirmed == 50
    theirs = broker_cluster.attach("orders", **({"group": ours.group} if ours.group else {}))

    theirs.discard_backlog()
    assert ours.backlog().total == 50
    ours.discard_backlog()
    assert ours.backlog().total == 0
