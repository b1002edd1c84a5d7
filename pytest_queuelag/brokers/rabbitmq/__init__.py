"""RabbitMQ, through pika and the management API."""

from ..broker import Broker, Setting

BROKER = Broker(
    cluster=f"{__name__}.cluster:RabbitCluster",
    fixture="rabbitmq_cluster",
    description="Three RabbitMQ nodes, started on first use and shared by the tests.",
    second_fixture="second_rabbitmq_cluster",
    settings={
        "image": Setting("the image of RabbitMQ nodes", "rabbitmq:4.2-management"),
        "url": Setting("use this existing RabbitMQ and start none"),
        "management_url": Setting("its management API, if not on port 15672 (15671 for amqps)"),
    },
    schemes=("amqp", "amqps"),
    compose=f"{__name__}.compose:RabbitService",
    exporter_metrics=f"{__name__}.exporters:metrics",
    exporters={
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
        r"rabbitmq_node_\w+": "kbudde/rabbitmq_exporter",
    },
)
