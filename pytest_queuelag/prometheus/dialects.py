"""The same readings under the names that the brokers' usual exporters give them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..recording.entries import NodeUsage
from .metrics import QueueMetrics, Reading

_Row = tuple[str, Mapping[str, str], float | None]

# A pattern of metric names, and where Prometheus must scrape them for a verdict to hold in production.
_SOURCES = {
    r"rabbitmq_queue_(messages|messages_ready|messages_unacked|consumers)": (
        "RabbitMQ's /metrics/per-object, or /metrics with prometheus.return_per_object_metrics = true. "
        "A stock broker's /metrics sums all queues and has no queue or vhost label"
    ),
    r"rabbitmq_detailed_queue_\w+": (
        "RabbitMQ's /metrics/detailed?family=queue_coarse_metrics&family=queue_consumer_count. "
        "A stock broker's /metrics has no rabbitmq_detailed_ series"
    ),
    r"rabbitmq_queue_messages_(unacknowledged|published_total|ack_total)": (
        "kbudde/rabbitmq_exporter. A stock broker's /metrics has no series with a queue label"
    ),
    r"kafka_(consumergroup_(?!group_)|topic_)\w+": "danielqsj/kafka_exporter",
    r"kafka_(consumergroup_group_|partition_)\w+": "kafka-lag-exporter",
}


def assumed_sources(metrics: Iterable[str]) -> list[str]:
    """A sentence for each endpoint or exporter that a verdict on these metrics takes for granted."""
    names = " ".join(metrics)
    return [
        f"This verdict assumes that Prometheus scrapes {source}."
        for pattern, source in _SOURCES.items()
        if re.search(rf"(?<![\w:])(?:{pattern})(?![\w:])", names)
    ]


def in_other_names(metrics: QueueMetrics, nodes: Sequence[NodeUsage]) -> Iterator[Reading]:
    if dialect := _DIALECTS.get(metrics.setup.broker):
        for name, labels, value in dialect(metrics, nodes):
            if value is not None:
                yield Reading(name, labels, float(value))


def _rabbitmq(metrics: QueueMetrics, nodes: Sequence[NodeUsage]) -> Iterator[_Row]:
    """RabbitMQ's Prometheus plugin, and kbudde/rabbitmq_exporter. The node that is worst off stands for all."""
    queue = {"vhost": "/", "queue": metrics.setup.queue}
    if sample := metrics.sample:
        for prefix in ("rabbitmq", "rabbitmq_detailed"):
            yield f"{prefix}_queue_messages", queue, sample.total
            yield f"{prefix}_queue_messages_ready", queue, sample.ready
            yield f"{prefix}_queue_messages_unacked", queue, sample.in_flight
            yield f"{prefix}_queue_consumers", queue, sample.consumers
        yield "rabbitmq_queue_messages_unacknowledged", queue, sample.in_flight
        yield "rabbitmq_queue_messages_published_total", queue, metrics.arrived
        yield "rabbitmq_queue_messages_ack_total", queue, metrics.finished
    yield "rabbitmq_identity_info", {"rabbitmq_cluster": "queuelag", "rabbitmq_node": "rabbit@queuelag"}, 1
    if (alarms := metrics.alarms) is not None:
        yield "rabbitmq_alarms_memory_used_watermark", {}, any(alarm.resource == "memory" for alarm in alarms)
        yield "rabbitmq_alarms_free_disk_space_watermark", {}, any(alarm.resource == "disk" for alarm in alarms)
    if memory := [(node.memory, node.memory_limit) for node in nodes if node.memory and node.memory_limit]:
        used, limit = max(memory, key=lambda pair: pair[0] / pair[1])
        yield "rabbitmq_process_resident_memory_bytes", {}, used
        yield "rabbitmq_resident_memory_limit_bytes", {}, limit
    if disks := [(n.disk_free, n.disk_free_limit) for n in nodes if n.disk_free is not None and n.disk_free_limit]:
        free, limit = min(disks, key=lambda pair: pair[0] - pair[1])
        yield "rabbitmq_disk_space_available_bytes", {}, free
        yield "rabbitmq_disk_space_available_limit_bytes", {}, limit


def _kafka(metrics: QueueMetrics, _: Sequence[NodeUsage]) -> Iterator[_Row]:
    """danielqsj/kafka_exporter, which says consumergroup, and kafka-lag-exporter, which says group."""
    if not (sample := metrics.sample) or not sample.ends:
        return
    topic = {"topic": metrics.setup.queue}
    consumergroup, group = ({label: metrics.setup.group or ""} for label in ("consumergroup", "group"))
    lags = [end - position for end, position in zip(sample.ends, sample.positions, strict=True)]
    for number, (end, position, lag) in enumerate(zip(sample.ends, sample.positions, lags, strict=True)):
        partition = {**topic, "partition": str(number)}
        yield "kafka_topic_partition_current_offset", partition, end
        yield "kafka_consumergroup_current_offset", {**consumergroup, **partition}, position
        yield "kafka_consumergroup_lag", {**consumergroup, **partition}, lag
        yield "kafka_partition_latest_offset", partition, end
        yield "kafka_consumergroup_group_offset", {**group, **partition}, position
        yield "kafka_consumergroup_group_lag", {**group, **partition}, lag
    yield "kafka_topic_partitions", topic, len(lags)
    yield "kafka_consumergroup_current_offset_sum", {**consumergroup, **topic}, sum(sample.positions)
    yield "kafka_consumergroup_lag_sum", {**consumergroup, **topic}, sample.total
    yield "kafka_consumergroup_members", consumergroup, sample.consumers
    yield "kafka_consumergroup_group_topic_sum_lag", {**group, **topic}, sample.total
    yield "kafka_consumergroup_group_sum_lag", group, sample.total
    yield "kafka_consumergroup_group_max_lag", group, max(lags)
    yield "kafka_consumergroup_group_max_lag_seconds", group, oldest.age if (oldest := metrics.oldest) else None


_DIALECTS: dict[str, Callable[[QueueMetrics, Sequence[NodeUsage]], Iterator[_Row]]] = {
    "rabbitmq": _rabbitmq,
    "kafka": _kafka,
}
