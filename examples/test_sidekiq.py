from pathlib import Path

from pytest_queuelag import Command, checks, steady

JOBS = Path(__file__).parent / "jobs"


def test_sidekiq_keeps_up(redis_broker, queuelag, tmp_path):
    run = queuelag.run(
        redis_broker.queue("orders", kind="sidekiq", task="StoreJob"),
        load=steady(50, "10s"),
        messages=lambda id: [id],  # the arguments of perform
        consumers=Command("sidekiq -r ./sidekiq_app.rb -q orders -c 4", cwd=JOBS, env={"STORED": tmp_path / "stored"}),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("5s"), checks.drains_within("15s"))
    run.expect(checks.error_rate_below("1%"), checks.nothing_lost())
