"""The factual click rate, which includes the headline's pull. Index −1 is an unknown user or item.

    rate = σ(logit(σ(intercept + Y_ui · σ(Y_ue)) × click_correction) + user_offset) × age

A user's offset is how readily they click anything. It changes no ranking, so the daemon's model omits it.
"""

from dataclasses import replace

import numpy as np

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.counters import COUNTER
from unbait.scoring.model import CONTENT_LOGIT, GATE_LOGIT, HEADLINE_LOGIT, ITEM_FACTORS
from unbait.scoring.ranking.calibration import calibrate_feed
from unbait.scoring.ranking.decayed_counts import sample_feed
from unbait.scoring.ranking.posterior import compute_click_prior, compute_posteriors
from unbait.scoring.ranking.score import GATE_TERM, ITEM_TERM, compute_click_rate
from unbait.scoring.statistics.logistic import logit, sigmoid

from .state import FittedState

PAIR_BLOCK_SIZE = 65_536
MIN_RATE, MAX_RATE = 1e-9, 0.99
OFFSET_ITERATIONS = 12


class ClickRatePredictor:
    """Predicts for the users and items of `state`, at an average position."""

    def __init__(self, state: FittedState) -> None:
        model, vectors, self._state = state.feed_model, state.item_vectors[:-1], state
        sample = sample_feed(model, state.counters, state.options.half_life, state.published)
        self.has_exposures = sample.weighting.has_exposures
        feed = calibrate_feed(
            model, sample.counts, vectors[sample.rows], vectors, self.has_exposures, sample.stride
        )
        # A satisfaction weight of 1 credits an item with all of its clicks, whatever caused them.
        # With the total effect, those clicks are judged under the item's own gate, which the rate also uses.
        self._feed = replace(feed, head_weight=1.0, model=replace(model, effect="total"))
        counters, published = np.append(state.counters, np.zeros(1, COUNTER)), np.append(state.published, 0)
        counts = sample.weighting.compute_counts(counters, published)
        self._posteriors = compute_posteriors(self._feed, counts, state.item_vectors)

    def compute_rates(self, users: Ints, items: Ints) -> Floats:
        """Return the click rate of each pair of `users` and `items`."""
        logits = compute_logits(self.compute_base_rates(users, items)) + self._state.user_offsets[users]
        estimates: Floats = np.minimum(sigmoid(logits) * np.exp(self._posteriors["log_age_factor"][items]), 1)
        return estimates

    def compute_base_rates(self, users: Ints, items: Ints) -> Floats:
        """As `compute_rates`, without the user's offset and the item's age."""
        rates, state, model = np.empty(len(users)), self._state, self._feed.model
        for start in range(0, len(users), PAIR_BLOCK_SIZE):
            block = slice(start, start + PAIR_BLOCK_SIZE)
            vectors, user_factors = state.item_vectors[items[block]], state.user_vectors[users[block]]
            item_factors = vectors[:, model.factor_columns].reshape(len(vectors), 3, model.rank)
            personal_logits = np.einsum("ntk,nk->tn", item_factors, user_factors[:, : model.rank])
            item_logits = vectors[:, HEADLINE_LOGIT] + vectors[:, CONTENT_LOGIT] + personal_logits[ITEM_TERM]
            gate_logits = vectors[:, GATE_LOGIT] + personal_logits[GATE_TERM]
            rates[block] = compute_click_rate(self._feed.click_intercept, item_logits, gate_logits)
        rates *= np.exp(self._posteriors["log_click_correction"][items])
        return rates

    def compute_pulls(self, vectors: Floats) -> Floats:
        """Return the headline pull of items that have these model `vectors`."""
        prior = compute_click_prior(self._feed, vectors[:, : ITEM_FACTORS.start].T, np.ones(len(vectors)))
        return prior.pull.astype(float)


def compute_logits(rates: Floats) -> Floats:
    """Return the logits of `rates`, which multiplicative corrections may have raised above 1."""
    estimates: Floats = logit(np.clip(rates, MIN_RATE, MAX_RATE))
    return estimates


def fit_user_offsets(
    users: Ints, rates: Floats, clicks: Floats, exposures: Floats, user_count: int
) -> Floats:
    """Return what each user adds to the logits of the predicted `rates`, and last the anonymous user's.

    The offsets have a Gaussian prior whose mean and variance are fitted too (empirical Bayes).
    """
    size, logits = user_count + 1, compute_logits(rates)
    users, offsets, variance = users % size, np.zeros(size), 0.25
    for _ in range(OFFSET_ITERATIONS):
        predicted = sigmoid(logits + offsets[users])
        residuals = np.bincount(users, clicks - exposures * predicted, size)
        information = np.bincount(users, exposures * predicted * (1 - predicted), size)
        # The Newton step is limited to 1, since it overshoots from far away.
        information = np.maximum(information, abs(residuals)) + 1e-12
        estimates, determined = offsets + residuals / information, information / (information + 1 / variance)
        mean = float(np.average(estimates, weights=determined))
        offsets = mean + determined * (estimates - mean)
        variance = (float(np.square(offsets - mean).sum()) + 0.01) / (float(determined.sum()) + 1)
    return offsets
