"""The worker of a Compose file, as that file runs it. CACHE_PRICES=no plants a bug."""

from pathlib import Path

from pytest_queuelag import checks, steady


def test_the_worker_keeps_up(queuelag):
    stack = queuelag.compose(Path(__file__).parent / "stack/compose.yml", broker="rabbitmq")
    orders = stack.cluster.queue("orders", declare=False)
    run = queuelag.run(orders, load=steady(40, "5s"), consumers=stack.service("worker", count=2))
    run.expect(checks.lag_bounded(), checks.drains_within("5s"))
