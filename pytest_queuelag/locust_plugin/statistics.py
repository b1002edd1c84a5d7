"""Shows a run in locust's own statistics, and so in its tables, CSV files and pages."""

import time
from collections import Counter
from collections.abc import Iterable

from locust.stats import RequestStats, StatsEntry, StatsError, bucket_response_time

from ..analysis.verdict import Verdict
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
                self._log_publishes(self._histogram(entry))
                self._timed += sum(entry.counts)
            elif isinstance(entry, Sent):
                self._log_failures(entry)

    def finish(self, recording: Recording, verdicts: Iterable[Verdict]) -> None:
        self.take(recording.history.entries[1 + self.seen :])
        if (preloaded := self._sent.confirmed - self._timed) > 0:
            self._log_publishes(self._batch(preloaded, timed=False))
        if not any(part.kind == "time_lag" for part in recording.history.all(Timings)):
            for part in recording.time_lag.parts:
                self._log_lag(part)
        for verdict in verdicts:
            if not verdict:
                self._log_error(verdict.status.upper(), verdict.check, verdict.message.partition("\n")[0], 1)

    def _log_lag(self, part: Timings) -> None:
        self._stats.get(f"{self._queue}: time lag (ms)", LAG).extend(self._histogram(part))

    def _log_publishes(self, batch: StatsEntry) -> None:
        if self._publishes:
            batch.total_content_length = round(batch.num_requests * self._sent.bytes / max(1, self._sent.sent))
            for row in (self._stats.get(self._queue, PUBLISH), self._stats.total):
                row.extend(batch)

    def _log_failures(self, sent: Sent) -> None:
        before, self._sent = self._sent, sent
        if failed := sent.rejected + sent.unknown - before.rejected - before.unknown:
            batch = self._batch(failed, timed=False)
            batch.num_failures = batch.num_fail_per_sec[int(time.time())] = failed
            self._log_publishes(batch)
        if self._publishes:
            for reason, count in (Counter(sent.reasons) - Counter(before.reasons)).items():
                self._log_error(PUBLISH, self._queue, reason, count)

    def _log_error(self, method: str, name: str, text: str, count: int) -> None:
        error = self._stats.errors.setdefault(StatsError.create_key(method, name, text), StatsError(method, name, text))
        error.occurred()
        error.occurrences += count - 1

    def _histogram(self, part: Timings) -> StatsEntry:
        batch = self._batch(sum(part.counts), timed=True)
        milliseconds = (upper_edge(part.buckets) * 1000).tolist()
        batch.min_response_time, batch.max_response_time = round(min(milliseconds)), round(max(milliseconds))
        for value, count in zip(milliseconds, part.counts, strict=True):
            batch.response_times[bucket_response_time(value)] += count
            batch.total_response_time += value * count
        return batch

    def _batch(self, count: int, *, timed: bool) -> StatsEntry:
        batch = StatsEntry(self._stats, "", "")
        batch.last_request_timestamp = now = time.time()
        batch.num_requests = batch.num_reqs_per_sec[int(now)] = count
        batch.num_none_requests = 0 if timed else count
        return batch
