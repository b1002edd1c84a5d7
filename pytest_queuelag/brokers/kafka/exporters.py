"""The metrics of danielqsj/kafka_exporter, kafka-lag-exporter, Burrow and jirwin/burrow_exporter."""

from collections.abc import Iterator

from ..scrape import Metric, Scrape


def metrics(scrape: Scrape) -> Iterator[Metric]:
    if not (sample := scrape.sample) or not sample.ends:
        return
    topic = {"topic": scrape.setup.queue}
    consumergroup, group = ({label: scrape.setup.group or ""} for label in ("consumergroup", "group"))
    cluster = {"cluster": "queuelag"}
    burrow, burrow_exporter = ({**cluster, label: scrape.setup.group or ""} for label in ("consumer_group", "group"))
    lags = [end - position for end, position in zip(sample.ends, sample.positions, strict=True)]
    for number, (end, position, lag) in enumerate(zip(sample.ends, sample.positions, lags, strict=True)):
        partition = {**topic, "partition": str(number)}
        yield "kafka_topic_partition_current_offset", partition, end
        yield "kafka_consumergroup_current_offset", {**consumergroup, **partition}, position
        yield "kafka_consumergroup_lag", {**consumergroup, **partition}, lag
        yield "kafka_partition_latest_offset", partition, end
        yield "kafka_consumergroup_group_offset", {**group, **partition}, position
        yield "kafka_consumergroup_group_lag", {**group, **partition}, lag
        yield "burrow_kafka_topic_partition_offset", {**cluster, **partition}, end
        yield "burrow_kafka_consumer_current_offset", {**burrow, **partition}, position
        yield "burrow_kafka_consumer_partition_lag", {**burrow, **partition}, lag
        yield "kafka_burrow_topic_partition_offset", {**cluster, **partition}, end
        yield "kafka_burrow_partition_max_offset", {**burrow_exporter, **partition}, end
        yield "kafka_burrow_partition_current_offset", {**burrow_exporter, **partition}, position
        yield "kafka_burrow_partition_lag", {**burrow_exporter, **partition}, lag
    yield "burrow_kafka_consumer_lag_total", burrow, sample.total
    yield "kafka_burrow_total_lag", burrow_exporter, sample.total
    yield "kafka_topic_partitions", topic, len(lags)
    yield "kafka_consumergroup_current_offset_sum", {**consumergroup, **topic}, sum(sample.positions)
    yield "kafka_consumergroup_lag_sum", {**consumergroup, **topic}, sample.total
    yield "kafka_consumergroup_members", consumergroup, sample.consumers
    yield "kafka_consumergroup_group_topic_sum_lag", {**group, **topic}, sample.total
    yield "kafka_consumergroup_group_sum_lag", group, sample.total
    yield "kafka_consumergroup_group_max_lag", group, max(lags)
    yield "kafka_consumergroup_group_max_lag_seconds", group, scrape.oldest_age
