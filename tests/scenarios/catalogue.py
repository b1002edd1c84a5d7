"""Every scenario. `make scenarios` runs them on real brokers, and test_scenarios.py judges the saved recordings."""

from . import go, kafka, rabbitmq, wire

SCENARIOS = [*rabbitmq.SCENARIOS, *kafka.SCENARIOS, *wire.SCENARIOS, *go.SCENARIOS]
