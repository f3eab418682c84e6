"""Estimates the reward of a target policy from lists that a logging policy served."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.scoring.statistics.intervals import compute_z_score

MIN_SUPPORT = 0.7
MIN_EFFECTIVE_SIZE = 100


class OffPolicyEstimate(NamedTuple):
    """The field names are columns of `unbait evaluate`."""

    value: float
    """The reward per exposure."""
    lower: float
    upper: float
    effective_size: float
    """The effective sample size of the importance weights."""
    support: float
    """The mean importance weight: near 1 if the log covers the target policy's choices, and lower if not."""

    @property
    def is_reliable(self) -> bool:
        """False if the log covers too little of the target policy, or a few large weights dominate."""
        return MIN_SUPPORT <= self.support <= 1 / MIN_SUPPORT and self.effective_size >= MIN_EFFECTIVE_SIZE


def estimate_snips(
    is_match: Mask,
    propensities: Floats,
    rewards: Floats,
    positions: Ints,
    clusters: Ints,
    confidence: float = 0.95,
) -> OffPolicyEstimate | None:
    """Apply self-normalised inverse propensity scoring (Swaminathan and Joachims, 2015) to each position.

    Every array has shape [exposure]. `is_match` marks the exposures whose item the target policy puts in the
    same position. `rewards` are 0 or 1, and are assumed to depend on the user, item and position, but not on
    the rest of the list. The interval uses the delta method, with each of `clusters` as one observation.
    Returns None if any position has no match.
    """
    position_index = np.unique(positions, return_inverse=True)[1]
    weights = is_match / propensities.astype(float)
    weight_sums = np.bincount(position_index, weights)
    if not len(weight_sums) or not weight_sums.all():
        return None
    position_shares = np.bincount(position_index) / len(position_index)
    normalized_weights = weights * (position_shares / weight_sums)[position_index]
    position_means = np.bincount(position_index, weights * rewards) / weight_sums
    value = float(position_shares @ position_means)
    effective_size = float(1 / (normalized_weights @ normalized_weights))

    cluster_index = np.unique(clusters, return_inverse=True)[1]
    influence = np.bincount(cluster_index, normalized_weights * (rewards - position_means[position_index]))
    # Rewards are rare and weights are skewed, so a low estimate also understates its variance. As in the
    # Wilson interval, the variance is therefore evaluated at each bound, in proportion to the rate there.
    dispersion = max(float(influence @ influence) / value if value > 0 else 0, (1 - value) / effective_size)
    z_score = compute_z_score(confidence)
    shift = z_score * z_score * dispersion
    center, half_width = value + shift / 2, (shift * value + shift * shift / 4) ** 0.5
    return OffPolicyEstimate(
        value, center - half_width, min(center + half_width, 1.0), effective_size, float(weights.mean())
    )
