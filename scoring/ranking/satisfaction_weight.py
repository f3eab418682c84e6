"""How far the score relies on satisfaction, from 0 with only clicks to 1 with many satisfactions.

The same share of a headline's pull stays in the score, because satisfaction then penalizes clickbait.
"""

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.model import DEFAULT_SATISFACTION_VARIANCE

HALF_WEIGHT_SATISFACTIONS = 300
"""The number of satisfactions at which the network's satisfaction head gets a weight of one half."""


def weigh_satisfaction_head(satisfied: float) -> float:
    """Return m = N² / (N² + 300²), the weight of a head that was trained on N = `satisfied` events."""
    return satisfied**2 / (satisfied**2 + HALF_WEIGHT_SATISFACTIONS**2)


def compute_satisfaction_weight(head_weight: float, expected_satisfactions: Floats) -> Floats:
    """Return w = 1 − (1 − m)(1 − r) by item, with m = `head_weight` and r = λ / (λ + 2).

    λ = `expected_satisfactions` is the number that the item's clicks would give at the feed's average rate.
    """
    return 1 - (1 - head_weight) / (1 + expected_satisfactions * DEFAULT_SATISFACTION_VARIANCE)


def compute_satisfaction_scale(satisfaction_weight: Floats) -> Floats:
    """Return min(2w, 1), the factor on an item's deviation in the satisfaction logit.

    Rare satisfactions arrive in clusters, which an unscaled posterior would take as significant.
    """
    return np.minimum(2 * satisfaction_weight, 1)
