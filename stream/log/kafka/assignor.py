"""Assigns a topic's partitions to the consumers of each installation separately.

Two installations may read one topic under the same group, such as the default. Each needs every partition.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolSubscription


class InstallationAssignor(RangePartitionAssignor):  # type: ignore[misc]
    def __init__(self, installation_id: bytes) -> None:
        self._installation_id = installation_id

    def metadata(self, topics: Iterable[str]) -> Any:
        """Subscribe to `topics`, with this installation's id as the user data."""
        return ConsumerProtocolSubscription(self.version, list(topics), self._installation_id)

    def assign(self, cluster: Any, members: Iterable[Any]) -> dict[str, Any]:
        """Distribute the partitions in `cluster` among the `members` of each installation."""
        installations = defaultdict(list)
        for member in members:
            installations[bytes(member.metadata.user_data or b"")].append(member)
        assignments: dict[str, Any] = {}
        for installation_members in installations.values():
            assignments |= RangePartitionAssignor.assign(cluster, installation_members)
        return assignments
