"""Administrative requests to a Kafka cluster."""

import secrets
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from .... import arguments as check
from ....errors import BrokerError
from ....waiting import wait_for
from ...node import BaseCluster, Node
from ...topology import name_taken
from . import groups
from .client import KafkaClient, expect_ok, metadata_request, partitions_of
from .library import DeleteGroupsRequest, DeleteRecordsRequest, LeaveGroupRequest, errors
from .servers import Servers


@dataclass
class KafkaAdmin:
    cluster: BaseCluster
    servers: Servers
    ids: list[int]  # of the brokers, in the order of the cluster's nodes
    named_groups: set[str] = field(default_factory=set)  # those whose names the harness chose

    def node_with_id(self, broker_id: int) -> Node:
        return self.cluster.nodes[self.ids.index(broker_id)]

    def new_group(self, topic: str, group: str | None) -> str:
        """Names a group for this test. The default name is unique, so that no other test's member can hold it up."""
        name = f"{topic}-{secrets.token_hex(3)}" if group is None else check.text("group", group)
        if group is not None and self.cluster.shape.foreign:
            with closing(self.client()) as client:
                # In a list, since wait_for would take the id 0 for no answer.
                (coordinator,) = wait_for("the group's coordinator", lambda: [client.coordinator(name)], timeout=30)
                if groups.members(client, coordinator, name) != 0 or groups.has_commits(client, coordinator, name):
                    raise name_taken(name, "group")
        if group is None:
            self.named_groups.add(name)
        self.cluster.cleanup.callback(self.remove_group, name)
        return name

    def client(self, timeout: float = 2.0) -> KafkaClient:
        return KafkaClient(self.servers, "queuelag-admin", timeout)

    def administer(self, request: Any) -> Any:
        """Send a request that any broker passes on to the controller."""
        with closing(self.client()) as quick:

            def answering() -> list[Any]:
                node = quick.next_node()
                return [node] if quick.ask(node, metadata_request([])) else []

            (node,) = wait_for("a broker to answer", answering, timeout=15)
        with closing(self.client(timeout=30)) as client:
            return client.ask(node, request)

    def remove_group(self, group: str) -> None:
        self.remove_members(group)
        with closing(self.client()) as client, suppress(BrokerError):
            client.ask(client.coordinator(group), DeleteGroupsRequest(groups_names=[group]))

    def remove_members(self, group: str) -> None:
        """Removes a group's members, such as those that ended without leaving it, unless others use the cluster."""
        with closing(self.client()) as client, suppress(BrokerError):
            coordinator = client.coordinator(group)
            if not self.cluster.shape.foreign and (members := groups.describe(client, coordinator, group).members):
                leaving = [LeaveGroupRequest.MemberIdentity(member_id=member.member_id) for member in members]
                client.ask(coordinator, LeaveGroupRequest(group_id=group, members=leaving, min_version=3))

    def delete_records(self, topic: str) -> None:
        """Deletes all records of a topic, unless it is compacted."""
        entry = DeleteRecordsRequest.DeleteRecordsTopic
        with closing(self.client(timeout=15)) as client:

            def deleted() -> bool:
                for partition in partitions_of(client.metadata([topic])):
                    whole = entry.DeleteRecordsPartition(partition_index=partition.partition_index, offset=-1)
                    request = DeleteRecordsRequest(topics=[entry(name=topic, partitions=[whole])], timeout_ms=10_000)
                    code = client.ask(partition.leader_id, request).topics[0].partitions[0].error_code
                    if code != errors.PolicyViolationError.errno:
                        expect_ok(code, f"deleting the records of {topic}")
                return True

            wait_for(f"the records of {topic} to be deleted", deleted, timeout=30)
