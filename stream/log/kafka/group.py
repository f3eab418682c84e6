"""Membership of the consumer group, which is used only for partition assignment. It fetches no records.

The offset guard makes it safe for two consumers to read one partition. A consumer therefore keeps
counting during a rebalance, and reads every partition until its first assignment.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import structlog
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from tenacity import RetryCallState, Retrying, sleep_using_event, wait_fixed

from .assignor import InstallationAssignor
from .clients import create_consumer
from .topic import KafkaTopic

logger = structlog.get_logger("unbait")
_POLL_TIMEOUT_MS = 500
_REBALANCE_TIMEOUT_SECONDS = 20
"""kafka-python can lose a join that outlasts one poll. After this timeout, the member rejoins."""


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Polls on a background thread. The listener callbacks run on the client's I/O thread."""

    def __init__(self, topic: KafkaTopic, group: str, get_installation_id: Callable[[], bytes]) -> None:
        self._topic, self._group, self._get_installation_id = topic, group, get_installation_id
        self.partitions: Collection[int] | None = None
        """The assigned partitions; None before the first assignment."""
        self.committed_offsets: Mapping[int, int] = {}
        """The offsets stored in Redis. They are committed to Kafka only for lag monitoring tools."""
        self._consumer: Any = None
        self._join_started_at: float | None = None
        self._logged_error_type: type | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._maintain_membership, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(3)

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        """Record the start of a rebalance. The `revoked` partitions are read until the next assignment."""
        self._join_started_at = self._join_started_at or time.monotonic()

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        """Record the `assigned` partitions, and pause them: this consumer fetches no records."""
        for topic_partition in assigned:
            self._consumer.seek(topic_partition, 0)
            self._consumer.pause(topic_partition)
        self.partitions = {topic_partition.partition for topic_partition in assigned}
        self._join_started_at = None

    def _maintain_membership(self) -> None:
        retrying = Retrying(
            wait=wait_fixed(1), sleep=sleep_using_event(self._stop), before_sleep=self._log_failure
        )
        retrying(self._join_and_poll)

    def _log_failure(self, state: RetryCallState) -> None:
        """Consecutive errors of the same type are logged once."""
        error = state.outcome.exception() if state.outcome else None
        if type(error) is not self._logged_error_type:
            logger.warning("joining the consumer group again", group=self._group, reason=repr(error))
        self._logged_error_type = type(error)

    def _join_and_poll(self) -> None:
        if self._stop.is_set():
            return
        options = {
            "group_id": self._group,
            "partition_assignment_strategy": [InstallationAssignor(self._get_installation_id())],
            "enable_auto_commit": False,
            "session_timeout_ms": 6000,
            "heartbeat_interval_ms": 1000,
            "max_poll_interval_ms": 15_000,
            "metadata_max_age_ms": 2000,
            "metrics_enabled": False,
        }
        self._consumer = create_consumer(options | self._topic.connection)
        self._join_started_at = time.monotonic()
        try:
            self._consumer.subscribe([self._topic.name], listener=self)
            self._consumer.partitions_for_topic(self._topic.name)  # Otherwise the first assignment is empty.
            while not self._stop.is_set():
                self._consumer.poll(_POLL_TIMEOUT_MS)
                if (join_started_at := self._join_started_at) is None:
                    self._commit_offsets()
                elif time.monotonic() > join_started_at + _REBALANCE_TIMEOUT_SECONDS:
                    raise TimeoutError(f"the rebalance did not finish within {_REBALANCE_TIMEOUT_SECONDS} s")
        finally:
            self._consumer.close(autocommit=False, timeout_ms=2000)

    def _commit_offsets(self) -> None:
        committed_offsets, assignment = self.committed_offsets, self.partitions or ()
        if offsets := {
            TopicPartition(self._topic.name, partition): OffsetAndMetadata(offset, "", -1)
            for partition, offset in committed_offsets.items()
            if partition in assignment
        }:
            self._consumer.commit_async(offsets)
