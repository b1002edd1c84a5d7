"""Shows a run in locust's own statistics, and so in its tables, CSV files and pages."""

from collections import Counter
from collections.abc import Iterable

from locust.stats import RequestStats, StatsEntry

from ..analysis.verdict import Verdict
from ..generator.locust.internals import add_errors, stats_batch
from ..recording.buckets import upper_edge
from ..recording.entries import Entry, Sample, Sent, Timings
from ..recording.recording import Recording
from .users import PUBLISH

LAG = "LAG"  # these rows stay out of the aggregate, which is of publishes alone


class Statistics:
    """Adds a run's entries to locust's statistics in batches. An event for each message costs more than sending it."""

    def __init__(self, stats: RequestStats, queue: str, *, publishes: bool) -> None:
        self.seen = 0
        self._stats = stats
        self._queue = queue
        self._publishes = publishes  # users' own tasks report theirs themselves
        self._sent = Sent(at=0, due=0, sent=0, confirmed=0)
        self._timed = 0

    def take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.seen += 1
            if isinstance(entry, Sample) and entry.total is not None:
                self._stats.get(f"{self._queue}: backlog (messages)", LAG).log(entry.total, 0)
            elif isinstance(entry, Timings) and entry.kind == "time_lag":
                self._log_lag(entry)
            elif isinstance(entry, Timings) and entry.kind == "publish_latency" and not entry.open:
                self._log_publishes(stats_batch(self._stats, timed=_histogram(entry), size=self._size))
                self._timed += sum(entry.counts)
            elif isinstance(entry, Sent):
                self._log_failures(entry)

    def finish(self, recording: Recording, verdicts: Iterable[Verdict]) -> None:
        self.take(recording.history.entries[1 + self.seen :])
        if (preloaded := self._sent.confirmed - self._timed) > 0:
            self._log_publishes(stats_batch(self._stats, untimed=preloaded, size=self._size))
        if not any(part.kind == "time_lag" for part in recording.history.all(Timings)):
            for part in recording.time_lag.parts:
                self._log_lag(part)
        for verdict in verdicts:
            if not verdict:
                add_errors(self._stats, verdict.status.upper(), verdict.check, verdict.message.partition("\n")[0], 1)

    @property
    def _size(self) -> float:
        """The mean size of a message so far."""
        return self._sent.bytes / max(1, self._sent.sent)

    def _log_lag(self, part: Timings) -> None:
        self._stats.get(f"{self._queue}: time lag (ms)", LAG).extend(stats_batch(self._stats, timed=_histogram(part)))

    def _log_publishes(self, batch: StatsEntry) -> None:
        if self._publishes:
            for row in (self._stats.get(self._queue, PUBLISH), self._stats.total):
                row.extend(batch)

    def _log_failures(self, sent: Sent) -> None:
        before, self._sent = self._sent, sent
        if failed := sent.rejected + sent.unknown - before.rejected - before.unknown:
            self._log_publishes(stats_batch(self._stats, failed=failed, size=self._size))
        if self._publishes:
            for reason, count in (Counter(sent.reasons) - Counter(before.reasons)).items():
                add_errors(self._stats, PUBLISH, self._queue, reason, count)


def _histogram(part: Timings) -> list[tuple[float, int]]:
    """Each time in milliseconds, with how often it occurred."""
    return list(zip((upper_edge(part.buckets) * 1000).tolist(), part.counts, strict=True))
