"""Caches the results that many dashboard pages or streams request, so that each is computed once."""

import asyncio
import time
import weakref
from collections.abc import Callable, Hashable
from typing import NamedTuple, cast

from cachetools import TTLCache

from unbait.service.serving.state.serving_state import ServingState
from unbait.service.serving.state.synchronizer import StateSynchronizer

_TTL_SECONDS = 60
_TIMER_SLACK_SECONDS = 0.1
"""An event loop timer can fire slightly early."""


class _CacheEntry(NamedTuple):
    """A value, with the state as of the start of its computation."""

    value: object
    generation: int
    revision: object
    start_time: float
    state: weakref.ref[ServingState]
    """After a full reload, the new state has different rows and may lack the feed."""


class ResultCache:
    """An entry is fresh while the state is unchanged, and for `max_age_seconds` in any case."""

    def __init__(self, synchronizer: StateSynchronizer, max_entries: int) -> None:
        self._synchronizer = synchronizer
        self._entries: TTLCache[Hashable, _CacheEntry] = TTLCache(max_entries, _TTL_SECONDS)
        self._running_tasks: dict[Hashable, asyncio.Task[_CacheEntry]] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T], max_age_seconds: float) -> T:
        """Returns the fresh value for `key`, or calls `compute`.

        The value may list items: it is recomputed as soon as any item becomes ineligible, whatever its age.
        """
        entry = self._entries.get(key)
        revision = self._synchronizer.state.revision
        if not (entry and entry.revision is revision and self._is_fresh(entry, max_age_seconds)):
            entry = self._store_entry(key, self._start_entry()._replace(value=compute()))
        return cast(T, entry.value)

    async def get_or_compute_in_thread[T](
        self, key: Hashable, compute: Callable[[], T], max_age_seconds: float
    ) -> T:
        """Returns the value for `key`, running `compute` on a worker thread that concurrent callers share.

        If `max_age_seconds` is not 0, a stale value is returned while the next is computed, so the caller
        must filter out ineligible items.
        """
        entry, required_generation = self._entries.get(key), self._synchronizer.generation
        if entry and entry.state() is not self._synchronizer.state:
            entry = None
        if entry and max_age_seconds:
            if not self._is_fresh(entry, max_age_seconds):
                self._get_or_start_task(key, compute)
            return cast(T, entry.value)
        while not entry or (entry.generation < required_generation and not max_age_seconds):
            entry = await asyncio.shield(self._get_or_start_task(key, compute))
        return cast(T, entry.value)

    def _get_or_start_task(self, key: Hashable, compute: Callable[[], object]) -> asyncio.Task[_CacheEntry]:
        async def compute_entry() -> _CacheEntry:
            try:
                entry = self._start_entry()
                return self._store_entry(key, entry._replace(value=await asyncio.to_thread(compute)))
            finally:
                del self._running_tasks[key]

        if key not in self._running_tasks:
            self._running_tasks[key] = asyncio.create_task(compute_entry())
        return self._running_tasks[key]

    def _start_entry(self) -> _CacheEntry:
        state = self._synchronizer.state
        generation = self._synchronizer.generation
        return _CacheEntry(None, generation, state.revision, time.monotonic(), weakref.ref(state))

    def _is_fresh(self, entry: _CacheEntry, max_age_seconds: float) -> bool:
        is_unchanged = entry.generation == self._synchronizer.generation
        return is_unchanged or time.monotonic() < entry.start_time + max_age_seconds

    def _store_entry(self, key: Hashable, entry: _CacheEntry) -> _CacheEntry:
        self._entries[key] = entry
        # TTLCache frees entries only on a write, and an idle one may keep a replaced state in memory.
        asyncio.get_running_loop().call_later(_TTL_SECONDS + _TIMER_SLACK_SECONDS, self._entries.expire)
        return entry
