"""Appends points to the time series of the items that get traffic. Only the lease holder does so."""

import asyncio
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from unbait.scoring.arrays import Ints, Records, ensure_capacity
from unbait.service.runtime.retry import TRANSIENT_ERRORS, ErrorReporter
from unbait.service.serving.ranking.query import RankingOrder, RankingQuery
from unbait.service.serving.ranking.retrieval import retrieve_top_rows
from unbait.service.serving.ranking.scoring import score_rows
from unbait.service.serving.state.serving_state import ServingState
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.repositories.serving.item_time_series import POINT_DTYPE, append_points
from unbait.stream.storage.keys import TIME_SERIES_LEASE
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

MAX_RECORDED_RANK = 200
_INTERVAL_SECONDS = 2
_LEASE_SECONDS = 30
_IDLE_TO_WORK_RATIO = 100
"""After each feed, the task sleeps this many times as long as it worked, up to _INTERVAL_SECONDS."""
_MAX_ITEMS_PER_BATCH = 200
_RANK_FIELDS: dict[RankingOrder, str] = {"score": "place", "ctr": "ctr_place"}


class ItemTimeSeriesRecorder:
    def __init__(self, store: Store, synchronizer: StateSynchronizer) -> None:
        self._store, self._synchronizer = store, synchronizer
        self._lease = Lease(store, TIME_SERIES_LEASE, _LEASE_SECONDS)
        self._recorded_generation = -1
        self._recorded_event_counts: WeakKeyDictionary[ServingState, dict[str, Ints]] = WeakKeyDictionary()
        """For the current state, by feed and row, the event count at the last point."""

    async def run(self) -> None:
        """Records points until cancelled."""
        error_reporter = ErrorReporter("recording item time series")
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            with error_reporter:
                has_changes = self._recorded_generation != self._synchronizer.generation
                if has_changes and await asyncio.to_thread(self._lease.acquire_or_renew):
                    await self._record_feeds()

    def close(self) -> None:
        with suppress(*TRANSIENT_ERRORS):
            self._lease.release()

    async def _record_feeds(self) -> None:
        self._recorded_generation = self._synchronizer.generation
        for feed in list(self._synchronizer.state.rankers):
            start_time = time.monotonic()
            if await self._record_batch(feed):
                self._recorded_generation = -1  # More items may be pending.
                work_seconds = time.monotonic() - start_time
                await asyncio.sleep(min(work_seconds * _IDLE_TO_WORK_RATIO, _INTERVAL_SECONDS))
                await asyncio.to_thread(self._lease.acquire_or_renew)

    async def _record_batch(self, feed: str) -> bool:
        """Records the items with the most events since their last point. Returns whether there were any."""
        state = self._synchronizer.state
        if feed not in state.rankers:
            return False
        counts = state.feeds[feed].raw_counts[: len(state.catalog)]
        event_counts = counts["exposures"] + counts["clicks"] + counts["satisfied"]
        counts_by_feed = self._recorded_event_counts.setdefault(state, {})
        recorded_counts = ensure_capacity(counts_by_feed.get(feed, event_counts[:0]), len(event_counts))
        counts_by_feed[feed] = recorded_counts
        deltas = np.abs(event_counts - recorded_counts[: len(event_counts)])
        rows = np.flatnonzero(deltas)
        if not len(rows):
            return False
        if len(rows) > _MAX_ITEMS_PER_BATCH:
            rows = rows[np.argpartition(-deltas[rows], _MAX_ITEMS_PER_BATCH)[:_MAX_ITEMS_PER_BATCH]]

        points = _build_points(state, feed, rows, self._store.clock())
        await asyncio.to_thread(
            append_points, self._store, self._lease, feed, state.catalog.keys[rows], points
        )
        recorded_counts[rows] = event_counts[rows]
        return True


def _build_points(state: ServingState, feed: str, rows: Ints, now: float) -> Records:
    points = np.zeros(len(rows), POINT_DTYPE)
    points["time"] = now
    for field in ("exposures", "clicks", "satisfied"):
        points[field] = state.feeds[feed].raw_counts[field][rows]
    scored = score_rows(state, RankingQuery(feed, now), rows)
    points["score"][scored.order] = scored.scores
    for by, field in _RANK_FIELDS.items():
        top = retrieve_top_rows(state, RankingQuery(feed, now, by=by), MAX_RECORDED_RANK)
        rank_by_row = {row: rank for rank, row in enumerate(top.order.tolist(), 1)}
        points[field] = [rank_by_row.get(row, 0) for row in rows.tolist()]
    return points
