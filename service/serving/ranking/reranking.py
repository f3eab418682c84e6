"""The re-ranking stage: applies boosts, then diversity caps, then pins."""

from functools import partial

import numpy as np

from unbait.scoring.arrays import Ints
from unbait.scoring.ranking.thompson_sampling import ScoredOrder
from unbait.service.serving.state.serving_state import ServingState

from . import boosts, caps, pins
from .propensities import compute_reranked_propensities
from .query import RankedList, RankingQuery


def rerank_candidates(
    state: ServingState, query: RankingQuery, item_ids: list[str], rows: Ints, scored: ScoredOrder
) -> RankedList:
    """Returns at most `query.n` candidates to serve. `scored.order` indexes `item_ids` and `rows`."""
    if not query.needs_reranking:
        top = scored.order[: query.n]
        top_ids = [item_ids[index] for index in top.tolist()]
        return RankedList(top_ids, rows[top], scored.scores[: query.n], scored.propensity_source)

    rules, n = query.rules, query.n or len(item_ids)
    base_scores = np.empty(len(rows))
    base_scores[scored.order] = scored.scores
    page_start = 0 if query.cursor_keys is None else len(query.cursor_keys)
    pin_layout = pins.locate_pins(rules.pins, item_ids, page_start, n)

    # 1. Boosts reorder the unpinned candidates.
    boost_factors = boosts.get_boost_factors(rules.boosts, item_ids)
    boosted_scores = base_scores * boost_factors
    order = boosts.sort_by_boosted_score(scored.order[pin_layout.is_unpinned[scored.order]], boosted_scores)

    # 2. Caps select from them, for the positions that this page's pins leave free.
    free_count = n - len(pin_layout.page_indexes)
    diversity_caps = None
    if rules.caps:
        diversity_caps = caps.build_caps(state.catalog, rules.caps, rows, pin_layout.page_indexes)
    selected = diversity_caps.select_candidates(order, free_count) if diversity_caps else order[:free_count]

    # 3. Pins take their positions.
    listed = pins.insert_pins(selected, pin_layout, n)
    indexes = np.array(listed, np.intp)
    scores = pins.align_pinned_scores(boosted_scores[indexes], pin_layout.is_unpinned[indexes])

    base_scores = base_scores[indexes]
    override_factors = np.divide(scores, base_scores, out=np.ones(len(listed)), where=base_scores > 0)
    propensity_source = partial(
        compute_reranked_propensities,
        scored.sample,
        boost_factors,
        pin_layout.is_unpinned,
        indexes,
        diversity_caps,
    )
    listed_ids = [item_ids[index] for index in listed]
    return RankedList(listed_ids, rows[indexes], scores, propensity_source, override_factors)
