"""Ranks one feed's items by the score (score.py), for one visitor and with optional Thompson sampling."""

from functools import partial

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records, select_top_indexes
from unbait.scoring.counters import COUNTER
from unbait.scoring.effects.age import bound_publication_times
from unbait.scoring.model import ModelArtifact
from unbait.scoring.personalization.personalization import Personalization, personalize
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.scoring.statistics.logistic import sigmoid
from unbait.scoring.visits import VISIT_FACT

from .calibration import calibrate_feed
from .candidates import CandidateSelector
from .decayed_counts import DecayedCounts, sample_feed
from .explanation import SCORE_FACTORS, split_scores
from .exploration import Explorer
from .item_terms import IS_NEW, LOG_SAMPLE_SIZE_PENALTY, LOG_SCORE, CandidateBatch, ItemTerms
from .options import RankingOptions
from .posterior import UNTRAINED_MODEL, compute_posteriors
from .score import SATISFACTION_TERM
from .thompson_sampling import ScoredOrder
from .trials import detect_new_items

__all__ = ["ITEM_BLOCK_SIZE", "SCORE_FACTORS", "FeedRanker", "RankingOptions"]

ITEM_BLOCK_SIZE = 16_384
"""Posteriors are computed for this many items at a time, so that the arrays stay in the CPU cache."""

_NO_ROWS, _NO_KEYS, _NO_HISTORY = np.zeros(0, np.intp), np.zeros(0, np.uint64), np.zeros(0, VISIT_FACT)


class FeedRanker:
    """Holds the posterior of each item of one feed, by row.

    `vectors` are the items' model vectors by [row, column], or None without a model. `published` has their
    publication times, with 0 where the first event in `counters` gives it. `embeddings` are for a model that
    has none. With `shared_vectors`, which the caller keeps current, `vectors` need no factors or embeddings.
    `previous` is the ranker that this one replaces, whose trials it continues.

    `user` is a user's model vector, or None for the average user. Without an `rng`, nothing is explored and
    scores are lower bounds.
    """

    def __init__(
        self,
        keys: Keys,
        counters: Records,
        vectors: Floats | None,
        eligible: Mask,
        model: ModelArtifact | None,
        options: RankingOptions,
        published: Floats | None = None,
        *,
        embeddings: Floats | None = None,
        shared_vectors: PersonalVectors | None = None,
        previous: FeedRanker | None = None,
    ) -> None:
        self._model = model or UNTRAINED_MODEL
        self._owns_vectors, all_rows = shared_vectors is None, np.arange(len(keys))
        personal_vectors = shared_vectors or PersonalVectors(self._model)
        if self._owns_vectors:
            personal_vectors.update_rows(all_rows, vectors, embeddings)
        vectors = self._fill_vectors(vectors, len(keys))
        sample = sample_feed(self._model, counters, options.half_life, published)
        self._weighting, sample_vectors = sample.weighting, vectors[sample.rows]
        self._feed = calibrate_feed(
            self._model, sample.counts, sample_vectors, vectors, self._weighting.has_exposures, sample.stride
        )

        self._terms = ItemTerms(self._feed, personal_vectors)
        no_counts = self._weighting.compute_counts(np.zeros(1, COUNTER))
        self._store_posteriors(slice(1), no_counts, self._fill_vectors(None, 1))
        self._terms.reserve_rows(len(keys))
        blocks: list[Ints | slice]
        if sample.stride == 1:  # The sample already has the counts of every row with events.
            self._store_posteriors(sample.rows, sample.counts, sample_vectors)
            others = np.delete(all_rows, sample.rows)
            blocks = [others[block] for block in _split_blocks(len(others))]
        else:
            blocks = [*_split_blocks(len(keys))]
        for rows in blocks:
            block_published = None if published is None else published[rows]
            counts = self._weighting.compute_counts(counters[rows], block_published)
            self._store_posteriors(rows, counts, vectors[rows])

        satisfaction_weight = float(self._feed.weigh_satisfaction(sample.counts).sum()) / max(
            len(sample.rows), 1
        )
        self._explorer: Explorer = Explorer(
            options.exploration,
            options.trial_share,
            satisfaction_weight,
            self.clock,
            previous._explorer if previous else None,
        )
        self._selector = CandidateSelector(self._terms, options.shortlist, self._explorer.upper_stddevs)
        self._store_identities(all_rows, keys, counters, eligible, published)

    @property
    def clock(self) -> float:
        """The feed's event time at construction."""
        return self._weighting.now

    def build_indexes(self) -> None:
        """Build a large feed's retrieval indexes now. Otherwise the first request that needs them does."""
        if self._selector.needs_search:
            self._selector.build_indexes()

    def update_rows(
        self,
        rows: Ints,
        keys: Keys,
        counters: Records,
        vectors: Floats | None,
        eligible: Mask,
        published: Floats | None = None,
        *,
        embeddings: Floats | None = None,
    ) -> None:
        """Replace or append `rows`, which are distinct. The feed's calibration stays as it was."""
        if not len(rows):
            return
        self._terms.reserve_rows(int(rows.max()) + 1)
        if self._owns_vectors:
            self._terms.vectors.update_rows(rows, vectors, embeddings)
        counts = self._weighting.compute_counts(counters, published)
        self._store_posteriors(rows, counts, self._fill_vectors(vectors, len(rows)))
        self._store_identities(rows, keys, counters, eligible, published)
        self._selector.update_rows(rows)

    def personalize(
        self,
        user: Floats | None,
        *,
        history: Records | None = None,
        history_rows: Ints | None = None,
        context_keys: Keys | None = None,
        related_row: int | None = None,
    ) -> Personalization | None:
        """Return the factors for one request. `history_rows` has the row of each VISIT_FACT, or −1."""
        return personalize(
            self._model,
            partial(self._terms.estimate_items, self._terms.describe_visitor(user, None)),
            history=_NO_HISTORY if history is None else history,
            history_rows=_NO_ROWS if history_rows is None else history_rows,
            has_user_vector=user is not None,
            context_keys=_NO_KEYS if context_keys is None else context_keys,
            related_row=related_row,
            now=self.clock,
        )

    def select_top(
        self,
        n: int,
        user: Floats | None,
        rng: np.random.Generator | None,
        allowed: Mask | None = None,
        personalization: Personalization | None = None,
    ) -> ScoredOrder:
        """Return the best `n` rows that are eligible and, if that mask is given, `allowed`."""
        visitor = self._terms.describe_visitor(user, personalization)
        trial_rows = self.get_trial_rows() if rng else _NO_ROWS
        batch, gains = self._selector.select_candidates(n, visitor, rng is not None, allowed, trial_rows)
        best = self._order_candidates(batch, gains, n, n, rng)
        return ScoredOrder(batch.rows[best.order], best.scores, best.sample)

    def retrieve_rows(
        self,
        n: int,
        user: Floats | None,
        explore: bool,
        allowed: Mask,
        personalization: Personalization | None,
    ) -> Ints:
        """Return the `n` eligible and `allowed` rows that are likeliest to lead a list, in that order."""
        visitor = self._terms.describe_visitor(user, personalization)
        batch, gains = self._selector.select_candidates(n, visitor, explore, allowed, _NO_ROWS)
        return batch.rows[
            select_top_indexes(self._selector.compute_index_values(batch.rows, explore) + gains, n)
        ]

    def get_trial_rows(self) -> Ints:
        """Return the new items' rows that an exploring list must consider, whatever their scores."""
        return self._explorer.trials.get_current_rows()

    def rank_candidates(
        self,
        rows: Ints,
        user: Floats | None,
        rng: np.random.Generator | None,
        personalization: Personalization | None = None,
        list_length: int | None = None,
    ) -> ScoredOrder:
        """Order all of `rows`, as indexes into `rows`. Row −1 is an unknown item.

        `list_length` is how many of them will be served, if not all. Trials take a share of those positions.
        """
        batch = self._terms.gather_rows(rows)
        gains = self._terms.compute_gains(batch, self._terms.describe_visitor(user, personalization))
        return self._order_candidates(batch, gains, len(rows), list_length or len(rows), rng)

    def get_item_estimates(self, rows: Ints) -> tuple[Floats | None, Floats | None]:
        """Return the headline pull of `rows`, and their satisfaction per click.

        The first is None without a model, and the second in a feed that reports no satisfaction.
        """
        posteriors = self._terms.posteriors[rows]
        return (
            None if self._model is UNTRAINED_MODEL else posteriors["pull"],
            sigmoid(posteriors["logits"][:, SATISFACTION_TERM]) if self._feed.reports_satisfaction else None,
        )

    def explain_scores(
        self, rows: Ints, user: Floats | None, scores: Floats, personalization: Personalization | None = None
    ) -> list[dict[str, float | None]]:
        """Split the `scores` of `rows` into SCORE_FACTORS. `headline` is the kept part of `headline_pull`."""
        factors = split_scores(self._terms, rows, self._terms.describe_visitor(user, personalization), scores)
        pulls, _ = self.get_item_estimates(rows)
        return [
            {
                "headline_pull": None if pulls is None else float(pulls[index]),
                **dict(zip(factors, values, strict=True)),
            }
            for index, values in enumerate(np.column_stack(list(factors.values())).tolist())
        ]

    def _order_candidates(
        self, batch: CandidateBatch, gains: Floats, n: int, list_length: int, rng: np.random.Generator | None
    ) -> ScoredOrder:
        log_scores = batch.columns[LOG_SCORE] + gains
        if rng is not None:
            sample = self._explorer.draw_sample(batch, log_scores, n, list_length, rng)
            return ScoredOrder(sample.selected, np.exp(sample.value[sample.selected], dtype=float), sample)
        lower_bound = log_scores + batch.columns[LOG_SAMPLE_SIZE_PENALTY]
        cutoff = np.partition(lower_bound, -n)[-n] if 0 < n < len(lower_bound) else -np.inf
        best = np.flatnonzero(~(lower_bound < cutoff))
        order: Ints = best[np.lexsort((self._terms.keys[batch.rows[best]], -lower_bound[best]))[:n]]
        return ScoredOrder(order, np.exp(lower_bound[order], dtype=float))

    def _fill_vectors(self, vectors: Floats | None, row_count: int) -> Floats:
        reference = self._model.reference
        return np.broadcast_to(reference, (row_count, len(reference))) if vectors is None else vectors

    def _store_posteriors(self, rows: Ints | slice, counts: DecayedCounts, vectors: Floats) -> None:
        posteriors = compute_posteriors(self._feed, counts, vectors)
        self._terms.store_posteriors(rows, posteriors, detect_new_items(counts))

    def _store_identities(
        self, rows: Ints, keys: Keys, counters: Records, eligible: Mask, published: Floats | None
    ) -> None:
        terms, first_times = self._terms, counters["oldest"]
        published = first_times if published is None else bound_publication_times(published, first_times)
        terms.keys[rows], terms.eligible[rows], terms.published_times[rows] = keys, eligible, published
        self._explorer.trials.update_rows(rows, keys, eligible & (terms.values[rows, IS_NEW] > 0), published)


def _split_blocks(size: int) -> list[slice]:
    return [slice(start, min(start + ITEM_BLOCK_SIZE, size)) for start in range(0, size, ITEM_BLOCK_SIZE)]
