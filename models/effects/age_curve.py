"""Fits a feed's age curve (scoring/effects/age.py)."""

import numpy as np
from scipy.optimize import nnls

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.counters import compute_age_terms
from unbait.scoring.effects.age import FLAT_AGE_WEIGHTS

from .poisson import ClickObservations, Factor, fit_log_factors

BIN_WIDTH, BIN_COUNT = 0.35, 29
"""Ages are binned by log(1 + hours), up to two years."""
BIN_AGES = 3600 * np.expm1(BIN_WIDTH * np.arange(BIN_COUNT))
PRIOR_LOG_CURVE = -0.5 * np.log1p(BIN_AGES / (6 * 3600))
"""The prior mean, given that a feed's items age at all: 0.45 after a day, and 0.19 after a week."""
SLOPE_STDDEV = 0.15
"""The prior standard deviation of the change in the log-log slope from one bin to the next."""
ITEM_SHAPE = 1.0
"""The shape of the Gamma prior on an item's rate around the feed's: a coefficient of variation of 1."""
MAX_ITEM_CLICKS = 100.0
MIN_LOG_BAYES_FACTOR = 1.0
"""The curve is flat unless the data is e times as likely with ageing as without."""
MIN_AGE_FACTOR = 1e-3
"""Of a new item's factor."""


def build_age_factor(ages: Floats) -> Factor:
    """Return the bins of `ages`, in seconds. The slope is a random walk, so a trend extends past the data."""
    bins = np.rint(np.log1p(np.maximum(ages, 0) / 3600) / BIN_WIDTH).astype(np.intp)
    indexes = np.arange(BIN_COUNT)
    integration = np.maximum(indexes[:, None] - indexes, 0) * BIN_WIDTH * SLOPE_STDDEV
    return Factor(np.minimum(bins, BIN_COUNT - 1), integration @ integration.T, PRIOR_LOG_CURVE)


def fit_age_weights(observations: ClickObservations, age: Factor, period: Factor) -> Floats:
    """Return the age curve's weights, on any scale. `period` absorbs changes that affect all items at once.

    Items' rates have a prior here. Without it, an item that is shown for longer after a lucky start would
    look like ageing, and a steady trend could not be assigned to either age or period.
    """
    ageing = fit_log_factors(observations, [age, period], ITEM_SHAPE, MAX_ITEM_CLICKS)
    flat_age = Factor(age.levels, np.zeros_like(age.covariance))
    flat = fit_log_factors(observations, [flat_age, period], ITEM_SHAPE, MAX_ITEM_CLICKS)
    if ageing.log_evidence - flat.log_evidence < MIN_LOG_BAYES_FACTOR:
        return FLAT_AGE_WEIGHTS
    return _fit_mixture(ageing.log_factors[0], age.levels, observations.clicks)


def _fit_mixture(log_curve: Floats, bins: Ints, clicks: Floats) -> Floats:
    """Return the weights with the least relative error from `log_curve`, mostly where the `clicks` are."""
    bin_clicks = np.bincount(bins, clicks, BIN_COUNT)
    peak = int(np.argmax(np.where(bin_clicks > bin_clicks.max() / 10, log_curve, -np.inf)))
    curve = np.exp(np.clip(log_curve - log_curve[peak], np.log(MIN_AGE_FACTOR), 0))
    # Outside the data, the curve may continue to fall with age, but not rise.
    first_bin, last_bin = np.flatnonzero(bin_clicks)[[0, -1]]
    curve[:first_bin], curve[last_bin:] = curve[first_bin], np.minimum.accumulate(curve[last_bin:])
    terms = compute_age_terms(BIN_AGES)
    row_weights = np.sqrt(bin_clicks / bin_clicks.sum() + 1e-4)
    basis = np.vstack([np.ones(BIN_COUNT), terms]) * row_weights / curve
    weights: Floats = nnls(basis.T, row_weights)[0]
    weights[0] = max(weights[0], MIN_AGE_FACTOR * weights.sum())
    return weights
