"""The debiased score: the daemon's, with `explore=false`. Index −1 is an unknown user or item."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions

from .state import FittedState


class ScorePredictor:
    """Ranks the items of `state`, whose indexes are the rows of a `FeedRanker`."""

    def __init__(self, state: FittedState) -> None:
        keys, self._user_vectors = state.items.keys, state.user_vectors
        options = RankingOptions(state.options.half_life, shortlist=2 * len(keys))
        self._ranker = FeedRanker(
            keys,
            state.counters,
            state.item_vectors[:-1],
            np.ones(len(keys), bool),
            state.feed_model,
            options,
            state.published,
        )

    def select_top(self, user: int, n: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """Return the best `n` of the `allowed` items for `user`, and their scores."""
        best = self._ranker.select_top(n, self._user_vectors[user], None, allowed)
        return best.order, best.scores

    def compute_scores(self, users: Ints, items: Ints) -> Floats:
        """Return the score of each pair of `users` and `items`."""
        scores, order = np.empty(len(users)), np.argsort(users, kind="stable")
        distinct_users, starts = np.unique(users[order], return_index=True)
        for user, pairs in zip(distinct_users, np.split(order, starts[1:]), strict=False):
            ranked = self._ranker.rank_candidates(items[pairs], self._user_vectors[user], None)
            scores[pairs[ranked.order]] = ranked.scores
        return scores
