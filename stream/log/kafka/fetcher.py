"""The fetcher interface, which both Kafka clients implement, and its kafka-python implementation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from kafka import TopicPartition
from kafka.errors import KafkaError, LogTruncationError, OffsetOutOfRangeError

from unbait.stream.log.positions import RecordId

from .clients import create_consumer
from .topic import KafkaTopic, to_log_unavailable

MAX_FETCH_RECORDS = 20_000
MAX_PARTITION_FETCH_BYTES, MAX_FETCH_BYTES = 2 << 20, 8 << 20
MAX_FETCH_WAIT_MS = 200


@dataclass
class FetchResult:
    end: int = 0
    """The offset after the last record or transaction marker that was read."""
    leader_epoch: int = -1
    """The leader epoch of the last record; -1 if it is unknown."""
    values: list[bytes | None] = field(default_factory=list)
    """None for a tombstone."""
    timestamps: list[int] = field(default_factory=list)
    """In milliseconds, by the producer's clock."""
    offsets: list[int] = field(default_factory=list)

    @property
    def last_record(self) -> RecordId | None:
        if not self.offsets:
            return None
        return RecordId(self.offsets[-1], self.leader_epoch, max(self.timestamps[-1], 0))


class InvalidPosition(Exception):
    """A partition no longer has the requested offset, or has lost the record before it."""


class Fetcher(Protocol):
    """Returns only committed records. After any exception, the caller closes it and creates a new one."""

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Assign exactly the partitions of `offsets`, and seek each to its offset."""

    def fetch(self, timeout: float) -> dict[int, FetchResult]:
        """Return the next records by partition. Raises InvalidPosition or LogUnavailable."""

    def close(self) -> None: ...


class PythonFetcher:
    def __init__(self, topic: KafkaTopic) -> None:
        self._topic = topic
        options = {
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "auto_offset_reset": "none",
            "max_poll_records": MAX_FETCH_RECORDS,
            "max_partition_fetch_bytes": MAX_PARTITION_FETCH_BYTES,
            "fetch_max_bytes": MAX_FETCH_BYTES,
            "fetch_max_wait_ms": MAX_FETCH_WAIT_MS,
            "metrics_enabled": False,
        }
        try:
            self._consumer = create_consumer(options | topic.connection)
        except (KafkaError, OSError) as error:
            raise to_log_unavailable(topic, error) from error

    def seek(self, offsets: Mapping[int, int]) -> None:
        start_offsets = {
            TopicPartition(self._topic.name, partition): offset for partition, offset in offsets.items()
        }
        self._consumer.assign(list(start_offsets))
        for topic_partition, offset in start_offsets.items():
            self._consumer.seek(topic_partition, offset)

    def fetch(self, timeout: float) -> dict[int, FetchResult]:
        try:
            polled = self._consumer.poll(timeout_ms=int(timeout * 1000))
            ends = {
                topic_partition: self._consumer.position(topic_partition, timeout_ms=1000)
                for topic_partition in self._consumer.assignment()
            }
        except OffsetOutOfRangeError, LogTruncationError:
            raise InvalidPosition from None
        except (KafkaError, OSError) as error:
            raise to_log_unavailable(self._topic, error) from error
        fetched = {}
        for topic_partition, end in ends.items():
            records = polled.get(topic_partition, ())
            fetched[topic_partition.partition] = FetchResult(
                end,
                records[-1].leader_epoch if records else -1,
                [record.value for record in records],
                [record.timestamp for record in records],
                [record.offset for record in records],
            )
        return fetched

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)
