"""The retrieval stage: selects the catalog rows that compete for a list."""

from collections.abc import Sequence

import numpy as np

from unbait.scoring.arrays import Ints, Mask
from unbait.scoring.personalization.personalization import Personalization
from unbait.scoring.ranking.thompson_sampling import ScoredOrder
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.events.hashing import hash_ids

from . import caps
from .query import RankedList, RankingQuery

_MIN_POOL_SIZE = 300
"""At least this many of the best rows compete for a list that is re-ranked."""


def look_up_candidates(state: ServingState, candidate_ids: Sequence[str]) -> tuple[list[str], Ints]:
    """Returns the distinct `candidate_ids` and their catalog rows, with −1 for an unknown item."""
    item_ids = list(dict.fromkeys(candidate_ids))
    return item_ids, state.catalog.get_rows(hash_ids(item_ids))


def retrieve_top_rows(
    state: ServingState,
    query: RankingQuery,
    n: int,
    allowed: Mask | None = None,
    personalization: Personalization | None = None,
) -> ScoredOrder:
    """Returns the feed's best `n` eligible rows, ignoring `query.rules`. `allowed` is indexed by row."""
    if query.by == "score":
        user_vector = state.get_user_vector(query.user)
        return state.rankers[query.feed].select_top(n, user_vector, query.rng, allowed, personalization)
    feed, catalog = state.feeds[query.feed], state.catalog
    rows, scores = feed.top_k_caches[query.by].get_top_rows(
        n,
        feed.raw_counts,
        catalog.keys[: len(catalog)],
        lambda rows: catalog.get_eligibility_mask(rows, query.feed, query.now),
        allowed,
    )
    return ScoredOrder(rows, scores)


def retrieve_top_list(
    state: ServingState, query: RankingQuery, allowed: Mask | None, personalization: Personalization | None
) -> RankedList:
    """Returns the feed's best `query.n` eligible and `allowed` items, ignoring `query.rules`."""
    item_ids = state.catalog.item_ids
    top = retrieve_top_rows(state, query, query.n or len(item_ids), allowed, personalization)
    rows = top.order
    return RankedList([item_ids[row] for row in rows.tolist()], rows, top.scores, top.propensity_source)


def retrieve_candidate_pool(
    state: ServingState, query: RankingQuery, allowed: Mask, personalization: Personalization | None
) -> tuple[list[str], Ints]:
    """Returns the ids and rows of the best eligible items, plus those that are pinned, boosted or on trial.

    `allowed` is indexed by row, restricts all of them, and is overwritten.
    """
    catalog = state.catalog
    override_rows = catalog.get_rows(hash_ids(list(query.rules.pins | query.rules.boosts)))
    override_rows = override_rows[override_rows >= 0]
    is_eligible = catalog.get_eligibility_mask(override_rows, query.feed, query.now)
    override_rows = override_rows[allowed[override_rows] & is_eligible]
    allowed[override_rows] = False
    trial_rows = (
        state.rankers[query.feed].get_trial_rows() if query.rng and query.by == "score" else override_rows[:0]
    )
    trial_rows = trial_rows[allowed[trial_rows]]
    allowed[trial_rows] = False
    pool = _retrieve_enough_rows(state, query, allowed, override_rows, personalization)
    rows = np.concatenate([pool, trial_rows, override_rows])
    return [catalog.item_ids[row] for row in rows.tolist()], rows


def _retrieve_enough_rows(
    state: ServingState,
    query: RankingQuery,
    allowed: Mask,
    override_rows: Ints,
    personalization: Personalization | None,
) -> Ints:
    """Retrieves batches of rows until they fill the list, even if the best all share one capped group."""
    catalog, limits = state.catalog, query.rules.caps
    n = query.n or len(catalog)
    batch_size = max(_MIN_POOL_SIZE, n + n // 4)

    def retrieve_batch() -> Ints:
        if query.by != "score":
            return retrieve_top_rows(state, query, batch_size, allowed).order
        user_vector, explore = state.get_user_vector(query.user), query.rng is not None
        return state.rankers[query.feed].retrieve_rows(
            batch_size, user_vector, explore, allowed, personalization
        )

    pool = batch = retrieve_batch()
    pinned_rows = [row for row in override_rows.tolist() if catalog.item_ids[row] in query.rules.pins]
    while limits and len(batch) == batch_size:
        rows = np.concatenate([pool, np.array(pinned_rows, np.intp)])
        diversity_caps = caps.build_caps(catalog, limits, rows, range(len(pool), len(rows)))
        selected = diversity_caps.select_candidates(range(len(pool)), n)
        if len(selected) == n:
            break
        allowed[pool] = False
        allowed &= ~caps.get_full_group_mask(catalog, limits, diversity_caps.find_full_groups(selected))
        batch = retrieve_batch()
        pool = np.concatenate([pool, batch])
    return pool
