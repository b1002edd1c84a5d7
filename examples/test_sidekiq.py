from pathlib import Path

from pytest_queuelag import Command, checks, steady

JOBS = Path(__file__).parent / "jobs"


def test_sidekiq_keeps_up(redis_broker, queuelag, tmp_path):
    (stored := tmp_path / "stored").touch()
    run = queuelag.run(
        redis_broker.queue("orders", kind="sidekiq", task="StoreJob"),
        load=steady(50, "10s"),
        messages=lambda id: [id],  # the arguments of perform
        consumers=Command("sidekiq -r ./sidekiq_app.rb -q orders -c 4", cwd=JOBS, env={"STORED": stored}),
        witness=lambda: stored.read_text().split(),
    )
    run.expect(checks.lag_bounded(), checks.time_lag_below("5s"), checks.drains_within("15s"), checks.nothing_lost())
