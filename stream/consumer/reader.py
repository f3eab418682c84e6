"""Reads and decodes batches from the log. It needs no shared state, so it can run in another process."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

import structlog

from unbait.stream.counting.batch import DecodedBatch, MapFunction, decode_batch
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.log.interface import EventLog, LogUnavailable, Offsets, PartitionBatch

logger = structlog.get_logger("unbait")

_BACKLOG_THRESHOLD_BYTES = 1 << 20
"""A read that returns this much has probably left more records in the log."""
_BACKLOG_READ_TIMEOUT_SECONDS = 0.02
_THROTTLE_THRESHOLD_BYTES = 64 << 10
_THROTTLE_INTERVAL_SECONDS = 0.04
"""The minimum interval between batches over the threshold, or their fixed costs would use every core."""


class BatchRequest(NamedTuple):
    offsets: Offsets
    feeds: list[str]
    """The feeds that exist at `offsets`."""
    timeout: float
    """Seconds to wait if there are no records."""
    max_bytes: int = 0
    """During a backlog, reading continues until the batch has this size."""


class BatchReader(Protocol):
    def request_batch(self, request: BatchRequest) -> None:
        """Reading may start at once. An earlier request whose batch was not received is cancelled."""

    def receive_batch(self) -> DecodedBatch | None:
        """The batch for the last request, or None if there were no records. Raises LogUnavailable."""

    def acknowledge_offsets(self, offsets: Offsets) -> None:
        """See `EventLog.acknowledge`."""

    def close(self) -> None: ...


class LogReader:
    """A BatchReader that reads in `receive_batch`, on the caller's thread.

    Only a backlog is decoded through `parallel_map`.
    """

    def __init__(
        self,
        log: EventLog,
        interaction_types: InteractionTypes,
        max_feeds: int,
        parallel_map: MapFunction = map,
    ) -> None:
        self._log, self._interaction_types = log, interaction_types
        self._max_feeds, self._parallel_map = max_feeds, parallel_map
        self._next_read_time = 0.0

    def request_batch(self, request: BatchRequest) -> None:
        self._request = request

    def receive_batch(self) -> DecodedBatch | None:
        time.sleep(max(self._next_read_time - time.monotonic(), 0))
        request, start_time = self._request, time.monotonic()
        if not (first_batches := self._log.read(request.offsets, request.timeout)):
            return None
        decode_arguments = self._interaction_types, request.feeds, self._max_feeds
        map_function = self._parallel_map if _is_backlog(first_batches) else map
        batch = decode_batch(self._read_backlog(first_batches, request), *decode_arguments, map_function)
        if len(batch.feeds) > max(self._max_feeds, len(request.feeds)):
            # Chunks decoded in parallel exceeded `max_feeds` together. Only log order tells which to admit.
            batch = decode_batch(first_batches, *decode_arguments)
        is_throttled = batch.byte_count >= _THROTTLE_THRESHOLD_BYTES
        self._next_read_time = start_time + _THROTTLE_INTERVAL_SECONDS * is_throttled
        return batch

    def acknowledge_offsets(self, offsets: Offsets) -> None:
        self._log.acknowledge(offsets)

    def close(self) -> None:
        self._log.close()

    def _read_backlog(self, batches: list[PartitionBatch], request: BatchRequest) -> Iterator[PartitionBatch]:
        """Yield `batches`, then read on while a backlog lasts, up to `request.max_bytes`."""
        offsets, remaining_bytes = dict(request.offsets), request.max_bytes
        with suppress(LogUnavailable):  # The records read so far are counted. The next read raises again.
            while True:
                for batch in batches:
                    _log_data_loss(batch)
                    offsets[batch.partition] = batch.end
                    yield batch
                remaining_bytes -= sum(batch.size_bytes for batch in batches)
                if remaining_bytes <= 0 or not _is_backlog(batches):
                    return
                batches = self._log.read(offsets, _BACKLOG_READ_TIMEOUT_SECONDS)


def _is_backlog(batches: list[PartitionBatch]) -> bool:
    return sum(batch.size_bytes for batch in batches) >= _BACKLOG_THRESHOLD_BYTES


def _log_data_loss(batch: PartitionBatch) -> None:
    if batch.missed_count:
        logger.error(
            "the log dropped records before they were counted", missed=batch.missed_count, at=batch.partition
        )
    if batch.truncated_count:
        logger.error(
            "a partition lost records that were already counted; resuming at the divergence",
            truncated=batch.truncated_count,
            at=batch.partition,
            offset=int(batch.end),
        )
