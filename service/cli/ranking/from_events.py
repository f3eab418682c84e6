"""Ranks a file's events, counted by the service's rules."""

import time
from collections.abc import Iterable
from itertools import batched
from typing import TYPE_CHECKING, Literal

import numpy as np

from unbait.scoring.ranking.baselines import BaselineOrder, rank_by_baseline
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.counting.item_totals import ItemTotals
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.schema import Event

from .file_ranking import FileRanking, choose_feed, compute_stats

if TYPE_CHECKING:
    from unbait.service.config.settings import Settings

_BATCH_EVENTS = 5000


def rank_events(
    events: Iterable[Event],
    feed: str | None,
    by: BaselineOrder | Literal["score"],
    limit: int | None,
    settings: Settings | None,
) -> FileRanking:
    """The best `limit` items of `feed`, or all. `settings` is None for the defaults."""
    interaction_types = settings.interaction_types if settings else InteractionTypes()
    aggregator = InMemoryAggregator(interaction_types, keep_facts=by == "score")
    totals, now = ItemTotals(), time.time()
    for batch in batched(events, _BATCH_EVENTS, strict=False):
        totals.add_facts(aggregator.add_events(batch, now))
    feed = choose_feed(feed, [aggregator.id_table[key] for key in totals.feeds])

    keys, sums = totals.pop_feed(hash_id(feed), np.fromiter(aggregator.items, np.uint64))
    is_candidate, stats = aggregator.get_candidate_mask(keys, feed, now), compute_stats(*sums)
    del sums
    if by == "score":
        from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions

        options = settings.ranking_options if settings else RankingOptions()
        _, counters = aggregator.compute_counters(feed, options.half_life)
        time_by_key = aggregator.compute_published_times()
        published = np.array([time_by_key.get(key, 0.0) for key in keys.tolist()])
        ranker = FeedRanker(keys, counters, None, is_candidate, None, options, published)
        top = ranker.select_top(limit or len(keys), None, None)
        order, scores = top.order, top.scores
    else:
        candidates = np.flatnonzero(is_candidate)
        order, scores = rank_by_baseline(
            stats if is_candidate.all() else stats[candidates], by, candidates, limit
        )
        order = candidates[order]
    return FileRanking(stats, order, scores, lambda indexes: aggregator.id_table.get_ids(keys[indexes]))
