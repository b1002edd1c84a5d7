"""Serves metrics over HTTP for as long as a run or a watch lasts."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from .. import arguments
from ..errors import UsageError
from ..recording.feed import Feed
from ..runtime.nodes.base import LOOPBACK
from .metrics import COUNTERS, GAUGES, HISTOGRAMS, PREFIX, QueueMetrics, Reading


@contextmanager
def serve(address: str, feeds: Sequence[Feed]) -> Iterator[str]:
    """Serves a run's metrics at a port of loopback or at host:port, and yields the URL."""
    queues = [QueueMetrics(feed.setup) for feed in feeds]
    seen = [0] * len(feeds)

    def readings() -> Iterator[Reading]:
        for index, (feed, metrics) in enumerate(zip(feeds, queues, strict=True)):
            for entry in feed.since(seen[index]):
                seen[index] += 1
                metrics.add(entry)
            yield from metrics.readings()

    with serve_readings(address, readings) as url:
        yield url


@contextmanager
def serve_readings(address: str, readings: Callable[[], Iterable[Reading]]) -> Iterator[str]:
    """Serves what `readings` returns, and yields the URL. It is called for one scrape at a time."""
    host, port = host_and_port(address)
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Scrape(readings))
    try:
        server, thread = start_http_server(port, host.strip("[]"), registry)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}") from None
    try:
        yield f"http://{host}:{port}/metrics"
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def host_and_port(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:([\w.-]+|\[[0-9A-Fa-f:.]+\]):)?([0-9]{1,5})", str(address).strip())
    if not found or not 0 < int(found[2]) < 2**16:
        raise arguments.refuse("the metrics address", address, "a port from 1 to 65535, or host:port")
    return found[1] or LOOPBACK, int(found[2])


class _Scrape(Collector):
    def __init__(self, readings: Callable[[], Iterable[Reading]]) -> None:
        self._readings = readings
        self._lock = threading.Lock()

    def collect(self) -> list[Metric]:
        families = {
            PREFIX + name: Metric(PREFIX + name.removesuffix("_total"), text, kind)
            for kind, table in (("gauge", GAUGES), ("counter", COUNTERS), ("histogram", HISTOGRAMS))
            for name, text in table.items()
        }
        with self._lock:
            for name, labels, value in self._readings():
                family = families.get(name) or families[name.rpartition("_")[0]]
                family.add_sample(name, dict(labels), value)
        return [family for family in families.values() if family.samples]
