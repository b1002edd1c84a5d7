"""CloudWatch's metrics of a queue, as prometheus/cloudwatch_exporter and YACE name them."""

from collections.abc import Iterator

from ..scrape import Metric, Scrape


def metrics(scrape: Scrape) -> Iterator[Metric]:
    """The two exporters differ only in the label. One series has both labels, so that a sum counts the queue once."""
    if not (sample := scrape.sample):
        return
    queue = dict.fromkeys(("queue_name", "dimension_QueueName"), scrape.setup.queue)
    for statistic in ("average", "maximum", "minimum"):
        yield f"aws_sqs_approximate_number_of_messages_visible_{statistic}", queue, sample.ready
        yield f"aws_sqs_approximate_number_of_messages_not_visible_{statistic}", queue, sample.in_flight
        yield f"aws_sqs_approximate_number_of_messages_delayed_{statistic}", queue, sample.delayed
        yield f"aws_sqs_approximate_age_of_oldest_message_{statistic}", queue, scrape.oldest_age
