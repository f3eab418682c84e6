"""Discounts an item's older counts where its recent rate differs significantly from them."""

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.counters import LONG_TERM, RECENT, SHORT_TERM

CHANGE_Z = 3.0
"""A recent rate this many standard errors from the older rate halves the weight of the older counts."""
CHANGE_OVERDISPERSION = 0.01
"""The relative variance of a rate that counts as normal drift, at any sample size."""


def compute_rate_trend(successes: Floats, trials: Floats) -> Floats:
    """Return the feed's rate at each horizon over its long-term rate, given counts by [horizon, item].

    A change that affects the whole feed, such as a low rate at night, is not a change in any one item.
    """
    total_successes, total_trials = successes.sum(axis=1, dtype=float), trials.sum(axis=1, dtype=float)
    expected = total_trials * total_successes[LONG_TERM] / max(total_trials[LONG_TERM], 1e-9)
    trend: Floats = (total_successes + 100) / (expected + 100)
    return trend


def discount_before_change(successes: Floats, trials: Floats, feed_trend: Floats) -> tuple[Floats, Floats]:
    """Return long-term successes and trials by item, given both by [horizon, item].

    The older counts get the weight 1 / (1 + (z / CHANGE_Z)⁶), where z compares the recent rate with the older
    one. `feed_trend` comes from `compute_rate_trend`.
    """
    kept_successes, kept_trials = successes[LONG_TERM], trials[LONG_TERM]
    for horizon in (RECENT, SHORT_TERM):
        new_successes = np.minimum(successes[horizon], kept_successes)
        new_trials = np.minimum(trials[horizon], kept_trials)
        old_successes, old_trials = kept_successes - new_successes, kept_trials - new_trials
        new_trials = new_trials * np.float32(feed_trend[horizon])
        # With no change, the successes split between the two periods as the trials do.
        new_share = new_trials / (new_trials + old_trials + 1e-9)
        variance = kept_successes * new_share * (1 - new_share)
        variance = variance * (1 + CHANGE_OVERDISPERSION * variance) + 1
        z_squared = (new_successes - kept_successes * new_share) ** 2 / variance
        discount = 1 - 1 / (1 + (np.minimum(z_squared, 1e4) / CHANGE_Z**2) ** 3)
        # More successes than trials are not a valid rate, so they are no evidence of a change.
        discount = np.where(new_successes <= new_trials, discount, 0)
        kept_successes = kept_successes - discount * old_successes
        kept_trials = kept_trials - discount * old_trials
    return kept_successes, kept_trials
