from pathlib import Path

from pytest_queuelag import Command, checks, steady

JOBS = Path(__file__).parent / "jobs"


def test_bullmq_keeps_up(redis_broker, queuelag, tmp_path):
    run = queuelag.run(
        redis_broker.queue("orders", kind="bullmq"),
        load=steady(50, "10s"),
        messages=lambda id: {"order": id},  # job.data
        consumers=Command("node bullmq_app.js", cwd=JOBS, env={"STORED": tmp_path / "stored"}),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("5s"), checks.drains_within("5s"))
    run.expect(checks.error_rate_below("1%"), checks.nothing_lost())
