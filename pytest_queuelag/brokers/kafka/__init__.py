"""Apache Kafka, through kafka-python."""

from ..broker import Broker, Setting

BROKER = Broker(
    cluster=f"{__name__}.cluster:KafkaCluster",
    fixture="kafka_cluster",
    description="Three Kafka brokers, started on first use and shared by the tests.",
    settings={
        "image": Setting("the image of Kafka nodes", "apache/kafka:4.1.1"),
        "url": Setting("use this existing Kafka and start none"),
    },
    schemes=("kafka", "kafkas"),
    loggers=("kafka",),
    compose=f"{__name__}.compose:KafkaService",
    exporter_metrics=f"{__name__}.exporters:metrics",
    exporters={
        r"kafka_(consumergroup_(?!group_)|topic_)\w+": "danielqsj/kafka_exporter",
        r"kafka_(consumergroup_group_|partition_)\w+": "kafka-lag-exporter",
        r"burrow_kafka_\w+": "Burrow's own /metrics",
        r"kafka_burrow_\w+": "jirwin/burrow_exporter",
    },
)
