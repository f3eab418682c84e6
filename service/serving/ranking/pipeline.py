"""The stages of a ranking request: retrieve, filter, score and re-rank."""

from collections.abc import Sequence

from unbait.service.serving.state.serving_state import ServingState

from . import filters, reranking, retrieval, scoring
from .query import RankedList, RankingQuery


def rank_feed(state: ServingState, query: RankingQuery) -> RankedList:
    """Returns the best `query.n` eligible items of `query.feed`, for GET /feeds/{feed}."""
    personalization = scoring.personalize_query(state, query)
    # The filter comes first, so that a selective one cannot empty the retrieved pool.
    if query.needs_reranking:
        allowed = filters.build_catalog_mask(state, query)
        item_ids, rows = retrieval.retrieve_candidate_pool(state, query, allowed, personalization)
        scored = scoring.score_rows(state, query, rows, personalization)
        ranked = reranking.rerank_candidates(state, query, item_ids, rows, scored)
    else:  # Retrieval orders by score, so there is nothing left for the later stages to do.
        mask = filters.build_catalog_mask(state, query) if query.has_filters else None
        ranked = retrieval.retrieve_top_list(state, query, mask, personalization)
    ranked.personalization = personalization
    return ranked


def rank_candidates(state: ServingState, query: RankingQuery, candidate_ids: Sequence[str]) -> RankedList:
    """Returns the best `query.n` of the caller's `candidate_ids`, for POST /rank/{feed}."""
    item_ids, rows = retrieval.look_up_candidates(state, candidate_ids)
    item_ids, rows = filters.filter_candidates(state, query, item_ids, rows)
    personalization = scoring.personalize_query(state, query)
    scored = scoring.score_rows(state, query, rows, personalization)
    ranked = reranking.rerank_candidates(state, query, item_ids, rows, scored)
    ranked.personalization = personalization
    return ranked
