"""The scoring stage: orders candidates by the debiased score, the Wilson lower bound or the click rate."""

import numpy as np

from unbait.scoring.arrays import Ints
from unbait.scoring.personalization.personalization import Personalization
from unbait.scoring.ranking.baselines import rank_by_baseline
from unbait.scoring.ranking.thompson_sampling import ScoredOrder
from unbait.service.serving.state.serving_state import ServingState

from .query import RankingQuery


def personalize_query(state: ServingState, query: RankingQuery) -> Personalization | None:
    """Returns the factors for the history, context and related item of `query`, or None if all are 1.

    An unknown related item has no effect. Nor has any of them on a baseline order.
    """
    history = query.history
    if query.by != "score" or (history is None and query.context_keys is None and not query.related_item):
        return None
    return state.rankers[query.feed].personalize(
        state.get_user_vector(query.user),
        history=history,
        history_rows=None if history is None else state.catalog.get_rows(history["item"]),
        context_keys=query.context_keys,
        related_row=state.catalog.get_row(query.related_item) if query.related_item else None,
    )


def score_rows(
    state: ServingState, query: RankingQuery, rows: Ints, personalization: Personalization | None = None
) -> ScoredOrder:
    """Orders all `rows` by `query.by`, best first, as indexes into `rows`. Row −1 is an unknown item."""
    if query.by == "score":
        user_vector = state.get_user_vector(query.user)
        return state.rankers[query.feed].rank_candidates(
            rows, user_vector, query.rng, personalization, query.n
        )
    raw_counts = state.feeds[query.feed].get_raw_counts(rows)
    return ScoredOrder(*rank_by_baseline(raw_counts, query.by, np.arange(len(rows))))
