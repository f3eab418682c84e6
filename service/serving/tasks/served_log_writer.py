"""Writes each served list to the served log, in batches and off the request's critical path."""

import asyncio
from collections.abc import Iterator

from unbait.service.runtime.retry import ErrorReporter
from unbait.service.serving.ranking.query import MAX_LOGGED_ITEMS, RankedList
from unbait.stream.repositories.serving import served_lists
from unbait.stream.repositories.serving.served_lists import ServedListHeader
from unbait.stream.storage.store import Store

_MAX_PENDING_LISTS = 5000
_FLUSH_INTERVAL_SECONDS = 0.02
"""A longer interval makes each write large enough to delay requests."""


class ServedLogWriter:
    def __init__(self, store: Store, retention_seconds: float) -> None:
        self._store, self._retention_seconds = store, retention_seconds
        self._pending_records: list[bytes] = []
        self._error_reporter = ErrorReporter("logging served lists")
        self.dropped_count = 0
        """The lists lost to a full queue or a failed write."""

    def enqueue_list(self, header: ServedListHeader, ranked: RankedList) -> None:
        """Queues `ranked`. It is encoded right after the reply, while it is still in the CPU cache."""
        asyncio.get_running_loop().call_soon(self._encode_list, header, ranked)

    async def run(self) -> None:
        """Flushes the queue periodically, until cancelled."""
        while True:
            await asyncio.sleep(_FLUSH_INTERVAL_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Writes the queued lists. If the write fails, they are dropped."""
        await asyncio.sleep(0)  # Lets a scheduled `_encode_list` run first.
        records, self._pending_records = self._pending_records, []
        if not records:
            return
        with self._error_reporter:
            await asyncio.to_thread(
                served_lists.append_served_lists, self._store, records, self._retention_seconds
            )
        if self._error_reporter.last_error:
            self.dropped_count += len(records)

    def read_json_lines(self) -> Iterator[bytes]:
        """Yields the log as chunks of JSON Lines, oldest first. It blocks on Redis."""
        return served_lists.read_json_lines(self._store)

    def _encode_list(self, header: ServedListHeader, ranked: RankedList) -> None:
        if len(self._pending_records) >= _MAX_PENDING_LISTS:
            self.dropped_count += 1
            return
        item_ids = ranked.item_ids[:MAX_LOGGED_ITEMS]
        self._pending_records.append(
            served_lists.encode_served_list(header, item_ids, ranked.propensity_source)
        )
