"""Every scenario. `make scenarios` runs them on real brokers, and test_scenarios.py judges the saved recordings."""

from . import kafka, rabbitmq

SCENARIOS = [*rabbitmq.SCENARIOS, *kafka.SCENARIOS]
