"""Keeps the serving state current with Redis. During an outage, the last state continues to be served."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from tenacity import retry, retry_if_result, wait_fixed

from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.runtime.retry import RETRY_DELAY_SECONDS, ErrorReporter
from unbait.stream.storage.change_feed import ChangeFeedReader, StateUpdate
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.store import Store

from .serving_state import ServingState, list_synchronized_tables

_MAX_POLL_SECONDS = 0.25
_FAST_REBUILD_SECONDS = 0.1
"""A rebuild that takes less than this is deferred only under traffic, and only while no request waits."""
# The delay between rebuilds, as a multiple of the last one's duration.
_EXPEDITED_DELAY_FACTOR = 1
_IDLE_DELAY_FACTOR = 2
_BUSY_DELAY_FACTOR = 20


class StateSynchronizer:
    def __init__(self, store: Store, options: RankingOptions, record_delay: Callable[[float], None]) -> None:
        """`record_delay` is called for each commit with the seconds from its arrival until it is served."""
        self._store, self._options, self._record_delay = store, options, record_delay
        self._change_feed = ChangeFeedReader(store, list_synchronized_tables)
        self._state = ServingState(options)
        self.checkpoint = Checkpoint()
        """The checkpoint that `state` reflects."""
        self.outage_tracker = ErrorReporter("synchronizing the serving state")
        self.generation = 0
        """Incremented whenever a ranking may have changed."""
        self.is_stopped = False
        self._changed = asyncio.Event()
        self._expediting_waiter_count = 0
        self._last_rebuild_end_time = self._last_rebuild_seconds = 0.0
        self._rebuild_count = 0

    @property
    def state(self) -> ServingState:
        """The current state, with expired items removed. A full reload replaces the object."""
        if self._state.expire_items(self._store.clock()):
            self._notify_waiters()
        return self._state

    async def run(self) -> None:
        """Synchronizes until cancelled, retrying after any error."""
        while True:
            await self._synchronize_with_retry()

    async def synchronize_once(self) -> None:
        """Waits briefly for changes in Redis, applies them, and rebuilds the rankers if that is due."""
        timeout = _MAX_POLL_SECONDS
        if self.state.stale_feeds:  # Traffic that pauses for this long counts as idle.
            timeout = min(0.02 + 4 * self._last_rebuild_seconds, timeout)
        reloaded_state = ServingState(self._options)
        update = await asyncio.to_thread(self._change_feed.poll_update, timeout, reloaded_state.preload_page)
        try:
            await self._apply_update(update, reloaded_state if update.is_full_reload else self._state)
        except Exception:
            self._change_feed.request_full_reload()  # The update may be partially applied.
            raise

    async def wait_until(
        self, condition: Callable[[], object], timeout_seconds: float | None, expedite_rebuild: bool = False
    ) -> bool:
        """Returns whether `condition`, tested after each change, became true within `timeout_seconds`.

        With `expedite_rebuild`, traffic does not defer rebuilds during the wait.
        """
        self._expediting_waiter_count += expedite_rebuild
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    while not condition() and not self.is_stopped:
                        await self._changed.wait()
        finally:
            self._expediting_waiter_count -= expedite_rebuild
        return bool(condition())

    async def wait_until_rebuilt(self, timeout_seconds: float) -> bool:
        """Returns whether the feed-wide averages caught up with the state within `timeout_seconds`."""
        rebuild_count = self._rebuild_count
        return await self.wait_until(
            lambda: not self._state.stale_feeds or self._rebuild_count > rebuild_count,
            timeout_seconds,
            expedite_rebuild=True,
        )

    def stop(self) -> None:
        """Ends every current and future `wait_until`."""
        self.is_stopped = True
        self._notify_waiters()

    @retry(retry=retry_if_result(bool), wait=wait_fixed(RETRY_DELAY_SECONDS))
    async def _synchronize_with_retry(self) -> str | None:
        """An attempt returns its error message, which triggers the retry."""
        with self.outage_tracker:
            await self.synchronize_once()
        return self.outage_tracker.last_error

    async def _apply_update(self, update: StateUpdate, state: ServingState) -> None:
        now, has_new_commits = self._store.clock(), update.checkpoint != self.checkpoint
        if update.is_full_reload:  # No request can see the new state yet.
            await asyncio.to_thread(state.apply_update, update, now)
        elif update.rows:
            state.apply_update(update, now)

        needs_rebuild = state.is_outdated(update.checkpoint) or (
            bool(state.stale_feeds) and self._is_rebuild_due(has_new_commits)
        )
        if needs_rebuild:
            start_time = time.monotonic()
            state.install_rankers(await asyncio.to_thread(state.rebuild_rankers, update, now))
            self._last_rebuild_end_time = time.monotonic()
            self._last_rebuild_seconds = self._last_rebuild_end_time - start_time
            self._rebuild_count += 1

        self._state, self.checkpoint = state, update.checkpoint
        for arrival_time in update.arrival_times:
            self._record_delay(max(self._store.clock() - arrival_time, 0))
        if has_new_commits or needs_rebuild:
            self._notify_waiters()

    def _is_rebuild_due(self, has_new_commits: bool) -> bool:
        is_expedited = self._expediting_waiter_count > 0
        if self._last_rebuild_seconds < _FAST_REBUILD_SECONDS and (is_expedited or not has_new_commits):
            return True
        if is_expedited:
            delay_factor = _EXPEDITED_DELAY_FACTOR
        else:
            delay_factor = _BUSY_DELAY_FACTOR if has_new_commits else _IDLE_DELAY_FACTOR
        return time.monotonic() >= self._last_rebuild_end_time + delay_factor * self._last_rebuild_seconds

    def _notify_waiters(self) -> None:
        self.generation += 1
        self._changed.set()
        self._changed = asyncio.Event()
