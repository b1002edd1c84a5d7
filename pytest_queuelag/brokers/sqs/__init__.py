"""Amazon SQS through boto3, and ElasticMQ, which stands in for it."""

from ..broker import Broker, Setting

BROKER = Broker(
    cluster=f"{__name__}.cluster:SqsCluster",
    fixture="sqs_broker",
    description="An ElasticMQ server, which speaks SQS, started on first use and shared by the tests.",
    settings={
        "image": Setting("the image of ElasticMQ, which stands in for SQS", "softwaremill/elasticmq-native:1.7.1"),
        "url": Setting("use SQS, by the URL of one of your queues, or this existing ElasticMQ"),
    },
    url_pattern=r"https?://[^/]+/\d{12}(/[\w.-]*)?$",  # the account's number tells it from the URL of a user's API
    loggers=("botocore",),
    extras={"boto3": "pytest-queuelag[sqs]"},
    exporter_metrics=f"{__name__}.exporters:metrics",
    exporters={
        r"aws_sqs_\w+": (
            "cloudwatch_exporter or YACE, with no delay. "
            "CloudWatch's figures are each for a minute or more, and reach Prometheus minutes late"
        ),
    },
)
