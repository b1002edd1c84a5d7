"""A queue's metrics under the names that its broker's usual exporters give them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pkgutil import resolve_name

from ..brokers import registered
from ..brokers.scrape import Scrape
from ..recording.entries import NodeUsage
from .metrics import QueueMetrics, Reading


def assumed_sources(metrics: Iterable[str]) -> list[str]:
    """A sentence for each endpoint or exporter that a verdict on these metrics takes for granted."""
    names = " ".join(metrics)
    return [
        f"This verdict assumes that Prometheus scrapes {source}."
        for broker in registered().values()
        for pattern, source in broker.exporters.items()
        if re.search(rf"(?<![\w:])(?:{pattern})(?![\w:])", names)
    ]


def in_other_names(metrics: QueueMetrics, nodes: Sequence[NodeUsage]) -> Iterator[Reading]:
    """The exporters' readings. A recording of a broker that is not installed has none."""
    if (broker := registered().get(metrics.setup.broker)) and broker.exporter_metrics:
        age = metrics.oldest.age if metrics.oldest else None
        counts = metrics.arrived, metrics.finished
        scrape = Scrape(metrics.setup, metrics.sample, *counts, age, metrics.alarms, nodes, metrics.jobs)
        for name, labels, value in resolve_name(broker.exporter_metrics)(scrape):
            if value is not None:
                yield Reading(name, labels, float(value))
