"""Consumer bugs on RabbitMQ, and their healthy controls."""

SCENARIOS = []
