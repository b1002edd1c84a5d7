"""Consumer bugs on Kafka, and their healthy controls."""

SCENARIOS = []
