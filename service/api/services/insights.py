"""Caches the dashboard's pages and the analyses behind them, so that open pages share the work."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints
from unbait.service.serving.analytics.clickbait_page import ClickbaitPage, build_clickbait_page
from unbait.service.serving.analytics.feed_analysis import FeedAnalysis, analyze_feed, search_items
from unbait.service.serving.analytics.holdout_lift import HoldoutReport, measure_holdout_lift
from unbait.service.serving.analytics.item_story import ItemStoryPage, build_item_story_page
from unbait.service.serving.analytics.overview import build_overview_page
from unbait.service.serving.analytics.result_cache import ResultCache
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.state.serving_state import ServingState
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.repositories.editorial.overrides import NO_RULES
from unbait.stream.repositories.serving import item_time_series
from unbait.stream.storage.store import Store

from .lookups import get_item_row, get_state_with_feed
from .queries import QueryBuilder

_OVERVIEW_TTL_SECONDS = 0.5
# Under traffic, a result is cached for one second per this many items or facts, which bounds its cost.
_ITEMS_PER_TTL_SECOND = 20_000
_MAX_LIFT_TTL_SECONDS = 10
_FACTS_PER_TTL_SECOND = 50_000


class _AnalyzedState(NamedTuple):
    state: ServingState
    analysis: FeedAnalysis
    matching_rows: Ints | None


class InsightService:
    """It serves no list, and logs none."""

    def __init__(
        self,
        store: Store,
        synchronizer: StateSynchronizer,
        query_builder: QueryBuilder,
        half_life: float,
    ) -> None:
        """`half_life` is that of the decayed counts, in seconds."""
        self._store, self._synchronizer, self._query_builder = store, synchronizer, query_builder
        self._half_life = half_life
        self._pages = ResultCache(synchronizer, 256)
        self._analyses = ResultCache(synchronizer, 32)

    async def get_overview_page(self, feed: str, n: int, user: str, search_text: str) -> msgspec.Raw:
        """Return an encoded OverviewPage with `n` items a column, as `user` gets them."""
        query = await self._build_query(feed, n, user)
        state, analysis, matching_rows = await self._analyze_feed(
            feed, user if search_text else "", search_text
        )

        def encode_page() -> msgspec.Raw:
            page = build_overview_page(
                state, replace(query, now=self._store.clock()), analysis, matching_rows
            )
            return msgspec.Raw(msgspec.json.encode(page))

        return self._pages.get_or_compute((feed, n, user, search_text), encode_page, _OVERVIEW_TTL_SECONDS)

    async def get_item_story_page(self, feed: str, item_id: str, user: str) -> ItemStoryPage:
        """Return the page of `item_id`, with the debiased score that `user` gets, even if held out."""
        state = get_state_with_feed(self._synchronizer, feed)
        item_keys = state.catalog.keys[[get_item_row(state, item_id)]]
        points = await asyncio.to_thread(item_time_series.read_points, self._store, feed, item_keys)
        query = replace(await self._build_query(feed, None, user), by="score")
        # Users without a vector share one analysis.
        state, analysis, _ = await self._analyze_feed(
            feed, "" if state.get_user_vector(user) is None else user
        )
        query.now = self._store.clock()
        return build_item_story_page(state, query, analysis, get_item_row(state, item_id), points)

    async def get_clickbait_page(self, feed: str, n: int) -> ClickbaitPage:
        """Return the page of `feed`, with up to `n` items of each verdict."""
        state, analysis, _ = await self._analyze_feed(feed)
        build_page = partial(
            build_clickbait_page, state, RankingQuery(feed, self._store.clock()), analysis, n
        )
        return self._pages.get_or_compute((feed, n), build_page, len(state.catalog) // _ITEMS_PER_TTL_SECOND)

    async def get_holdout_report(self) -> HoldoutReport:
        """Return the cached lift. It is None during a Redis outage."""
        checkpoint = self._synchronizer.checkpoint
        share = checkpoint.settings.holdout.share
        if not share or self._synchronizer.outage_tracker.last_error:
            return HoldoutReport(share, None)
        measure = partial(measure_holdout_lift, self._store, share)
        ttl_seconds = (
            checkpoint.history.fact_count - checkpoint.settings.holdout.first_fact
        ) // _FACTS_PER_TTL_SECOND
        report = await self._analyses.get_or_compute_in_thread(
            "lift", measure, min(ttl_seconds, _MAX_LIFT_TTL_SECONDS)
        )
        return HoldoutReport(share, report.lift)

    async def _build_query(self, feed: str, n: int | None, user: str) -> RankingQuery:
        rules = get_state_with_feed(self._synchronizer, feed).rules.get(feed, NO_RULES)
        return await self._query_builder.build_query(feed, rules, n, user)

    async def _analyze_feed(self, feed: str, user: str = "", search_text: str = "") -> _AnalyzedState:
        """Return the current state, with its analysis and the rows that match `search_text`, if any."""
        state, now = get_state_with_feed(self._synchronizer, feed), self._store.clock()
        catalog, row_count = state.catalog, len(state.catalog)
        ttl_seconds = row_count // _ITEMS_PER_TTL_SECOND

        def analyze() -> FeedAnalysis:
            rows = np.flatnonzero(catalog.get_eligibility_mask(np.arange(row_count), feed, now))
            return analyze_feed(state, RankingQuery(feed, now, user=user), rows, self._half_life)

        analysis = await self._analyses.get_or_compute_in_thread((state, feed, user), analyze, ttl_seconds)
        matching_rows = None
        if search_text:
            search = partial(
                search_items, catalog.item_ids, catalog.field_columns.make_headline_lookup(), search_text
            )
            matching_rows = await self._analyses.get_or_compute_in_thread(
                (state, search_text), search, ttl_seconds
            )
        if state is not self._synchronizer.state:  # A full reload renumbers the rows.
            return await self._analyze_feed(feed, user, search_text)
        return _AnalyzedState(state, analysis, matching_rows)
