"""benchmarks/results.json: a median under each key, and under "details" the runs that it comes from."""

import json
import operator
from pathlib import Path

PATH = Path(__file__).with_name("results.json")
TARGETS = {
    "rabbitmq_quorum_vs_perftest": (operator.ge, 1.0),
    "rabbitmq_classic_vs_perftest": (operator.ge, 0.9),
    "kafka_vs_producer_perf": (operator.ge, 0.8),
    "vs_plain_locust": (operator.ge, 10),
    "rate_error": (operator.le, 0.01),
    "drain_error": (operator.le, 0.03),
    "time_lag_error": (operator.le, 0.05),
    "wrong_verdicts": (operator.le, 0),
    "memory_growth": (operator.le, 1.5),
    "test_overhead_seconds": (operator.le, 2),
    "relay_rate_loss_prefetch_1": (operator.le, 0.02),
    "relay_rate_loss_prefetch_10": (operator.le, 0.02),
    "relay_round_trip_ms": (operator.le, 0.5),
    "relay_rate": (operator.ge, 10_000),
}


def saved():
    return json.loads(PATH.read_text()) if PATH.exists() else {}


def record(key, value, **details):
    """Each benchmark replaces its own key, so that one can be run alone."""
    results = saved()
    results[key] = value
    results["details"] = {**results.pop("details", {}), key: details}
    PATH.write_text(json.dumps(results, indent=1) + "\n")


def table():
    for key, value in saved().items():
        if key in TARGETS:
            holds, target = TARGETS[key]
            yield f"{'met' if holds(value, target) else 'MISSED':7}{key} {value:.4g} (target {target})"
        elif key != "details":
            yield f"{'':7}{key} {json.dumps(value)}"
