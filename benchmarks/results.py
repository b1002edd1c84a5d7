"""benchmarks/results.json: a figure under each key, and under "details" its interval and its runs."""

import json
import operator
from pathlib import Path

PATH = Path(__file__).with_name("results.json")
TARGETS = {
    "rabbitmq_quorum_vs_perftest": (operator.ge, 1.0),
    "rabbitmq_quorum_vs_perftest_cpu": (operator.le, 0.5),
    "rabbitmq_quorum_vs_perftest_keyed": (operator.ge, 1.0),
    "rabbitmq_quorum_vs_perftest_keyed_cpu": (operator.le, 1.0),
    "rabbitmq_quorum_vs_perftest_function_extra_us": (operator.le, 5),
    "rabbitmq_classic_vs_perftest": (operator.ge, 0.9),
    "kafka_vs_producer_perf": (operator.ge, 1.0),
    "kafka_vs_producer_perf_cpu": (operator.le, 0.5),
    "kafka_vs_producer_perf_keyed": (operator.ge, 1.0),
    "kafka_vs_producer_perf_keyed_cpu": (operator.le, 1.0),
    "kafka_vs_producer_perf_function_extra_us": (operator.le, 5),
    "vs_plain_locust": (operator.ge, 10),
    "kafka_workers_vs_publisher": (operator.ge, 1.0),
    "kafka_workers_vs_publisher_keyed": (operator.ge, 1.0),
    "rabbitmq_docker_start_seconds": (operator.le, 7),
    "rabbitmq_process_start_seconds": (operator.le, 7),
    "kafka_docker_start_seconds": (operator.le, 7),
    "kafka_process_start_seconds": (operator.le, 7),
    "capacity_seconds[rabbitmq-aimed]": (operator.le, 25),
    "capacity_seconds[kafka-aimed]": (operator.le, 25),
    "many_queues_extra_seconds": (operator.le, 4),
    "hour_cpu_seconds": (operator.le, 2),
    "hour_mebibytes": (operator.le, 200),
    "rate_error": (operator.le, 0.01),
    "drain_error": (operator.le, 0.03),
    "time_lag_error": (operator.le, 0.05),
    "wrong_verdicts": (operator.le, 0),
    "memory_growth": (operator.le, 1.5),
    "test_overhead_seconds": (operator.le, 2),
    "rabbitmq_harness_cores_at_25": (operator.le, 0.03),
    "rabbitmq_harness_cores_at_200": (operator.le, 0.05),
    "rabbitmq_seconds_beyond_the_load": (operator.le, 2),
    "kafka_harness_cores_at_25": (operator.le, 0.03),
    "kafka_harness_cores_at_200": (operator.le, 0.05),
    "kafka_seconds_beyond_the_load": (operator.le, 2),
    "relay_rate_loss_prefetch_1": (operator.le, 0.02),
    "relay_rate_loss_prefetch_10": (operator.le, 0.02),
    "sampler_rate_loss[computes]": (operator.le, 0.02),
    "sampler_rate_loss[mixes]": (operator.le, 0.02),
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
    results = saved()
    details = results.pop("details", {})
    for key, value in results.items():
        interval = details.get(key, {}).get("interval")
        figure = f"{value:.4g}" if isinstance(value, float) else json.dumps(value)
        if interval:
            figure += f", 95% interval {interval[0]:.3g} to {interval[1]:.3g} after {details[key]['rounds']} rounds"
        if key in TARGETS:
            holds, target = TARGETS[key]
            outcomes = {holds(end, target) for end in interval or [value]}
            word = "unsure" if len(outcomes) > 1 else "met" if True in outcomes else "MISSED"
            yield f"{word:7}{key} {figure} (target {target})"
        else:
            yield f"{'':7}{key} {figure}"
