"""A Kafka topic, together with the consumer group whose lag counts."""

import copy
import json
import re
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from .... import arguments
from ....errors import BrokerError, UsageError
from ....waiting import wait_for
from ...clients import Backlog, Outcomes
from ...node import Node
from ...queue import Queue, Roles
from ...topology import clash_advice
from ..clients import groups
from ..clients.admin import KafkaAdmin
from ..clients.client import partitions_of
from ..clients.compaction import is_compacted
from ..clients.library import CODECS, errors
from ..clients.members import KafkaGroupReader
from ..clients.probe import KafkaProbe
from ..clients.publisher import KafkaPublisher
from ..clients.receiver import KafkaReceiver
from ..clients.servers import Servers
from ..traffic.offsets import GroupOffsets
from ..traffic.wire import KafkaProtocol

READ_TIMEOUT = 30.0


def checked_compression(compression: object) -> str:
    return "none" if compression is None else arguments.choice("compression", compression, tuple(CODECS))


@dataclass(frozen=True)
class KafkaEndpoint:
    servers: Servers
    name: str
    group: str
    compression: str = "none"
    ours: bool = True  # whether the test made the group

    def publisher(self, run: str, outcomes: Outcomes) -> KafkaPublisher:
        return KafkaPublisher(self.servers, self.name, run, outcomes, self.compression)

    def receiver(self, prefetch: int) -> KafkaReceiver:
        return KafkaReceiver(self.servers, self.name, self.group, prefetch)

    def probe(self) -> KafkaProbe:
        return KafkaProbe(self.servers, self.name, self.group, ours=self.ours)


class KafkaQueue(Queue):
    group: str
    partitions: int

    def __init__(
        self, admin: KafkaAdmin, name: str, group: str, partitions: int, compression: str, *, ours: bool
    ) -> None:
        super().__init__(admin.cluster, name, ours=ours)
        self._admin = admin
        self.group = group
        self.partitions = partitions
        self._compression = compression
        self._ends_before_run: tuple[int, ...] = ()
        self._was_reset = False

    @property
    def endpoint(self) -> KafkaEndpoint:
        own_group = self.ours or self.group in self._admin.named_groups
        return KafkaEndpoint(self._admin.servers, self.name, self.group, self._compression, own_group)

    def find(self) -> bool:
        if not self.by_service:
            return True
        with closing(self._admin.client()) as client:
            metadata = client.metadata([self.name])
        if metadata.topics[0].error_code:
            return False
        self.partitions = len(layout := partitions_of(metadata))
        return all(partition.leader_id >= 0 for partition in layout)

    def advice_on(self, log: str) -> str:
        if self.ours and "is not a streams group" in log:
            return (
                "The run has committed the group's start, and this broker takes no group.protocol=streams in such a "
                f"group. Give the run cluster.attach({self.name!r}, group=...) with a new name, which commits nothing."
            )
        clashed = re.search(r"(?i)topic_?(already_?)?exists|Topic .* already exists", log)
        return clash_advice(self.name) if clashed and not self.by_service else ""

    def roles(self, consumed: Collection[Queue]) -> Roles:
        """A retry topic without consumers or a group of its own is read by this topic's, and so in its group."""
        retries = []
        for retry in self.given_roles.retries:
            if isinstance(retry, KafkaQueue) and retry.group in retry._admin.named_groups and retry not in consumed:
                retry = copy.copy(retry)
                retry.group = self.group
            retries.append(retry)
        return self.given_roles._replace(retries=tuple(retries))

    def backlog(self) -> Backlog:
        reading = super().backlog()
        self.partitions = len(reading.ends) or self.partitions
        if reading.uncommitted:
            error = f"the group has no commit on partition {reading.uncommitted[0]}, so its lag there is unknown"
            return replace(reading, total=None, error=error)
        return reading

    def with_group(self, group: str | None = None) -> "KafkaQueue":
        """The same topic with a new consumer group, which is removed after the test."""
        group = self._admin.new_group(self.name, group)
        return KafkaQueue(self._admin, self.name, group, self.partitions, self._compression, ours=True)

    def tap(self, group: str | None = None) -> "KafkaQueue":
        tap = self.with_group(group)
        tap._commit(dict(enumerate(self._reading().ends)))
        return tap

    def environment(self, *, in_container: bool) -> dict[str, str]:
        variables = super().environment(in_container=in_container)
        servers = ",".join(Servers.given(variables["QUEUELAG_URL"]).addresses)
        if self._compression != "none":  # for locust's users
            variables["QUEUELAG_OPTIONS"] = json.dumps({"compression": self._compression})
        return {**variables, "QUEUELAG_BOOTSTRAP_SERVERS": servers}

    def begin_run(self, *, workers: bool) -> None:
        """Commits the start for a new group. Most clients would begin at the end, and so skip a preload."""
        if not self.find():
            return
        was_reset, self._was_reset = self._was_reset, False
        if not self.ours or workers or was_reset:
            reading = self._try_reading()
        elif (reading := self._reading()).consumers == 0:
            self._commit(dict(enumerate(reading.positions)))
        self._ends_before_run = reading.ends

    def wire_protocol(self, run: str) -> KafkaProtocol:
        with closing(self._admin.client()) as client:
            (topic,) = wait_for(f"the id of {self.name}", lambda: client.metadata([self.name]).topics, timeout=30)

            def policy() -> list[bool]:
                return [not topic.error_code and is_compacted(client, client.next_node(), self.name)]

            (compacted,) = wait_for(f"the settings of {self.name}", policy, timeout=30)
        offsets = GroupOffsets(self._ends_before_run, run)
        return KafkaProtocol(self.name, topic.topic_id, self.group, run if compacted else "", offsets)

    def group_reader(self) -> KafkaGroupReader:
        existing = bool(self.cluster.shape.url)
        return KafkaGroupReader(self._admin.client(), self.name, self.group, self.partitions, existing_broker=existing)

    def probe_of_other(self, name: str, group: str, *, fresh: bool) -> KafkaProbe | None:
        """A topic that is read without a group, as a changelog is, has no lag."""
        if not group:
            return None
        with closing(self._admin.client()) as client:
            missing = client.metadata([name]).topics[0].error_code == errors.UnknownTopicOrPartitionError.errno
        return None if missing else KafkaProbe(self._admin.servers, name, group, ours=fresh)

    def commit_start(self) -> bool:
        """Commits the start once the group is empty. Static members may stay if the topic has nothing to skip."""
        if not self.ours or not self.find():
            return True
        with closing(self._admin.client()) as client:
            coordinator = client.coordinator(self.group)
            commits = groups.commits(client, coordinator, self.group, self.name, range(self.partitions))
        if groups.NO_COMMIT not in commits.values():
            return True
        with closing(self.group_reader()) as reader:
            group = reader.read()
        if not group.members:
            self._commit(dict(enumerate(self._reading().positions)))
            return True
        if group.stable and not any(member.subscribed for member in group.members):
            return True  # the group also serves other topics, and may never be empty
        return all(member.static for member in group.members) and self._reading().total == 0

    def purge(self) -> int:
        """Moves the group's commits to the end of the topic, which keeps its records for other groups."""
        self.require_ours("purge() would change")
        if (reading := self._reading()).consumers != 0:
            raise UsageError(
                f"purge() moves the commits of the group {self.group!r}, which Kafka refuses while that has members. "
                "Stop them first, as with live.scale(0)"
            )
        self._commit(dict(enumerate(reading.ends)))
        return sum(reading.ends) - sum(reading.positions)

    def reset(self) -> None:
        """Deletes the records and the group. A compacted topic keeps its records, as Kafka refuses to delete those."""
        self.require_ours("reset() would change")
        self.delete_records()

        def forgotten() -> bool:
            self._admin.remove_group(self.group)
            with closing(self._admin.client()) as client:
                return not groups.has_commits(client, client.coordinator(self.group), self.group)

        wait_for(f"the group {self.group!r} to be deleted, which needs its members gone", forgotten, timeout=60)
        self._was_reset = True

    def delete_records(self) -> None:
        if self.ours:
            self._admin.delete_records(self.name)

    def remove_members(self) -> None:
        if self.ours:
            self._admin.remove_members(self.group)

    def discard_backlog(self) -> None:
        if self.ours:
            self._commit(dict(enumerate(self._reading().ends)))

    def leader(self, partition: int | None = None) -> Node:
        """The leader of a partition. By default, the node that leads the most partitions."""
        with closing(self._admin.client()) as client:

            def current() -> Node | None:
                layout = partitions_of(client.metadata([self.name]))
                leaders = Counter(p.leader_id for p in layout if partition in (None, p.partition_index))
                del leaders[-1]
                return self._admin.node_with_id(leaders.most_common(1)[0][0]) if leaders else None

            return wait_for(f"the leader of {self.name}", current, timeout=30)

    def _reading(self) -> Backlog:
        """A reading with offsets, for which it waits."""
        deadline = time.monotonic() + READ_TIMEOUT
        while not (reading := self._try_reading()).ends:
            if time.monotonic() >= deadline:
                raise BrokerError(f"Could not read the backlog of {self.name} for {READ_TIMEOUT:g} s: {reading.error}.")
        return reading

    def _try_reading(self) -> Backlog:
        """Takes a reading, and raises only for an error that waiting would not end."""
        reading = self.backlog()
        if reading.error_lasts:
            raise BrokerError(
                f"Could not read the backlog of {self.name}: {reading.error}. The topic may have been made anew or "
                "truncated: reset the group's offsets, or use another group."
            )
        return reading

    def _commit(self, offsets: Mapping[int, int]) -> None:
        with closing(self._admin.client()) as client:

            def committed() -> bool:
                coordinator = client.coordinator(self.group)
                if groups.members(client, coordinator, self.group) == 0:
                    groups.commit(client, coordinator, self.group, self.name, offsets)
                return True

            wait_for(f"the first commit of {self.group}", committed, timeout=30)
