"""Writes to a Kafka topic within its size limit, and reports exactly which records the broker rejects."""

import secrets
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka.errors import MessageSizeTooLargeError, RecordListTooLargeError, UnknownError
from kafka.record.default_records import DefaultRecordBatchBuilder

from .clients import create_producer

REQUEST_TIMEOUT_MS = 5000
_WRITE_TIMEOUT_SECONDS = 3 * REQUEST_TIMEOUT_MS / 1000
_MAX_BATCH_BYTES = 512 << 10
_DEFAULT_MESSAGE_BYTES = 1 << 20
_BATCH_OVERHEAD_BYTES = 128

KeyedRecord = tuple[bytes | None, bytes | None]
"""A key and a value. A value of None is a tombstone."""


class TopicWriter:
    """Concurrent writes use separate producers, because one rejection fails all of a producer's batches."""

    def __init__(
        self, topic: str, connection: Mapping[str, Any], get_configs: Callable[[], Mapping[str, str]]
    ) -> None:
        self._topic, self._connection, self._get_configs = topic, connection, get_configs
        self._configs: Mapping[str, str] | None = None
        self._idle_producers: deque[Any] = deque()

    def write(self, records: Sequence[KeyedRecord], partition: int | None) -> tuple[int, dict[int, str]]:
        """Returns the offset after the last stored record, and the rejection reasons by record index."""
        max_value_bytes = max((len(value or b"") for _, value in records), default=0)
        configs = self._configs
        if configs is None or max_value_bytes + _BATCH_OVERHEAD_BYTES > _get_size_limit(configs):
            configs = self._configs = self._get_configs()  # The limit may have been raised.
        limit = _get_size_limit(configs)
        if "compact" in configs.get("cleanup.policy", "compact"):
            # A compacted topic requires keys. Unique ones keep compaction from removing events.
            records = [(secrets.token_bytes(16) if key is None else key, value) for key, value in records]

        reasons = {
            index: self._format_reason(record, limit)
            for index, record in enumerate(records)
            if _exceeds_limit(record, limit)
        }
        pending, end = [index for index in range(len(records)) if index not in reasons], 0
        while pending:
            offsets, rejected_index = self._send_records(
                [records[index] for index in pending], partition, limit
            )
            end = max(end, max(offsets.values(), default=-1) + 1)
            if rejected_index is not None:  # This user cannot read the limit, or it was just lowered.
                reasons[pending[rejected_index]] = self._format_reason(records[pending[rejected_index]], None)
            pending = [
                index
                for sent_index, index in enumerate(pending)
                if sent_index not in offsets and sent_index != rejected_index
            ]
        return end, dict(sorted(reasons.items()))

    def close(self) -> None:
        self._configs = None
        with suppress(IndexError):
            while True:
                self._idle_producers.pop().close(timeout=0)

    def _send_records(
        self, records: Sequence[KeyedRecord], partition: int | None, limit: int
    ) -> tuple[dict[int, int], int | None]:
        """Returns the stored records' offsets by index, and the index of the rejected record, if any."""
        try:
            producer = self._idle_producers.pop()
        except IndexError:
            producer = self._create_producer(limit)
        offsets: dict[int, int] = {}
        try:
            futures = [producer.send(self._topic, value, key, partition=partition) for key, value in records]
            with suppress(UnknownError):  # Raised if the client splits a batch. Its futures still complete.
                producer.flush(_WRITE_TIMEOUT_SECONDS)
            failed_indexes = []
            for index, future in enumerate(futures):
                try:
                    offsets[index] = future.get(_WRITE_TIMEOUT_SECONDS).offset
                except MessageSizeTooLargeError, RecordListTooLargeError:
                    failed_indexes.append(index)
            # The producer aborts its unsent batches with the same error. Within a partition they come later.
            candidates = failed_indexes if partition is None else failed_indexes[:1]
            return offsets, max(candidates, key=lambda index: len(records[index][1] or b""), default=None)
        finally:
            if len(offsets) == len(records):
                self._idle_producers.append(producer)
            else:
                self._discard_producer(producer)

    def _discard_producer(self, producer: Any) -> None:
        """The idle producers and the cached configs are likely stale too."""
        producer.close(timeout=0)
        self.close()

    def _create_producer(self, limit: int) -> Any:
        options = {
            "batch_size": min(limit, _MAX_BATCH_BYTES),
            "linger_ms": 100,  # `flush` ends the wait.
            "compression_type": "lz4",
            "max_block_ms": REQUEST_TIMEOUT_MS,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            "delivery_timeout_ms": 2 * REQUEST_TIMEOUT_MS,
            "metrics_enabled": False,
        }
        return create_producer(options | dict(self._connection))

    def _format_reason(self, record: KeyedRecord, limit: int | None) -> str:
        size = len(record[1] or b"")
        setting = f"max.message.bytes={limit}" if limit else "max.message.bytes"
        return f"the record is {size:,} bytes, over {setting} of the Kafka topic {self._topic}"


def _get_size_limit(configs: Mapping[str, str]) -> int:
    return int(configs.get("max.message.bytes", _DEFAULT_MESSAGE_BYTES))


def _exceeds_limit(record: KeyedRecord, limit: int) -> bool:
    """The broker applies the limit to the compressed batch. The client sends no record over its default."""
    key, value = record
    size = len(key or b"") + len(value or b"") + _BATCH_OVERHEAD_BYTES
    if size > _DEFAULT_MESSAGE_BYTES or size <= limit:
        return size > _DEFAULT_MESSAGE_BYTES
    batch = DefaultRecordBatchBuilder(2, DefaultRecordBatchBuilder.CODEC_LZ4, False, -1, -1, -1, size)
    batch.append(0, None, key, value, [])
    return len(batch.build()) > limit
