from pathlib import Path

from pytest_queuelag import Command, checks, steady

JOBS = Path(__file__).parent / "jobs"


def test_celery_keeps_up(redis_broker, queuelag, tmp_path):
    (stored := tmp_path / "stored").touch()
    run = queuelag.run(
        redis_broker.queue("orders", kind="celery", task="shop.store"),
        load=steady(50, "10s"),
        messages=lambda id: {"order": id},  # the task's keyword arguments
        consumers=Command("celery -A celery_app worker -Q orders -c 2", cwd=JOBS, env={"STORED": stored}),
        witness=lambda: stored.read_text().split(),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("5s"), checks.drains_within("5s"))
    run.expect(checks.error_rate_below("1%"), checks.nothing_lost())
