"""Reads a consumer group's backlog: the records between its commit and the end, over all partitions of the topic."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ....errors import BrokerError
from ...clients import Backlog, Departures, first_known
from . import groups
from .client import KafkaClient
from .compaction import Compaction, is_compacted
from .groups import NO_COMMIT
from .library import record_batches
from .members import group_of
from .partitions import EARLIEST, LATEST, Partitions, Spans
from .servers import Servers

CLIENT_ID = "queuelag-sampler"
TIMEOUT = 1.0
STABLE_INTERVAL = 1.0  # seconds between readings of the last stable offsets


class KafkaProbe:
    """Without a commit, a group of `ours` is at the start of a partition.

    Whether another group would start there or at the end is a setting of its clients. Its backlog on such a partition
    counts from the first reading, and the reading names the partition as `uncommitted`.
    """

    def __init__(self, servers: Servers, topic: str, group: str, *, ours: bool) -> None:
        self._client = KafkaClient(servers, CLIENT_ID, TIMEOUT)
        self._partitions = Partitions(self._client, topic)
        self._compaction = Compaction(self._partitions)
        self._topic = topic
        self._group = group
        self._ours = ours
        self._compacted: bool | None = None
        self._first_ends: dict[int, int] = {}
        self._previous: Spans = {}
        self._next_record: dict[int, tuple[int, int, int]] = {}  # partition -> (position, end, first record)
        self._lost = 0
        self._next_stable = 0.0
        self._departures = Departures()

    def read(self, *, exact: bool = False) -> Backlog:
        try:
            return self._read(exact)
        except BrokerError as error:
            return Backlog(error=str(error))

    def read_exact(self) -> Backlog:
        """Each attempt asks another broker for the leaders, so an error that stays is not that of a former leader."""
        return first_known(lambda: self.read(exact=True), attempts=4)

    def kept_ids(self, run: str) -> Sequence[int]:
        try:
            starts, ends = self._partitions.offsets(EARLIEST), self._partitions.offsets(LATEST)
            written = {p: (max(starts[p], self._first_ends.get(p, 0)), end) for p, end in ends.items()}
            return self._compaction.kept_ids(run, written)
        except BrokerError:
            return ()

    def close(self) -> None:
        self._client.close()

    def _read(self, exact: bool) -> Backlog:
        node = self._client.next_node()
        self._partitions.find_leaders(node)
        if self._compacted is None:
            self._compacted = is_compacted(self._client, node, self._topic)
        coordinator = self._client.coordinator(self._group, node)
        described = groups.describe(self._client, coordinator, self._group)
        group = group_of(described, self._topic, len(self._partitions.leaders))
        self._departures.note(group)
        # Commits before ends: the other way round, a busy group can seem to be past the end.
        commits = groups.commits(self._client, coordinator, self._group, self._topic, self._partitions.leaders)
        starts, ends = self._partitions.offsets(EARLIEST), self._partitions.offsets(LATEST)
        for p, end in ends.items():
            if commits[p] > end:
                error = f"the group's offset on partition {p} ({commits[p]}) is past the end of the log ({end})"
                return Backlog(error=error, error_lasts=True)

        self._first_ends = self._first_ends or ends
        assumed = {p: end for p, end in self._first_ends.items() if commits.get(p) == NO_COMMIT and not self._ours}
        current = {p: (max(commits[p], starts[p], assumed.get(p, 0)), end) for p, end in ends.items()}
        lost, gaps = self._deleted_ahead(commits, starts), self._compaction.gaps
        if self._compacted:
            self._compaction.follow(current, starts, exact=exact)
        quiet = {p: span for p, span in current.items() if exact or span == self._previous.get(p)}
        self._previous, self._lost = current, self._lost + lost
        records = self._first_records(quiet)
        positions = {p: records.get(p, position) for p, (position, _) in current.items()}
        return Backlog(
            total=sum(end - positions[p] - gaps[p].within(positions[p], end) for p, end in ends.items()),
            consumers=sum(member.subscribed for member in group.members) if group.stable else None,
            departures=self._departures.count,
            unassigned=tuple(group.unassigned(len(ends))),
            lost=self._lost,
            ends=tuple(ends.values()),
            positions=tuple(positions.values()),
            stable=self._stable_offsets(ends) if positions != ends else (),
            superseded=self._compaction.superseded,
            skipped=tuple(gaps[p].skipped for p in ends) if self._compacted else (),
            uncommitted=tuple(p for p, end in assumed.items() if end > starts[p]),
        )

    def _stable_offsets(self, ends: Mapping[int, int]) -> tuple[int, ...]:
        if time.monotonic() < self._next_stable:
            return ()
        self._next_stable = time.monotonic() + STABLE_INTERVAL
        stable = self._partitions.offsets(LATEST, read_committed=True)
        return tuple(stable.values()) if any(stable[p] < end for p, end in ends.items()) else ()

    def _deleted_ahead(self, commits: Mapping[int, int], starts: Mapping[int, int]) -> int:
        """The records that retention or a deletion has removed ahead of the group since the last reading."""
        count = 0
        for partition, start in starts.items():
            reached = max(commits[partition], self._previous.get(partition, (NO_COMMIT,))[0])
            if NO_COMMIT < reached < start:
                count += start - reached - self._compaction.gaps[partition].within(reached, start)
        return count

    def _first_records(self, spans: Spans) -> dict[int, int]:
        """Where the next deliverable record of each partition is.

        Transaction markers and aborted records take offsets and reach no consumer, so a group that has finished
        everything can rest short of the end. Partitions are looked into only once they are at rest.
        """
        behind = {p: span for p, span in spans.items() if span[0] < span[1]}
        unseen = {p: span[0] for p, span in behind.items() if self._next_record.get(p, (0, 0))[:2] != span}
        for fetched in self._partitions.fetch(unseen, 2**18, read_committed=True):
            position, end = behind[fetched.partition_index]
            # An open transaction hides its records for now, so that partition is looked into again.
            if not fetched.error_code and fetched.last_stable_offset >= end:
                first = min(end, _first_deliverable(fetched, position))
                self._next_record[fetched.partition_index] = (position, end, first)
        return {p: seen[2] for p, seen in self._next_record.items() if seen[:2] == behind.get(p)}


def _first_deliverable(fetched: Any, position: int) -> int:
    aborted = [(entry.producer_id, entry.first_offset) for entry in fetched.aborted_transactions or ()]
    for batch in record_batches(fetched.records):
        open_abort = [a for a in aborted if a[0] == batch.producer_id and a[1] <= batch.base_offset]
        if not batch.is_control_batch and not open_abort:
            break
        if batch.is_control_batch:
            aborted = [a for a in aborted if a not in open_abort]
        position = max(position, batch.next_offset)
    return position
