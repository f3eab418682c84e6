"""Stores the feed of each served ranking whose id does not encode it. Concurrent requests share a write."""

import asyncio
from contextlib import suppress

from unbait.service.runtime.retry import RETRY_DELAY_SECONDS, ErrorReporter
from unbait.stream.repositories.counts.routing import store_ranking_feeds
from unbait.stream.storage.store import Store

_MAX_PENDING_IDS = 50_000
_WRITE_TIMEOUT_SECONDS = 1


class RankingFeedWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._error_reporter = ErrorReporter("storing the feeds of ranking ids")
        self._pending_feeds: dict[str, str] = {}
        self._has_pending, self._write_attempted = asyncio.Event(), asyncio.Event()
        self._is_unreachable = False

    async def store_feed(self, ranking_id: str, feed: str) -> None:
        """Returns once Redis maps `ranking_id` to `feed`, so that no event for it can arrive earlier.

        During an outage, it only queues the mapping.
        """
        if len(self._pending_feeds) < _MAX_PENDING_IDS:
            self._pending_feeds[ranking_id] = feed
            self._has_pending.set()
        if not self._is_unreachable:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._write_attempted.wait(), _WRITE_TIMEOUT_SECONDS)
                return
            self._is_unreachable = True

    async def run(self) -> None:
        """Writes the pending ids in batches until cancelled. A failed batch is merged into the next."""
        # Not tenacity: requests wait for each write, and its wrapper adds about 80 µs of CPU time to one.
        while await self._has_pending.wait():
            self._has_pending.clear()
            batch, self._pending_feeds = self._pending_feeds, {}
            write_attempted, self._write_attempted = self._write_attempted, asyncio.Event()
            with self._error_reporter:
                await asyncio.to_thread(store_ranking_feeds, self._store, batch)
            write_attempted.set()
            self._is_unreachable = bool(self._error_reporter.last_error)
            if self._is_unreachable:
                self._pending_feeds = batch | self._pending_feeds if len(batch) < _MAX_PENDING_IDS else batch
                self._has_pending.set()
                await asyncio.sleep(RETRY_DELAY_SECONDS)
