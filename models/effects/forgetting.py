"""Chooses how fast a feed forgets: the mix of the counters' horizons that best predicts the next clicks."""

from itertools import product
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.counters import LIFETIME, LONG_TERM, RECENT, get_horizon_half_lives

from .poisson import ClickObservations

BUCKET_COUNT, MAX_ITEMS = 192, 1000
PRIOR_SHAPES = (1, 3, 10, 30, 100)
"""The candidates for the weight of the feed's rate, in clicks. Forgetting must not stand in for it."""
MIN_GAIN_Z = 2.0
"""The configured half-life stays, unless another mix gains this many standard errors over the items."""


class ForgettingWeights(NamedTuple):
    """As in `FeedEffects`."""

    lifetime: float
    recent: float


CANDIDATES = [ForgettingWeights(*pair) for pair in product((0, 0.2, 1), (0, 0.5, 0.8, 0.95, 0.99))]


def fit_forgetting(
    observations: ClickObservations, times: Floats, half_life: float, has_exposures: bool
) -> ForgettingWeights:
    """Replay `observations` in buckets of `times`, and predict each bucket from those before it.

    Without exposures, `observations.expected` is unused, and an item's clicks predict its share of the next.
    """
    items = np.unique(observations.items, return_inverse=True)[1]
    stride = int(items.max()) // MAX_ITEMS + 1
    is_kept = items % stride == 0
    bucket_seconds = (times.max() - times.min()) / (BUCKET_COUNT - 1) + 1e-3
    slots = ((times[is_kept] - times.min()) / bucket_seconds).astype(np.intp)
    used_slots, buckets = np.unique(slots, return_inverse=True)
    shape = len(used_slots), int(items.max()) // stride + 1
    cells = np.ravel_multi_index((buckets, items[is_kept] // stride), shape)
    expected, clicks = (
        np.bincount(cells, values[is_kept], shape[0] * shape[1]).reshape(shape).astype(np.float32)
        for values in observations[1:]
    )
    lags = np.subtract.outer(used_slots, used_slots)[:-1] * bucket_seconds
    half_lives = get_horizon_half_lives(half_life)[[LONG_TERM, LIFETIME, RECENT], None, None]
    decay = (np.exp2(-np.clip(lags / half_lives, 0, 60)) * (lags >= 0)).astype(np.float32)
    past_clicks, past_expected = decay @ clicks, decay @ expected

    def compute_item_losses(weights: ForgettingWeights, prior: float) -> Floats:
        lifetime, recent = weights
        mix = np.array([(1 - recent) * (1 - lifetime), (1 - recent) * lifetime, recent], np.float32)
        mixed_clicks, mixed_expected = (np.tensordot(mix, sums, 1) for sums in (past_clicks, past_expected))
        rates = (prior + mixed_clicks) / (prior + mixed_expected) if has_exposures else 1 + mixed_clicks
        means = rates * expected[1:] if has_exposures else rates
        # Only the order within a list matters, so each bucket's total is taken as known.
        scales = (clicks[1:].sum(axis=1, keepdims=True) + 1e-6) / (means.sum(axis=1, keepdims=True) + 1e-6)
        losses: Floats = (means * scales - clicks[1:] * np.log(rates * scales)).sum(axis=0, dtype=float)
        return losses

    prior = min(PRIOR_SHAPES, key=lambda shape: compute_item_losses(CANDIDATES[0], shape).sum())
    losses = np.array([compute_item_losses(weights, prior) for weights in CANDIDATES])
    best = int(losses.sum(axis=1).argmin())
    gains = losses[0] - losses[best]
    return CANDIDATES[best if gains.sum() > MIN_GAIN_Z * np.sqrt(gains @ gains + 1) else 0]
