"""A Kafka topic: its metadata, its boundary offsets, and writes to it."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import structlog
from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, TopicAlreadyExistsError, UnknownTopicOrPartitionError, for_code
from kafka.protocol.consumer import OffsetForLeaderEpochRequest

from unbait.stream.log.interface import LogUnavailable, RecordsRejected

from .writer import REQUEST_TIMEOUT_MS, KeyedRecord, TopicWriter

logger = structlog.get_logger("unbait")
_CLIENT_ERRORS = (KafkaError, OSError, RuntimeError)
"""A client raises RuntimeError after another thread has closed it."""


class PartitionLeader(NamedTuple):
    node: int
    """-1 while the partition is offline."""
    epoch: int


class TopicMetadata(NamedTuple):
    identity: str
    """The topic's name and id. It changes when the topic is recreated."""
    leaders: dict[int, PartitionLeader]
    """By partition."""


class KafkaTopic:
    """Connects lazily, and reconnects after a failure. Every method can raise LogUnavailable."""

    def __init__(
        self, name: str, connection: Mapping[str, Any], configs: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.connection = {"bootstrap_timeout_ms": 2000, "reconnect_backoff_max_ms": 1000, **connection}
        self._configs = dict(configs or {})
        self._may_create = True
        self._lock = threading.Lock()
        self._admin_client: Any = None
        self._writer = TopicWriter(name, self.connection, self._get_configs)

    def describe(self) -> tuple[str, list[int]]:
        """Return the topic's identity and its partition numbers."""
        identity, leaders = self.get_metadata()
        return identity, sorted(leaders)

    def get_metadata(self) -> TopicMetadata:
        """Creates the topic if it is missing on first use. A topic that is deleted later is not recreated."""
        with self._use_admin_client() as admin:
            [topic] = admin.describe_topics([self.name])
            if topic["error_code"] == UnknownTopicOrPartitionError.errno and self._may_create:
                try:
                    admin.create_topics({self.name: {"configs": self._configs}})
                    logger.info("created the topic", topic=self.name)
                except TopicAlreadyExistsError:
                    pass
                admin.wait_for_topics([self.name])
                [topic] = admin.describe_topics([self.name])
            if topic["error_code"]:
                raise for_code(topic["error_code"])(self.name)
        self._may_create = False
        leaders = {
            partition["partition_index"]: PartitionLeader(
                partition["leader_id"], partition.get("leader_epoch", -1)
            )
            for partition in topic["partitions"]
        }
        return TopicMetadata(f"{self.name}@{topic.get('topic_id')}", leaders)

    def get_beginning_offsets(self, partitions: Iterable[int]) -> dict[int, int]:
        """Return the oldest retained offset of each of `partitions`."""
        return self._list_offsets(partitions, OffsetSpec.EARLIEST)

    def get_end_offsets(self, partitions: Iterable[int]) -> dict[int, int]:
        """Return each partition's last stable offset, which excludes open transactions."""
        return self._list_offsets(partitions, OffsetSpec.LATEST)

    def get_high_watermarks(self, partitions: Iterable[int]) -> dict[int, int]:
        """Return each partition's end offset, including open transactions."""
        return self._list_offsets(partitions, OffsetSpec.LATEST, IsolationLevel.READ_UNCOMMITTED)

    def find_offset(self, partition: int, timestamp_ms: int) -> int | None:
        """Return the offset of the first record at or after `timestamp_ms`, or None if there is none."""
        offset = self._list_offsets([partition], timestamp_ms)[partition]
        return offset if offset >= 0 else None

    def get_epoch_end(self, partition: int, leader: PartitionLeader, epoch: int) -> int | None:
        """Return the start offset of the first leader epoch after `epoch`, or None if it is unknown."""
        request_topic = OffsetForLeaderEpochRequest.OffsetForLeaderTopic
        query = request_topic.OffsetForLeaderPartition(
            partition=partition, current_leader_epoch=leader.epoch, leader_epoch=epoch
        )
        request = OffsetForLeaderEpochRequest(
            replica_id=-1, topics=[request_topic(topic=self.name, partitions=[query])]
        )
        with self._use_admin_client() as admin:
            manager = admin._manager  # The admin client has no method for this request.

            async def send_request() -> Any:
                return await manager.send(request, node_id=leader.node)

            result = manager.run(send_request).topics[0].partitions[0]
            if result.error_code:
                raise for_code(result.error_code)(self.name)
        return int(result.end_offset) if result.end_offset >= 0 else None

    def write(self, records: Iterable[KeyedRecord], partition: int | None = None) -> int:
        """Send `records`, and wait for all in-sync replicas. Returns the offset after the last record.

        Raises RecordsRejected, whose `offsets` hold that offset under the topic's name.
        """
        try:
            end, reasons = self._writer.write(list(records), partition)
        except _CLIENT_ERRORS as error:
            raise to_log_unavailable(self, error) from error
        if reasons:
            raise RecordsRejected(reasons, {self.name: end} if end else {})
        return end

    def close(self) -> None:
        self._writer.close()
        self._close_admin_client(self._admin_client)

    def _list_offsets(
        self, partitions: Iterable[int], spec: int, isolation: int = IsolationLevel.READ_COMMITTED
    ) -> dict[int, int]:
        specs = {TopicPartition(self.name, partition): spec for partition in partitions}
        with self._use_admin_client() as admin:
            results = admin.list_partition_offsets(specs, isolation, REQUEST_TIMEOUT_MS)
        return {key.partition: result.offset for key, result in results.items()}

    def _get_configs(self) -> dict[str, str]:
        """Empty if this user lacks the DescribeConfigs ACL."""
        with self._use_admin_client() as admin:
            resources = admin.describe_configs([ConfigResource("topic", self.name)], config_filter="all")
        return {name: config["value"] for name, config in resources["topic"][self.name].items()}

    @contextmanager
    def _use_admin_client(self) -> Iterator[Any]:
        client = self._admin_client
        try:
            if client is None:
                created = KafkaAdminClient(**{"request_timeout_ms": REQUEST_TIMEOUT_MS} | self.connection)
                with self._lock:
                    client = self._admin_client = self._admin_client or created
                if client is not created:
                    created.close()
            yield client
        except _CLIENT_ERRORS as error:
            self._close_admin_client(client)
            raise to_log_unavailable(self, error) from error

    def _close_admin_client(self, client: Any) -> None:
        with self._lock:
            if client is None or client is not self._admin_client:
                return
            self._admin_client = None
        client.close()


def to_log_unavailable(topic: KafkaTopic, error: Exception) -> LogUnavailable:
    """Wrap the client's `error`, with the address and name of `topic`."""
    return LogUnavailable(f"Kafka at {topic.connection['bootstrap_servers']}, topic {topic.name}: {error!r}")
