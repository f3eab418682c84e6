"""The consumer loop: requests a batch at the stored offsets, and commits it."""

import time

from unbait.stream.counting.batch import DecodedBatch

from .committer import BatchCommitter
from .offset_guard import get_positions
from .reader import BatchReader, BatchRequest

_READ_TIMEOUT_SECONDS = 0.25
_REFRESH_INTERVAL_SECONDS = 0.5
_MAX_BATCH_BYTES = 16 << 20
_MAX_BATCH_FACTS = 500_000
_FACTS_PER_EDIT = 10
"""A profile edit costs a commit about as much as this many facts."""


class Consumer:
    """Keeps no offsets of its own, so `process_batch` can fail at any point and be called again.

    It requests the next batch before it commits the current one. During a backlog, batches double in size,
    so that a popular item's row is read, written and replicated fewer times. After a failed or refused
    commit it restarts from the stored offsets with a small batch, because the size may have been the cause.
    """

    def __init__(self, reader: BatchReader, committer: BatchCommitter) -> None:
        self._reader, self._committer = reader, committer
        self._next_refresh_time = 0.0
        self._is_prefetching = False

    def process_batch(self, timeout: float = _READ_TIMEOUT_SECONDS) -> bool:
        """Count one batch. Returns False if no record arrived within `timeout` seconds."""
        reader, committer = self._reader, self._committer
        is_prefetched, self._is_prefetching = self._is_prefetching, False
        if time.monotonic() >= self._next_refresh_time:
            committer.refresh_state()
            reader.acknowledge_offsets(committer.checkpoint.log.offsets)
            self._next_refresh_time = time.monotonic() + _REFRESH_INTERVAL_SECONDS
        checkpoint = committer.checkpoint
        if not is_prefetched:
            reader.request_batch(BatchRequest(get_positions(checkpoint), checkpoint.feeds.names, timeout))
        if (batch := reader.receive_batch()) is None:
            return False
        next_offsets = get_positions(checkpoint) | batch.end_offsets
        reader.request_batch(BatchRequest(next_offsets, batch.feeds, timeout, _get_next_batch_bytes(batch)))
        self._is_prefetching = committer.commit_batch(batch)
        return True


def _get_next_batch_bytes(batch: DecodedBatch) -> int:
    """Long lists of short ids yield many facts per byte, so the number of facts is limited too."""
    fact_count = len(batch.raw_facts.facts) + _FACTS_PER_EDIT * len(batch.raw_facts.edits)
    bytes_at_fact_limit = batch.byte_count * _MAX_BATCH_FACTS // max(fact_count, 1)
    return min(2 * batch.byte_count, _MAX_BATCH_BYTES, bytes_at_fact_limit)
