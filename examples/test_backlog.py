"""A test for a baseline. Its drain time follows the worker's speed, so a slower task shows long before it fails."""

from pathlib import Path

from pytest_queuelag import Command, checks, preload

JOBS = Path(__file__).parent / "jobs"


def test_a_backlog_drains(redis_broker, queuelag, tmp_path):
    run = queuelag.run(
        redis_broker.queue("orders", kind="celery", task="shop.store"),
        load=preload(300),
        messages=lambda n: {"order": n},
        consumers=Command("celery -A celery_app worker -Q orders -c 1", cwd=JOBS, env={"STORED": tmp_path / "stored"}),
    )
    run.expect(checks.drains_within("30s"), checks.nothing_lost())
